"""What generated entry points call to apply a program's results to the caller's objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from jitgraph._core import gradients, storage
from jitgraph._core.gradients import GradSlot
from jitgraph._core.tensor import Read, Tensor, View, Write, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.autodiff.tape import mark_overwritten
from jitgraph.ir.graph import Region, Value, next_order
from jitgraph.ir.replay import replay
from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.tape import RecordedCall
from jitgraph.jit._dispatch.user_backward import Hooks
from jitgraph.jit._host.log import Log
from jitgraph.jit._trace.stand_ins import StandIn

Steps = tuple[tuple[Read, Write], ...]


def overwrite(tensor: Tensor, new: Value) -> None:
    """`storage.set_data`, made quick for the parameters and state that a training step writes."""
    old = tensor._value
    if tensor._view is not None or old.node is not None:
        return storage.set_data(tensor, new)
    if old.is_leaf:
        new.succeed(old)
    tensor._value = new
    tensor._version += 1


def recount(tensor: Tensor, writes: int) -> None:
    """The write that was just replayed stands for this many."""
    storage.root_of(tensor)._version += writes - 1


def invalidate(tensor: Tensor) -> None:
    """An in-place op has changed `tensor`, so a gradient that needs its old value must fail."""
    mark_overwritten(value_of(tensor), next_order(), storage.root_of(tensor)._version)


def record(tensor: Tensor, new: Value, is_seen: bool) -> None:
    """Give `tensor` a value that is on the tape. If the write `is_seen`, the gradient of its root goes through it."""
    storage._replace(tensor, new, recorded=is_seen)


def make_leaf(tensor: Tensor) -> None:
    if not value_of(tensor).is_leaf:
        gradients.set_requires_grad(tensor, False)
        gradients.set_requires_grad(tensor, True)


def refill(slot: GradSlot, grad: Tensor) -> Tensor:
    """Put `grad` where there was None or zeros. Gives the tensor that now holds it."""
    if slot.grad is None:
        slot.grad = grad
    else:
        overwrite(slot.grad, grad._value)
    return slot.grad


def attach_view(tensor: Tensor, root: Tensor, steps: Steps, tracked: bool) -> None:
    """Let a result share memory with the tensor that it is a view of."""
    parent = root._view
    if parent is not None:
        root, steps, tracked = parent.root, parent.steps + steps, parent.tracked and tracked
    tensor._view = View(root, steps, tracked, root._value.data)


def attach_copies(log: Log, place: int, root: Tensor, reader: Region, writer: Region, tracked: bool) -> None:
    """Likewise for what callbacks were given for one view."""
    for copy, operands in log.views.get(place, ()):
        attach_view(kept := log.record.as_kept(copy), root, bound_steps(reader, writer, *operands), tracked)
        assert kept._view
        kept._view = kept._view._replace(seen=Value(kept._view.root._value.type))  # so that it is read again


def attach_lost_copies(log: Log, place: int, base: Tensor | None, steps: Steps) -> None:
    """Their root is gone with its branch or trip. On some paths it is `base`."""
    for copy, _ in log.views.get(place, ()):
        attach_view(log.record.as_kept(copy), wrap(copy._value) if base is None else base, steps, False)


def lost_steps(line: str) -> Steps:
    """For a view whose place in its root was not kept: it works until either of the two is changed."""

    def fail(*_: Value) -> Value:
        raise CompileError(
            f"a view that a compiled branch or loop made, or its base, was changed in place.\n  {line}\nClone it there."
        )

    return ((fail, fail),)


class _Lost(StandIn):
    def __init__(self, line: str) -> None:
        self._line = line

    def explain(self) -> NoReturn:
        raise CompileError(
            f"a compiled call replaced this dict, and did not compute the entries that it had added.\n  {self._line}"
        )

    def __getattr__(self, name: str) -> NoReturn:
        self.explain()


def leave_lost_entry(memo: dict[object, object], line: str) -> None:
    """Computing the entry could double the cost of a step. Whoever still holds `memo` gets an error if they use it."""
    lost = _Lost(line)
    memo[lost] = lost


def bound_steps(reader: Region, writer: Region, *operands: Value) -> Steps:
    """The steps of a view that is cut where `operands` say."""
    return ((lambda x: replay(reader, [x, *operands])[0], lambda x, part: replay(writer, [x, *operands, part])[0]),)


def rows_of(column: Value, chained: bool) -> list[Value]:
    """The items that a loop appended. If `chained`, later ones may come from earlier ones, which the tape hides."""
    if column.node is not None and isinstance(column.node.op, RecordedCall):
        return column.node.op.items(column)
    rows = [ops.row(column, index) for index in range(len(column.array))]
    end = next_order()
    for row in rows if chained else ():
        if row.node is not None:
            row.unlinked = range(int(row.node.order) + 1, end)
    return rows


def expose(results: Sequence[Value], tensors: Hooks) -> None:
    """Tell the node of the call that gave `results` which of its tensors the caller holds."""
    for call in {value.node.op for value in results if value.node}:
        if isinstance(call, RecordedCall):
            call.lend(tensors)


def base_of(tensor: Tensor) -> Tensor:
    """The tensor whose memory this one really uses, of which a trace may know nothing."""
    return tensor if tensor._view is None else tensor._view.root


def share_no_memory(written: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    """Whether a write to each of `written` is seen through none of the other tensors."""
    roots = {tensor if tensor._view is None else tensor._view.root for tensor in written}  # `base_of`, but quicker
    return len(roots) == len(written) and roots.isdisjoint([t if t._view is None else t._view.root for t in others])


def are_not_gradients(tensors: Sequence[Tensor], slots: Sequence[GradSlot]) -> bool:
    """Whether what is added to the gradients in `slots` is seen through none of `tensors`."""
    return not any(base._is_gradient and base in {slot.grad for slot in slots} for base in map(base_of, tensors))


def are_distinct(written: Sequence[object], others: Sequence[object]) -> bool:
    identities = set(map(id, written))
    return len(identities) == len(written) and (not others or identities.isdisjoint(map(id, others)))
