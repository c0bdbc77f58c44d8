"""Lists whose length or index is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jitgraph._core.arithmetic import to_value
from jitgraph._core.scalar import Scalar, number_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import INT64
from jitgraph.jit._control import layout
from jitgraph.jit._control.branch import branch, without
from jitgraph.jit._control.merging import freeze
from jitgraph.jit._errors import Deopt, refuse, user_line
from jitgraph.jit._python import prelude
from jitgraph.jit._python.classes import special
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import operand, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.aliases import Write
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import ListSlot
from jitgraph.jit._trace.stand_ins import DynamicList, Either, Host, ListContent
from jitgraph.jit._trace.state import current
from jitgraph.jit._trace.tree_specs import Choice, Kept, Leaf, Rows, TreeSpec, ragged_axis

_MAX_CHOICES = 256


def items_of(sequence: Sequence[Any]) -> list[Any]:
    """The guarded items of a list or tuple, among which may be dynamic lists."""
    return ListSlot(sequence).items() if isinstance(sequence, list) else list(sequence)


def is_dynamic(value: Any) -> bool:
    return type(value) in (list, tuple) and DynamicList in map(type, value)


def require_fixed(items: list[Any]) -> list[Any]:
    for item in items:
        if type(item) is DynamicList:
            item.explain()
    return items


def is_staged_index(index: Any) -> bool:
    return isinstance(index, Tensor | Host) or (isinstance(index, Scalar) and current().numbers.known(index) is None)


def is_staged_slice(sequence: Sequence[Any], bounds: slice) -> bool:
    return is_dynamic(sequence) or (
        bool(sequence) and any(map(is_staged_index, (bounds.start, bounds.stop, bounds.step)))
    )


def _is_fixed_place(items: list[Any], index: Any) -> bool:
    """Whether `index` is known to name an item that is before or after all dynamic lists."""
    if not is_dynamic(items):
        return True
    places = [place for place, item in enumerate(items) if type(item) is DynamicList]
    return type(index) is int and (0 <= index < places[0] or places[-1] - len(items) < index < 0)


@contextmanager
def editing(owner: list[Any], index: Any = None) -> Iterator[list[Any]]:
    """The items of a list, which replace its content once they have been changed at `index`, or anywhere."""
    slot = ListSlot(owner)
    items = slot.items()
    yield items if _is_fixed_place(items, index) else require_fixed(items)
    slot.write(ListContent(tuple(items)))


def extend(owner: list[Any], more: Any) -> None:
    if type(more) is Host:
        current().containers.hand_over(owner, "a list is extended by items that only a run can count")
    if isinstance(more, Iterator) or special(more, "__iter__"):  # it may read what it has added, or raise midway
        callee(prelude.append_each)(owner, callee(list)(more) if more is owner else more)
    else:
        ListSlot(owner).extend(callee(list)(more))


def insert(owner: list[Any], index: int, item: Any) -> None:
    if index == 0:
        return ListSlot(owner).write(ListContent((item, *items_of(owner))))
    with editing(owner, index) as items:
        items.insert(index, item)


def pop(owner: list[Any], index: int = -1) -> Any:
    if _is_fixed_place(items_of(owner), index) or index not in (0, -1):
        with editing(owner, index) as items:
            return items.pop(index)
    item = item_at(owner, index, "pop from empty list")
    ListSlot(owner).write(ListContent(tuple(item_at(owner, slice(1, None) if index == 0 else slice(-1)))))
    return item


def as_index(index: Any) -> Value:
    """An int, or a staged integer of one element, as an int64 scalar."""
    index = use(index) if type(index) is Host else index
    if isinstance(index, Tensor | Scalar):
        value = value_of(index) if isinstance(index, Tensor) else index.value
        if value.dtype.kind == "f" or any(size != 1 for size in value.shape):
            raise TypeError(f"a {value.type} tensor cannot be interpreted as an integer")
        return ops.cast(ops.reshape(value, ()), INT64)
    return ops.dim_value(range(index).stop)


def length(items: Sequence[Any]) -> Dim:
    return sum(item.length if type(item) is DynamicList else 1 for item in items)


def _position(items: Sequence[Any], index: Any, problem: str) -> Value:
    given, size = as_index(index), ops.dim_value(length(items))
    ops.check((given >= -size) & (given < size), IndexError, problem)
    return ops.where(given < 0, given + size, given)


def _select(items: Sequence[Any], position: Value, action: Callable[[int, Value], Any], first: int = 0) -> Any:
    """`action(place in items, position within that item)`, found by halving."""
    if len(items) <= 1:
        return action(first, position)
    if current().speculation.attempts and not is_dynamic(items):
        refuse("a list is indexed by the counter of a loop")
    if len(items) > _MAX_CHOICES:
        refuse(f"a list of more than {_MAX_CHOICES} items is indexed by a tensor", "Stack the items into a tensor")
    half = len(items) // 2
    before = ops.dim_value(length(items[:half]))
    return branch(
        position < before,
        lambda: _select(items[:half], position, action, first),
        lambda: _select(items[half:], position - before, action, first + half),
    )


def item_at(sequence: Sequence[Any], index: Any, problem: str = "") -> Any:
    items = items_of(sequence)
    problem = problem or f"{'tuple' if isinstance(sequence, tuple) else 'list'} index out of range"
    if type(index) is slice:
        return objects.born(_sliced(items, index)) if isinstance(sequence, list) else tuple(_sliced(items, index))
    if type(index) is int and _is_fixed_place(items, index):
        return items[index]
    if not items:
        raise IndexError(problem)
    position = _position(items, index, problem)
    if {type(item) for item in items} in ({int}, {float}):
        table = ops.constant(np.array(items, number_dtype(type(items[0]))))
        return Scalar(ops.reshape(ops.Gather(0)(table, ops.reshape(position, (1,))), ()))

    def read(place: int, position: Value) -> Any:
        return row_of(items[place], position) if type(items[place]) is DynamicList else items[place]

    return _select(items, position, read)


def number_at(array: np.ndarray[Any, Any], index: Any) -> Any:
    """An element of a vector, as NumPy's number."""
    table, given = to_value(operand(array)), as_index(index)
    size = ops.dim_value(table.shape[0])
    ops.check((given >= -size) & (given < size), IndexError, "index {0} is out of bounds for size {1}", given, size)
    position = ops.reshape(ops.where(given < 0, given + size, given), (1,))
    element = ops.reshape(ops.Gather(0)(table, position), ())
    return Scalar(ops.cast(element, number_dtype(array.dtype.type)), array.dtype.type)


