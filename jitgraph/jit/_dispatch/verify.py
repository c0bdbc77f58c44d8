"""`JITGRAPH_VERIFY=1`: the first calls of each program are also made eagerly, and a difference raises.

The compiled call goes first, and its callbacks are recorded. Its writes are then undone, and the eager call takes the
effects from the record, so they happen once. The caller gets the eager result.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jitgraph._core import gradients, names, random
from jitgraph._core.gradients import GradSlot
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir.graph import Value
from jitgraph.ir.types import Array, CompileError
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.entry import Entry
from jitgraph.jit._dispatch.rerun import rerun
from jitgraph.jit._dispatch.rounding import NUDGES, Nudge
from jitgraph.jit._dispatch.snapshot import Snapshot, Text
from jitgraph.jit._host.record import Record
from jitgraph.jit._trace.emitter import MISS
from jitgraph.jit._trace.sweeps import upstream

_NUMBER = re.compile(r"\s*[-+]?\d*\.\d*(?:e[-+]?\d+)?\s*")


def checked_call(entry: Entry, call: Call, record: Record) -> Any:
    assert entry.list_outside
    if (outside := entry.list_outside(call.function, call.args, call.kwargs)) is MISS:
        return MISS
    arguments = [*zip(call.parameter_names(), call.args), *call.kwargs.items()]
    namespaces = [
        (label.rstrip(".") or "globals()", x) for label, x in outside if isinstance(x, type) or _is_namespace(x)
    ]
    others = [(label, x) for label, x in outside if not (isinstance(x, type) or _is_namespace(x))]
    state = Snapshot(
        [*arguments, ("the function", call.function), ("the random state", random.counter), *others], namespaces
    )
    name_counts = names.counts.copy()
    if (result := entry.enter(call.function, call.args, call.kwargs, record)) is MISS:
        return MISS
    entry.calls_to_verify -= 1
    compiled = _outcome(entry, state, result)
    # What else has changed was changed by a callback, which will not run again.
    tensors = [key for key, (_, value) in state.objects.items() if isinstance(value, Tensor | GradSlot)]
    state.restore([*tensors, *(id(value) for _, value in outside)])
    names.counts -= names.counts - name_counts
    record.rewind()
    state.save()
    untouched = record.copy()  # the eager run adds to the record
    eager = _outcome(entry, state, result := rerun(call, record))
    noise: dict[str, float] = {}
    for nudge in NUDGES:
        if not _difference(compiled, eager, noise):
            return result
        for path, other in _perturbed(entry, call, untouched.copy(), state, nudge).items():
            if isinstance(want := eager.get(path), np.ndarray):
                noise[path] = nudge.allowance(want, other).max(initial=noise.get(path, 0))
    if difference := _difference(compiled, eager, noise):
        raise CompileError(f"JITGRAPH_VERIFY: compiled and eager runs differ in {difference}.\n  {call.line}")
    return result


def _is_namespace(value: object) -> bool:
    return type(value) is dict and "__name__" in value and "__builtins__" in value


def _outcome(entry: Entry, state: Snapshot, result: object) -> dict[str, object]:
    found = state.describe(result)
    leaves = {label: x for label, x in state.objects.values() if isinstance(x, Tensor) and value_of(x).is_leaf}
    results = Snapshot([("the result", result)]).objects.values()
    outputs = [x for _, x in results if isinstance(x, Tensor) and value_of(x).requires_grad]
    behind = upstream(map(value_of, outputs))
    has_hooks = any(x.hooks or (x.is_leaf and x.owner.hooks) or (x.node and x.node.op.calls_user) for x in behind)
    if outputs and leaves and not (has_hooks or entry.runs_user_code):  # those would have their effects twice
        weights = [wrap(Value(_weights(value_of(x).array))) for x in outputs]
        try:
            grads = gradients.grad(outputs, list(leaves.values()), weights, retain_graph=True, allow_unused=True)
        except SystemError:  # `backward` has freed the graph
            return found
        for label, grad in zip(leaves, grads):
            found[f"the gradient for {label}"] = None if grad is None else value_of(grad).array
    return found


def _weights(like: Array) -> Array:
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1.5, like.shape), like.dtype)


def _perturbed(entry: Entry, call: Call, record: Record, state: Snapshot, nudge: Nudge) -> dict[str, object]:
    """The eager outcome once more, from inputs that are rounded differently. The state is left as it was."""
    final = copy.copy(state)
    final.save()
    state.restore()
    try:
        nudge.apply(item for _, item in state.objects.values())
        return _outcome(entry, state, rerun(call, record))
    finally:
        final.restore()


def _difference(compiled: Mapping[str, object], eager: Mapping[str, object], noise: Mapping[str, float]) -> str:
    for path in dict.fromkeys([*eager, *compiled]):
        got, want = compiled.get(path, "missing"), eager.get(path, "missing")
        if isinstance(got, np.ndarray) and isinstance(want, np.ndarray):
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                return f"{path}: {got.dtype}{list(got.shape)} compiled, {want.dtype}{list(want.shape)} eagerly"
            if (apart := _apart(got, want, noise.get(path, 0))).any():
                at = tuple(np.argwhere(apart)[0].tolist())
                return f"{path}{list(at) or ''}: {got[at]} compiled, {want[at]} eagerly"
        elif isinstance(got, Text) and isinstance(want, Text):
            if _NUMBER.sub("", got.text) != _NUMBER.sub("", want.text):
                return f"{path}: {got.text!r} compiled, {want.text!r} eagerly"
        elif got is not want and (type(got) is not type(want) or got != want):
            return f"{path}: {_shown(got)} compiled, {_shown(want)} eagerly"
    return ""


def _apart(got: Array, want: Array, noise: float) -> Array:
    if want.dtype.kind not in "fc":
        return np.asarray(got != want)
    with np.errstate(all="ignore"):
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        precision = float(np.finfo(want.dtype).eps) ** 0.6
        return np.asarray(~np.isclose(got, want, precision, precision * scale + noise, equal_nan=True))


def _shown(value: object) -> str:
    return "an array" if isinstance(value, np.ndarray) else repr(value)
