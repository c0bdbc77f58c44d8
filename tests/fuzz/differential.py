"""Run one program eagerly, on the interpreter and as native code, and compare values, gradients and side effects."""

import functools
from unittest import mock

import numpy as np
from fuzz.programs import FILE, derivatives

import jitgraph as jg
from jitgraph.codegen import compile_program
from jitgraph.ir.replay import interpret
from jitgraph.ir.types import CompileError
from jitgraph.ir.verifier import verify
from jitgraph.jit._dispatch import program as _program
from jitgraph.passes.pipeline import optimize

CALLS = 3
TOLERANCE = {"float64": 1e-8, "float32": 1e-3}  # of the largest magnitude, or of 1
NOISE = {"float64": 1e-14, "float32": 5e-7}
USER_ERRORS = IndexError, ValueError, ZeroDivisionError


def _interpreter(program, donate=None):
    return functools.partial(interpret, program)


def _native(optimizations):
    def compile(program, donate=None):
        optimized = optimize(program, optimizations)
        verify(optimized)
        return compile_program(optimized, donate=donate or {}, fuse=optimizations).function

    return compile


ENGINES = {"interpreter": _interpreter, "native": _native(True), "unoptimised": _native(False)}


def observe(program, wrap=lambda f: f, noise=0.0):
    """For each call, its results as arrays or the type of its error."""
    scope, seen = program.load(), []
    function = wrap(scope["f"])
    for call in range(CALLS):
        x, y, n = program.arguments(call, noise)
        try:
            outputs = function(x, y, n)
            if "outside" in program.gradient:
                outputs = [*outputs, *derivatives(outputs, (x, y), "twice" in program.gradient)]
        except USER_ERRORS as error:
            seen.append(next(kind for kind in USER_ERRORS if isinstance(error, kind)))
            continue
        state = [scope["state"].total.numpy(), np.array(scope["state"].calls)] if "state" in scope else []
        seen.append([*(tensor.numpy() for tensor in (*outputs, x, y)), *state])
    return seen


def difference(got, want, tolerance):
    for call, (a, b) in enumerate(zip(got, want, strict=True)):
        if isinstance(a, type) or isinstance(b, type):
            if a is not b:
                raised, expected = (x if isinstance(x, type) else "no error" for x in (a, b))
                return f"call {call}: {raised}, expected {expected}"
            continue
        for index, (p, q) in enumerate(zip(a, b, strict=True)):
            if (p.shape, p.dtype) != (q.shape, q.dtype):
                return f"call {call}, result {index}: {p.dtype}{p.shape}, expected {q.dtype}{q.shape}"
            scale = np.abs(q[np.isfinite(q)]).max(initial=1)
            if not np.allclose(p, q, rtol=0, atol=tolerance * scale, equal_nan=True):
                return f"call {call}, result {index}: {p}, expected {q}"
    return None


def _is_ill_conditioned(program, want):
    """Whether eager mode disagrees with itself when its inputs move by a few units in the last place."""
    noises = (NOISE[program.dtype] * factor for factor in (1, -1, 2, -3))
    return any(difference(observe(program, noise=noise), want, TOLERANCE[program.dtype] / 4) for noise in noises)


def compare(program, engines=tuple(ENGINES)):
    """Returns "agreed", or why the program shows nothing. Raises AssertionError on a mismatch."""
    try:
        want = observe(program)
    except RuntimeError as error:
        if "modified in place" not in str(error):
            raise
        return "invalid"
    specs = [jg.static.InputSpec([None, *shape[1:]], program.dtype) for shape in program.shapes]
    options = {"input_spec": [*specs, jg.static.InputSpec([], "int64")]} if program.free_first_axis else {}
    for engine in engines:
        with mock.patch.object(_program, "_compile", ENGINES[engine]):
            try:
                got = observe(program, lambda f: jg.to_static(f, full_graph=True, **options))
            except CompileError as error:
                assert FILE[:-1] in str(error), f"the refusal names no line of the program: {error}"
                return "refused"
        if problem := difference(got, want, TOLERANCE[program.dtype]):
            assert _is_ill_conditioned(program, want), f"{engine}: {problem}"
            return "ill-conditioned"
    return "agreed"
