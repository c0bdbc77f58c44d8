"""Views and in-place writes, over values that never change.

A view knows how to read its part of a root tensor and how to write it back. A write replaces the root's value,
and each view notices that at its next use.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from jitgraph._core.scalar import Scalar
from jitgraph._core.state import current, load, store
from jitgraph._core.tensor import Heir, Read, Tensor, View, Write, contents, value_of, with_data, wrap, wrap_copy
from jitgraph.ir import ops
from jitgraph.ir.autodiff.tape import mark_overwritten
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value, next_order
from jitgraph.ir.types import INT64, CompileError


def root_of(tensor: Tensor) -> Tensor:
    view: View | None = load(tensor, "_view")
    return tensor if view is None else view.root


def make_view(source: Tensor, read: Read, write: Write) -> Tensor:
    """`read(source)`, sharing memory with it."""
    whole = value_of(source)
    result = wrap_copy(read(whole), whole)
    parent: View | None = load(source, "_view")
    if parent is None:
        result._view = View(source, ((read, write),), context.grad_enabled, contents(load(source, "_value")))
    else:
        steps, tracked = (*parent.steps, (read, write)), parent.tracked and context.grad_enabled
        result._view = View(parent.base, steps, tracked, contents(load(parent.root, "_value")))
    return result


def reshaped_view(source: Tensor, shape: Sequence[Dim]) -> Tensor:
    """A view with other sizes, which are all given."""
    return make_view(source, lambda x: ops.reshape(x, shape), lambda x, part: ops.reshape(part, x.shape))


def permuted_view(source: Tensor, perm: Iterable[int]) -> Tensor:
    """A view with its axes, which are not negative, in another order."""
    op = ops.Permute(tuple(perm))
    return make_view(source, op, lambda x, part: op.adjoint(part, x.type))


def detach(source: Tensor) -> Tensor:
    result = wrap(ops.stop_gradient(value_of(source)))
    parent: View | None = load(source, "_view")
    root = source if parent is None else parent.root
    whole: Value = load(root, "_value")
    base: Tensor | Heir = root
    # A tensor that a hook kept from a trace has no data of its own to leave to an heir.
    if whole.data is not None and whole.node is not None and whole is root._value:
        base = vars(root).get("_heir") or vars(root).setdefault("_heir", Heir(root))
    result._view = View(base, parent.steps if parent else (), False, contents(whole))
    return result


def untrack(tensor: Tensor) -> None:
    """A view whose `stop_gradient` was set keeps that status when its root changes."""
    if (view := load(tensor, "_view")) is not None:
        store(tensor, "_view", view._replace(tracked=False))


def _replace(tensor: Tensor, new: Value, recorded: bool) -> None:
    """Give `tensor` the value `new`, and its root the matching one."""
    view: View | None = load(tensor, "_view")
    root = tensor
    if view is not None:
        root = view.root
        whole = load(root, "_value")
        if recorded and whole.is_leaf:  # it has no history to record the write in, so only the view's gradient follows
            if current.capture is not None and tensor._value.data is not None:
                raise CompileError("a write to a view of a leaf, when both come from outside the function")
            view = view._replace(tracked=False)
        recorded = recorded and view.tracked
        with grad_mode(recorded):
            written = view.write(whole, new)
            written = ops.identity(written) if recorded else with_data(whole, written)
        store(root, "_value", written)
        store(tensor, "_view", view._replace(seen=contents(written)) if current.capture is None else view)
    if view is None or current.capture is None or not view.tracked:
        store(tensor, "_value", new)
    store(root, "_version", load(root, "_version") + 1)


def set_data(tensor: Tensor, data: Value) -> None:
    """Write `data`, of the tensor's type, unseen by gradients: as `set_value` and optimizers do."""
    if current.capture is None and tensor._view is None:  # the usual case, at a third of the cost
        tensor._value = with_data(tensor._value, data)
        tensor._version += 1
        return
    old = value_of(tensor)
    _replace(tensor, with_data(old, data), recorded=False)


def set_data_if(present: Value, tensor: Tensor, data: Value) -> None:
    """`set_data` on the runs of a program on which `present` holds. On the others it does not count as a write."""
    root = root_of(tensor)
    writes = load(root, "_version")
    set_data(tensor, ops.where(present, data, value_of(tensor)))
    store(root, "_version", writes + Scalar(ops.cast(present, INT64)))


def _leaf_error(what: str) -> ValueError:
    return ValueError(f"{what} cannot write to a leaf tensor that needs a gradient; do it under no_grad()")


def write_in_place(tensor: Tensor, compute: Callable[[Value], Value], what: str) -> Tensor:
    """Replace the tensor's value x by `compute(x)`, as a recorded operation. `what` names it in errors."""
    old, recorded = value_of(tensor), context.grad_enabled
    if recorded and old.is_leaf:
        raise _leaf_error(what)
    if current.capture is not None and recorded:
        current.capture.writing_in_place(tensor)
    # The write counts from here, because the op's own gradient may read `old`, as that of `divide_` does.
    before, start = next_order(), ops.identity(old).node if old.data is None else None
    new = ops.conform(compute(old), old.shape, what)
    new = ops.identity(new) if new.dtype == old.dtype else ops.cast(new, old.dtype)
    if start:
        start.overwrites = old
    # A write in a branch or loop to what was made outside holds only on some paths, which `Overwrites` follows.
    if context.builder is None or old.depth in (0, context.builder.depth):
        mark_overwritten(old, before, load(root_of(tensor), "_version") if current.capture is None else 0)
    _replace(tensor, new if recorded else with_data(old, new), recorded)
    return tensor


def rebind(tensor: Tensor, new: Value, what: str) -> Tensor:
    """Give `tensor` a value of another shape or dtype. It stops being a view, and its own views become invalid."""
    old = value_of(tensor)
    if old.is_leaf and context.grad_enabled:
        raise _leaf_error(what)
    new = ops.identity(new)
    if old.is_leaf:
        new.succeed(old)
    store(tensor, "_view", None)
    store(tensor, "_value", new)
    return tensor
