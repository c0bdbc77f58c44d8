"""Run one program eagerly, on the interpreter and as native code, and compare values, gradients and side effects."""

import warnings
from unittest import mock

import numpy as np
from fuzz.programs import FILE, derivatives

import jitgraph as jg
from jitgraph.codegen import compile_program
from jitgraph.codegen.loans import array_of
from jitgraph.ir.replay import interpret
from jitgraph.ir.types import CompileError
from jitgraph.ir.verifier import verify
from jitgraph.jit._dispatch import program as _program
from jitgraph.passes.pipeline import optimize

CALLS = 3
TOLERANCE = {"float64": 1e-8, "float32": 1e-3}  # of the largest magnitude, or of 1
NOISE = {"float64": 1e-14, "float32": 5e-7}
STALE = "modified in place"
USER_ERRORS = IndexError, KeyError, ValueError, ZeroDivisionError


def _interpreter(program, donate=None):
    return lambda *arguments: interpret(program, *map(array_of, arguments))


def _native(optimizations):
    def compile(program, donate=None):
        optimized = optimize(program, optimizations)
        verify(optimized)
        return compile_program(optimized, donate=donate or {}, fuse=optimizations).function

    return compile


ENGINES = {"interpreter": _interpreter, "native": _native(True), "unoptimised": _native(False)}


def flattened(value):
    """Arrays for the numbers in `value`, and text for its structure and types."""
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        return [f"{len(value)} items", *(part for item in items for part in flattened(item))]
    return [value] if isinstance(value, str) else [type(value).__name__, np.array(value)]


def observe(program, wrap=None, noise=0.0):
    """For each call, its results or the name of its error, and then the state. By default, of the eager reference."""
    scope, seen = program.load(), []
    function = wrap(scope["f"]) if wrap else scope.get("reference", scope["f"])
    for call, change in enumerate(["", *scope.get("CHANGES", [""] * (CALLS - 1))]):
        exec(change, scope)
        x, y, n = program.arguments(call, noise)
        try:
            outputs = function(x, y, n)
            if "outside" in program.gradient:
                outputs = [*outputs, *derivatives(outputs, (x, y), "twice" in program.gradient)]
            results = [tensor.numpy() for tensor in (*outputs, x, y)]
        except USER_ERRORS as error:
            results = [next(kind.__name__ for kind in USER_ERRORS if isinstance(error, kind))]
        except RuntimeError as error:
            if isinstance(error, CompileError) or STALE not in str(error):
                raise
            results = [STALE]
        seen.append([*results, *flattened(scope["observed"]() if "observed" in scope else ())])
    return seen


def difference(got, want, tolerance):
    for call, (a, b) in enumerate(zip(got, want, strict=True)):
        for index, (p, q) in enumerate(zip(a, b)):
            if isinstance(p, str) or isinstance(q, str):
                is_same = type(p) is type(q) and p == q
            else:
                scale = np.abs(q[np.isfinite(q)]).max(initial=1)
                is_same = (p.shape, p.dtype) == (q.shape, q.dtype) and np.allclose(p, q, 0, tolerance * scale, True)
            if not is_same:
                return f"call {call}, result {index}: {p!r}, expected {q!r}"
        if len(a) != len(b):
            return f"call {call}: {len(a)} results, expected {len(b)}"
    return None


def _is_ill_conditioned(program, want):
    """Whether eager mode disagrees with itself when its inputs move by a few units in the last place."""
    noises = (NOISE[program.dtype] * factor for factor in (1, -1, 2, -3))
    return any(difference(observe(program, noise=noise), want, TOLERANCE[program.dtype] / 4) for noise in noises)


def compare(program, engines=tuple(ENGINES)):
    """Returns how it agreed, or why the program shows nothing. Raises AssertionError on a mismatch."""
    want = observe(program)
    if "reference" in program.load():
        # Forward and reverse sweeps need not agree where a slope is infinite.
        if not all(np.isfinite(part).all() for call in want for part in call if not isinstance(part, str)):
            return "invalid"
        if problem := difference(observe(program, lambda f: f), want, TOLERANCE[program.dtype]):
            assert _is_ill_conditioned(program, want), f"eager: {problem}"
            return "ill-conditioned"
    specs = [jg.static.InputSpec([None, *shape[1:]], program.dtype) for shape in program.shapes]
    options = {"input_spec": [*specs, jg.static.InputSpec([], "int64")]} if program.free_first_axis else {}
    verdict = "agreed"
    for engine in engines:
        with mock.patch.object(_program, "_compile", ENGINES[engine]):
            try:
                got = observe(program, jg.to_static(full_graph=True, **options))
            except CompileError as error:
                assert FILE[:-1] in str(error), f"the refusal names no line of the program: {error}"
                with warnings.catch_warnings(action="ignore", category=jg.jit.FallbackWarning):
                    got, verdict = observe(program, jg.to_static(**options)), "agreed after a refusal"
        if problem := difference(got, want, TOLERANCE[program.dtype]):
            assert _is_ill_conditioned(program, want), f"{engine}: {problem}"
            return "ill-conditioned"
    return verdict
