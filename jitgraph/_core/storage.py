"""Views and in-place writes, over values that never change.

A view knows how to read its part of a root tensor and how to write it back. A write replaces the root's value,
and each view notices that at its next use.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jitgraph._core.tensor as core
from jitgraph._core.state import current, load, store
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Value, next_order

Read = Callable[[Value], Value]
Write = Callable[[Value, Value], Value]  # (whole, new part) -> new whole


class _Heir:
    """Stands for a root without keeping it alive, so that `loss.detach()` does not hold the graph of `loss`."""

    def __init__(self, root: core.Tensor) -> None:
        self._fields: dict[str, Any] = vars(root)
        self._root = weakref.ref(root, self._inherit)

    def _inherit(self, _: object) -> None:
        self._successor = core.wrap(Value(self._fields["_value"].array))
        self._successor._version = self._fields.get("_version", 0)
        self._fields.clear()

    def __call__(self) -> core.Tensor:
        root = self._root()
        return self._successor if root is None else root


class View(NamedTuple):
    base: core.Tensor | _Heir
    steps: tuple[tuple[Read, Write], ...]
    tracked: bool  # whether gradients flow between the view and its root
    seen: object  # the root's contents when the view's value was read

    @property
    def root(self) -> core.Tensor:
        return self.base() if isinstance(self.base, _Heir) else self.base

    def read(self, whole: Value) -> Value:
        for read, _ in self.steps:
            whole = read(whole)
        return whole

    def write(self, whole: Value, part: Value) -> Value:
        wholes = [whole]
        for read, _ in self.steps[:-1]:
            wholes.append(read(wholes[-1]))
        for (_, write), whole in zip(self.steps[::-1], wholes[::-1]):
            part = write(whole, part)
        return part


def _contents(value: Value) -> object:
    return value if value.data is None else value.data


def root_of(tensor: core.Tensor) -> core.Tensor:
    view: View | None = load(tensor, "_view")
    return tensor if view is None else view.root


def make_view(source: core.Tensor, read: Read, write: Write) -> core.Tensor:
    """`read(source)`, sharing memory with it."""
    whole = core.value_of(source)
    result = core.wrap_copy(read(whole), whole)
    parent: View | None = load(source, "_view")
    if parent is None:
        result._view = View(source, ((read, write),), context.grad_enabled, _contents(whole))
    else:
        steps, tracked = (*parent.steps, (read, write)), parent.tracked and context.grad_enabled
        result._view = View(parent.base, steps, tracked, _contents(load(parent.root, "_value")))
    return result


def reshaped_view(source: core.Tensor, shape: Any) -> core.Tensor:
    """A view with other sizes, which are all given."""
    return make_view(source, lambda x: ops.reshape(x, shape), lambda x, part: ops.reshape(part, x.shape))


def permuted_view(source: core.Tensor, perm: Any) -> core.Tensor:
    """A view with its axes, which are not negative, in another order."""
    op = ops.Permute(tuple(perm))
    return make_view(source, op, lambda x, part: op.adjoint(part, x.type))


def detach(source: core.Tensor) -> core.Tensor:
    result = core.wrap(ops.stop_gradient(core.value_of(source)))
    parent: View | None = load(source, "_view")
    root = source if parent is None else parent.root
    whole: Value = load(root, "_value")
    base: core.Tensor | _Heir = root
    if whole.data is not None and whole.node is not None:
        base = vars(root).get("_heir") or vars(root).setdefault("_heir", _Heir(root))
    result._view = View(base, parent.steps if parent else (), False, _contents(whole))
    return result


def untrack(tensor: core.Tensor) -> None:
    """A view whose `stop_gradient` was set keeps that status when its root changes."""
    if (view := load(tensor, "_view")) is not None:
        store(tensor, "_view", view._replace(tracked=False))


def refreshed(tensor: core.Tensor, view: View, value: Value) -> Value:
    """The value of a view, read again if the root has changed since `value` was."""
    whole: Value = load(view.root, "_value")
    if _contents(whole) is view.seen:
        return value
    seen: Any = view.seen
    if (whole.dtype, whole.rank) != (seen.dtype, len(seen.shape)) or any(map(dims.differ, whole.shape, seen.shape)):
        raise RuntimeError(f"this tensor is a view of one whose shape or dtype has since changed to {whole.type}")
    with grad_mode(view.tracked):
        part = ops.identity(view.read(whole))
    value = part if view.tracked else with_data(value, part)
    if current.capture is None:  # in a trace, a cache would count as a write
        tensor._value, tensor._view = value, view._replace(seen=_contents(whole))
    return value


def with_data(old: Value, data: Value) -> Value:
    """`data` in the place that `old` has in the graph."""
    if old.data is not None and (old.is_leaf or not old.requires_grad):
        new = Value(data.array)
    elif not old.requires_grad:
        return ops.stop_gradient(data)
    else:
        with grad_mode(True):
            new = ops.overlay(old, data)
    if old.is_leaf:
        new.succeed(old)
    return new


def _replace(tensor: core.Tensor, new: Value, recorded: bool) -> None:
    """Give `tensor` the value `new`, and its root the matching one."""
    view: View | None = load(tensor, "_view")
    root = tensor
    if view is not None:
        root = view.root
        whole = load(root, "_value")
        recorded = recorded and view.tracked
        with grad_mode(recorded):
            written = view.write(whole, new)
            written = ops.identity(written) if recorded else with_data(whole, written)
        store(root, "_value", written)
        store(tensor, "_view", view._replace(seen=_contents(written)) if current.capture is None else view)
    if view is None or current.capture is None or not view.tracked:
        store(tensor, "_value", new)
    store(root, "_version", load(root, "_version") + 1)


def set_data(tensor: core.Tensor, data: Value) -> None:
    """Write `data`, of the tensor's type, unseen by gradients: as `set_value` and optimizers do."""
    if current.capture is None and tensor._view is None:  # the usual case, at a third of the cost
        tensor._value = with_data(tensor._value, data)
        tensor._version += 1
        return
    old = core.value_of(tensor)
    _replace(tensor, with_data(old, data), recorded=False)


def _leaf_error(what: str) -> ValueError:
    return ValueError(f"{what} cannot write to a leaf tensor that needs a gradient; do it under no_grad()")


def write_in_place(tensor: core.Tensor, compute: Callable[[Value], Value], what: str) -> core.Tensor:
    """Replace the tensor's value x by `compute(x)`, as a recorded operation. `what` names it in errors."""
    old, view = core.value_of(tensor), load(tensor, "_view")
    recorded = context.grad_enabled
    if recorded and (old.is_leaf or (view is not None and view.tracked and core.value_of(view.root).is_leaf)):
        raise _leaf_error(what)
    before = next_order()
    new = ops.conform(compute(old), old.shape, what)
    new = ops.identity(new) if new.dtype == old.dtype else ops.cast(new, old.dtype)
    if old.overwritten is None:
        old.overwritten = before, load(root_of(tensor), "_version") if current.capture is None else 0
    _replace(tensor, new if recorded else with_data(old, new), recorded)
    return tensor


def rebind(tensor: core.Tensor, new: Value, what: str) -> core.Tensor:
    """Give `tensor` a value of another shape or dtype. It stops being a view, and its own views become invalid."""
    old = core.value_of(tensor)
    if old.is_leaf and context.grad_enabled:
        raise _leaf_error(what)
    new = ops.identity(new)
    if old.is_leaf:
        new.succeed(old)
    store(tensor, "_view", None)
    store(tensor, "_value", new)
    return tensor
