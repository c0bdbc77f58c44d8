"""Blocks of a Jacobian: a reverse sweep for each row, or a forward one for each column, whichever are fewer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from jitgraph._core.gradients import forward_derivatives
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.autograd._products import pull
from jitgraph.autograd._vmap import vmap
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.forward import needs_reverse_rules
from jitgraph.ir.autodiff.tape import TapeOp, earliest, search
from jitgraph.ir.axes import Place, RowPlace, Rows, own_axis
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.dims import Dim, Shape
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import INT64

_MOST_UNROLLED = 4
_MOST_BATCHED = 1 << 22  # elements of one value, for all the sweeps that eager mode runs together


class Blocks:
    """Of the derivatives of `ys` by `xs`, each flattened after the `batch` axis, if there is one, and joined."""

    def __init__(self, ys: Sequence[Tensor], xs: Sequence[Tensor], batch: Shape) -> None:
        self._ys, self._xs, self._batch = ys, xs, batch
        self.rows, self.columns = (sum(self._width(value_of(t)) for t in group) for group in (ys, xs))
        self._known: dict[tuple[int, bool], Value] = {}

    def _width(self, value: Value) -> Dim:
        return dims.product(value.shape[len(self._batch) :])

    def take(self, rows: range, columns: range | None) -> Value:
        """[*batch, rows, columns]; None stands for all columns."""
        axis, ys, xs = len(self._batch), list(map(value_of, self._ys)), list(map(value_of, self._xs))
        if columns is None and isinstance(self.columns, int):
            columns = range(self.columns)
        if not rows or (columns is not None and not columns):
            return ops.full(
                (*self._batch, len(rows), self.columns if columns is None else len(columns)), 0, xs[0].dtype
            )
        if len(rows) == 1:
            return ops.unsqueeze(_picked(self.row(rows[0]), axis, columns), axis)
        path = search([y for y in ys if y.requires_grad], earliest(xs))
        if columns is not None and len(columns) < len(rows) and self._can_go_forward(path, ys, xs):
            return _picked(_each(self._column, columns, path, axis + 1), axis, rows)
        return _picked(_each(self.row, rows, path, axis), axis + 1, columns)

    def _can_go_forward(self, path: dict[Node, list[Value]], ys: Sequence[Value], xs: Sequence[Value]) -> bool:
        between = [value for values in path.values() for value in values]
        if needs_reverse_rules(path) or any(value.dtype != xs[0].dtype for value in (*xs, *ys)):
            return False
        if any(value.dtype.kind != "f" for value in (*between, *xs)) or not all(x.requires_grad for x in xs):
            return False
        # The forward sweep stops at each input, and knows a leaf only by its present value.
        if len(xs) > 1 and any(x.node and not x.is_leaf for x in xs) and not _are_apart(xs):
            return False
        owners = {x.grad_info.owner for x in xs if x.is_leaf}
        if any(v.is_leaf and v.grad_info.owner in owners and v not in xs for node in path for v in node.inputs):
            return False
        if not self._batch:
            return True
        follow = Rows(self._batch[0])
        places: dict[Value, RowPlace] = dict.fromkeys(xs, Place(0))
        for node in sorted(path, key=lambda node: node.order):
            found = follow.through(node, [places.get(x) for x in node.inputs], path[node])
            places.update((out, place) for out, place in zip(path[node], found) if out not in xs)
        return all(places.get(y) is None or own_axis(places[y], y, self._batch[0]) == 0 for y in ys)

    def _units(self, tensors: Sequence[Tensor], index: Value | int) -> list[Tensor]:
        """Zeros like `tensors`, but for a one at `index` in each sample."""
        units = []
        start: Dim = 0
        for x in map(value_of, tensors):
            at = ops.dim_value(index - start) if isinstance(index, int) else index - ops.dim_value(start)
            chosen = ops.cast(ops.equal(ops.Iota(self._width(x))(), at), x.dtype)
            units.append(wrap(ops.broadcast_to(ops.reshape(chosen, x.shape[len(self._batch) :]), x.shape)))
            start += self._width(x)
        return units

    def _joined(self, parts: Sequence[Value]) -> Value:
        return ops.concat([ops.reshape(x, (*self._batch, self._width(x))) for x in parts], len(self._batch))

    def row(self, index: Value | int) -> Value:
        if not isinstance(index, int):
            return self._joined(list(map(value_of, pull(self._ys, self._xs, self._units(self._ys, index)))))
        if (key := (index, context.grad_enabled)) in self._known:
            return self._known[key]
        y, axis = value_of(self._ys[0]), len(self._batch)
        if len(self._ys) == 1 and y.rank == axis + 1 and context.builder is not None:
            with grad_mode(True):  # as a slice, so that the compiler sees which part of a gradient is read
                parts = pull([wrap(ops.identity(ops.slice_axis(y, axis, index, 1)))], self._xs, None)
        else:
            parts = pull(self._ys, self._xs, self._units(self._ys, index))
        row = self._joined(list(map(value_of, parts)))
        if context.builder is None:  # a traced row may belong to a branch; repeats are merged by the compiler
            self._known[key] = row
        return row

    def _column(self, index: Value | int) -> Value:
        ys, xs = list(map(value_of, self._ys)), list(map(value_of, self._xs))
        return self._joined(forward_derivatives(ys, xs, self._units(self._xs, index))[1])


def _are_apart(xs: Sequence[Value]) -> bool:
    return not any(x in node.inputs for node in search(xs, earliest(xs)) for x in xs)


def _picked(x: Value, axis: int, positions: range | None) -> Value:
    return x if positions is None else ops.slice_axis(x, axis, positions.start, len(positions), positions.step)


def _each(sweep: Callable[[Value | int], Value], indices: range, path: dict[Node, list[Value]], axis: int) -> Value:
    """The results of the sweeps, stacked along `axis`."""
    is_plain = not needs_reverse_rules(path) and not any(isinstance(node.op, TapeOp) for node in path)
    if len(indices) <= _MOST_UNROLLED or not is_plain:
        return ops.stack([sweep(index) for index in indices], axis)
    if context.builder is not None:  # the compiler batches its trips
        _, stacked = loop(lambda trip, *_: [sweep(trip * indices.step + indices.start)], [], length=len(indices))
        return ops.move_axis(stacked, 0, axis)
    largest = max((x.array.size for node in path for x in (*node.inputs, *path[node])), default=1)
    count, batched = max(1, _MOST_BATCHED // max(largest, 1)), vmap(lambda index: wrap(sweep(value_of(index))), 0, axis)
    chunks = (wrap(Value(np.array(indices[at : at + count], INT64))) for at in range(0, len(indices), count))
    return ops.concat([value_of(batched(chunk)) for chunk in chunks], axis)
