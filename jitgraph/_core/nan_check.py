"""`FLAGS_check_nan_inf`: no tensor is given, and no derivative rule gives, a NaN or an infinity that ops have made.

What a function of ours computes on the way to its result is not looked at, as it may well discard a NaN. The tests are
written in ops, so in a trace they become `check`s of the program. Switching on replaces `Op.__call__` and puts a
descriptor on `Tensor`, so that nothing is left to pay for when it is off.
"""

from __future__ import annotations

import functools
import linecache
import math
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from jitgraph._core.running import running_layer, stack_of
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.autodiff.reverse import gradient_listeners
from jitgraph.ir.builder import context, setting, user_location
from jitgraph.ir.graph import Location, Node, Value, scalar
from jitgraph.ir.op import Maybe, MultiOp, Op
from jitgraph.ir.ops.complex import as_parts
from jitgraph.ir.ops.custom import CustomGradient
from jitgraph.ir.types import BOOL, Array

_PUBLIC_MODULES = ("jitgraph._tensor.", "jitgraph.nn.functional.", "jitgraph.optimizer._base")

is_on = False
listeners: list[Callable[[], None]] = []  # called after each switch


class _Thread(threading.local):
    is_suspended = False


class _Suspect(NamedTuple):
    """How an eager result came to be not finite."""

    masks: Sequence[Value]
    first: tuple[str, Location | None]  # the op at which that began


_thread = _Thread()
_suspects: dict[int, _Suspect] = {}  # by the id of the array
_checked: weakref.WeakSet[Value] = weakref.WeakSet()  # symbolic values
_plain_call, _plain_record = Op.__call__, MultiOp.record


def switch(on: bool) -> None:
    global is_on
    if on == is_on:
        return
    is_on = on
    setattr(Op, "__call__", _watched_call if on else _plain_call)  # noqa: B010
    setattr(MultiOp, "record", _watched_record if on else _plain_record)  # noqa: B010
    if on:
        setattr(Tensor, "_value", _CheckedField())  # noqa: B010
        gradient_listeners.append(_check_gradient)
    else:
        delattr(Tensor, "_value")
        gradient_listeners.remove(_check_gradient)
    for listener in listeners:
        listener()


@contextmanager
def suspended() -> Iterator[None]:
    """For building a program that must be the same whatever the flag says."""
    before, _thread.is_suspended = _thread.is_suspended, True
    try:
        yield
    finally:
        _thread.is_suspended = before


def _watched_call(op: Op, *inputs: Value) -> Value:
    out = _plain_call(op, *inputs)
    if context.builder is None:
        _watch(op, inputs, out)
    return out