def _sliced(items: list[Any], bounds: slice) -> list[Any]:
    """A slice of a list with dynamic lists in it, or between bounds that only a run knows."""
    dynamic = layout.as_dynamic_list(items)
    with layout.passing(dynamic.columns):
        columns = [value_of(wrap(ops.identity(column))[use(bounds)]) for column in dynamic.columns]
        # Each slice may have bound a symbol of its own for the one length.
        columns = [ops.reshape(x, (columns[0].shape[0], *x.shape[1:])) for x in columns]
    return [layout.build(Rows(dynamic.element), iter(columns), "")]


def set_item_at(owner: list[Any], index: Any, value: Any) -> None:
    """`owner[index] = value`, or `del owner[index]` if `value` is UNBOUND."""

    def write(place: int, _: Value) -> None:
        with editing(owner) as items:
            if value is UNBOUND:
                del items[place]
            else:
                items[place] = value

    items = require_fixed(items_of(owner))
    _select(items, _position(items, index, "list assignment index out of range"), write)


def _read(dynamic: DynamicList) -> TreeSpec:
    """The spec of its items, which says if they are stale."""
    frozen = freeze(layout.require_stacked(dynamic), inside=False)
    assert isinstance(frozen, Rows)
    return frozen.element


def row_of(dynamic: DynamicList, position: Value) -> Any:
    """The item of `dynamic` at a position that is in range."""
    element, index = _read(dynamic), ops.reshape(position, (1,))
    with layout.passing(dynamic.columns):
        rows = [ops.reshape(ops.Gather(0)(column, index), column.shape[1:]) for column in dynamic.columns[1:]]
        rows = layout.taken(element, rows)
    current().sweeps.copies.update(rows)
    return layout.build(element, iter(rows), "an item of this list")