def _watched_record(op: MultiOp, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sequence[Value]:
    for out in _plain_record(op, inputs, outputs):
        _watch(op, inputs, out)
    return outputs


def _watch(op: Op, inputs: Sequence[Value], out: Value) -> None:
    """Note the line of an eager op for its gradient, and a result that a tensor must not be given."""
    if out.node is not None:
        out.node.location = _here()
    if _computes(op, inputs) and not _is_finite(out) and id(out.data) not in _suspects:
        earlier = (_suspects[id(x.data)].first for x in inputs if id(x.data) in _suspects)
        masks = [scalar(-math.inf, x.dtype) for x in _passed_on(op, inputs) if _holds_mask(x.array)]
        _suspect(out, _Suspect(masks, next(earlier, (op.name, _here()))))


def _holds_mask(array: Array) -> bool:
    suspect = _suspects.get(id(array)) or _suspects.get(id(array.base))
    return bool(suspect.masks if suspect else np.isneginf(array).any())


def watch_update(values: Sequence[Value]) -> None:
    """For the results of an eager optimizer, which computes them without ops."""
    for value in values:
        if not _is_finite(value):
            _suspect(value, _Suspect([], ("step", _here())))


def _suspect(value: Value, suspect: _Suspect) -> None:
    _suspects[id(value.data)] = suspect
    weakref.finalize(value.data, _suspects.pop, id(value.data), None)


def _computes(op: Op, inputs: Sequence[Value]) -> bool:
    """Data from outside may hold anything, and the ops of a region are checked inside it."""
    is_copy = op.is_view or op in (ops.identity, ops.stop_gradient, ops.overlay)
    return bool(inputs) and not (is_copy or op.regions or op.has_effect)


def _is_finite(value: Value) -> bool:
    """Whether that is known already."""
    if value.dtype.kind not in "fc":
        return True
    return value in _checked if value.data is None else bool(np.isfinite(value.data).all())


class _CheckedField:
    """It has no `__get__`, so reads still go straight to the tensor's dict."""

    def __set__(self, tensor: Tensor, value: Value) -> None:
        check_stored(value)
        vars(tensor)["_value"] = value


def check_stored(value: Value) -> None:
    """A tensor is about to hold `value`."""
    if is_on and not _thread.is_suspended:
        (_check_traced if value.data is None else _check_eager)(value)


def _check_eager(value: Value) -> None:
    array = value.array
    if suspect := _suspects.pop(id(array), None) or _suspects.pop(id(array.base), None):
        name, location = suspect.first
        with setting(builder=None):
            _require_finite(value, suspect.masks, f"`{_public_function() or name}`", location)


def _check_traced(value: Value) -> None:
    while not _is_finite(value) and (node := value.node) and context.builder is not None:
        _checked.add(value)
        # The user's own branches and loops are checked inside.
        if _is_opaque(node) and not (node.op.regions and _public_function()):
            return
        if node.op.regions or _computes(node.op, node.inputs):
            name = _public_function() or node.op.name
            return _require_finite(value, _traced_masks(node), f"`{name}`", node.location)
        value = node.inputs[-1 if node.op is ops.overlay else 0]


def _is_opaque(node: Node) -> bool:
    is_backward = node.location is not None and node.location.is_backward
    return bool(node.op.regions) or node.op.has_effect or not node.inputs or is_backward


def _traced_masks(node: Node) -> list[Value]:
    """What a function of ours was given, or has as a constant, from which `node` may pass on a -inf."""
    masks, pending = [], _passed_on(node.op, node.inputs)
    seen = set(pending)
    for value in pending:
        if value.node is None or value in _checked or _is_opaque(value.node):
            masks.append(value)
        else:
            pending += [x for x in dict.fromkeys(_passed_on(value.node.op, value.node.inputs)) if x not in seen]
            seen.update(value.node.inputs)
    return masks


def _check_gradient(node: Node, grad: Value | Maybe) -> None:
    value, present = (grad, None) if isinstance(grad, Value) else grad[:2]
    if _thread.is_suspended or node.op.regions or _is_finite(value):
        return
    if value.data is None and present is None:
        _checked.add(value)
    name = node.op.label if isinstance(node.op, CustomGradient) else node.op.name
    _require_finite(value, [], f"the gradient of `{name}`", node.location, present)


def _passed_on(op: Op, inputs: Sequence[Value]) -> list[Value]:
    """The operands from which a -inf may be passed on, as that of an attention mask is."""
    return [] if op.is_expensive else [x for x in inputs if x.dtype.kind == "f"]


def _require_finite(
    value: Value, masks: Sequence[Value], culprit: str, location: Location | None, present: Value | None = None
) -> None:
    if location and location.file:
        layer = f" in {location.layer}" if location.layer else ""
        where = f"{location}{layer}:  {linecache.getline(location.file, location.line).strip()}".rstrip(": ")
    else:
        where = "Its line is not known: switch FLAGS_check_nan_inf on before the forward pass."
    with setting(grad_enabled=False, location=location):
        x = as_parts(value)
        is_masked = functools.reduce(operator.or_, [ops.reduce_any(m <= -math.inf) for m in masks], scalar(False, BOOL))
        is_infinite = (x >= math.inf) | ((x <= -math.inf) & ~is_masked)
        for found, what in ((ops.not_equal(x, x), "a NaN"), (is_infinite, "an infinity")):
            is_bad = ops.reduce_any(found) if present is None else ops.reduce_any(found) & present
            ops.check(~is_bad, RuntimeError, f"FLAGS_check_nan_inf: {culprit} gave {what}.\n  {where}")


def _here() -> Location | None:
    if context.location is not None or (location := user_location()) is None:
        return context.location
    return location._replace(layer=running_layer(stack_of(sys._getframe()))[0])


def _public_function() -> str:
    """The function of ours that the user's code, or a layer, has called."""
    found = ""
    for frame in reversed(stack_of(sys._getframe())):
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        if not module.startswith("jitgraph."):
            break
        if module.startswith(_PUBLIC_MODULES) and not code.co_name.startswith("_") and "<" not in code.co_qualname:
            found = code.co_qualname
    return found