def _stacked(item: Any) -> Value | None:
    """An item of a list, or a dynamic list of items, with a leading axis of items; None unless they are tensors."""
    if type(item) is Either:
        item = without(item, None, "a list that is stacked holds None")
    if type(item) is not DynamicList:
        return ops.unsqueeze(value_of(item), 0) if isinstance(item, Tensor) else None
    element = _read(item)
    if isinstance(element, Choice):
        others = [
            i for i, option in enumerate(element.options) if not isinstance(option, Kept) or option.value is not None
        ]
        if len(others) != 1:
            return None
        strays = ops.reduce_sum(ops.cast(ops.not_equal(item.columns[1], ops.dim_value(others[0])), INT64))
        ops.check(strays < 1, Deopt, "")
        return _stacked(DynamicList(element.options[others[0]], [item.columns[0], *item.columns[2:]]))
    if isinstance(element, Kept) and isinstance(element.value, Tensor):
        one = value_of(element.value)
        return ops.broadcast_to(ops.unsqueeze(one, 0), (item.length, *one.shape))
    return _tensors_of(element, item.columns) if isinstance(element, Leaf) and element.holder is Tensor else None


def _tensors_of(element: Leaf, columns: Sequence[Value]) -> Value:
    """The stacked items, which need a gradient only if one of them does on the path taken."""
    items, *rest = layout.taken(element, columns[1:])
    trace, stale = current(), [origin for origin in element.origins if type(origin) is Write]
    if not element.is_certain:
        trace.paths.merged(items, False, ops.reduce_sum(ops.cast(rest[-1], INT64)) > 0 if element.has_flag else None)
    if not stale:
        return items
    return trace.leaves.as_seen(items, rest[0] if element.has_code else None, min(stale, key=lambda x: x.is_in_loop))


def as_tensor(items: Sequence[Any], exact: bool = False) -> Tensor:
    """A list of numbers or tensors with dynamic lists in it. Unless `exact`, floats take the default dtype."""
    dynamic = layout.require_stacked(layout.as_dynamic_list(items_of(items)))
    element = dynamic.element
    if not isinstance(element, Leaf):
        dynamic.explain()
    if element.type.rank or not exact:  # an empty list has no items to take a dtype and a shape from
        ops.check(ops.dim_value(dynamic.length) > 0, Deopt, f"an empty list is made into a tensor\n{user_line()}")
    column = layout.taken(element, dynamic.columns[1:])[0]
    if element.holder is Host:
        dynamic.explain()
    if element.holder is Scalar and column.dtype.kind == "f" and not exact:
        column = ops.cast(column, to_value(0.0).dtype)
    return wrap(ops.identity(column))


def _in_one_piece(item: Any, axis: int) -> Any:
    """A dynamic list that is already concatenated along `axis` as one tensor; anything else as it is."""
    along = ragged_axis(item.element) if type(item) is DynamicList else None
    if along is None or axis not in (along, along - item.columns[1].rank):
        return item
    current().aliases.reading(item)
    return wrap(ops.identity(_tensors_of(item.element, item.columns)))


def joined(function: Callable[..., Any], items: Sequence[Any], axis: Any = 0, name: Any = None, dim: Any = None) -> Any:
    """`stack` or `concat` of a list with dynamic lists in it."""
    axis = axis if dim is None else dim
    if not dims.at_most(1, count := length(items_of(items))):
        ops.check(ops.dim_value(count) > 0, ValueError, f"{function.__name__} needs at least one tensor")
    if function.__name__ == "concat":
        items = [_in_one_piece(item, axis) for item in items_of(items)]
    blocks = list(map(_stacked, items_of(items)))
    stacks = [block for block in blocks if block is not None]
    if len(stacks) != len(blocks) or len({(block.dtype, block.rank) for block in stacks}) > 1:
        require_fixed(list(items))
    rank = stacks[0].rank - (function.__name__ == "concat")
    axis = range(rank)[axis] if -rank <= axis < rank else rank
    if axis == rank:
        raise ValueError(f"{function.__name__}: the axis is out of range for tensors of rank {stacks[0].rank - 1}")
    if function.__name__ == "concat":
        parts = [layout.concatenated(block, axis) for block in stacks]
    else:
        parts = [ops.move_axis(block, 0, axis) for block in stacks]
    return wrap(ops.identity(ops.concat(parts, axis)))  # one part would be the list's own value, even under `no_grad`
