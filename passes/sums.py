"""Takes sums early, where that is much less work. It reassociates, as a matrix product does.

A loop that adds up a linear function of what each trip computes applies that function once, to the sum: so a Laplacian
needs one second-order sweep for all its coordinates. And a sum over an outer product never forms that product: so
the norms and the weighted sum of per-sample gradients cost as much as one gradient of the whole batch.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.loop import Loop, loop
from jitgraph.ir.ops.regions import inner_symbols, used_symbols
from jitgraph.ir.types import FLOAT32, FLOAT64
from jitgraph.passes.hoist import needs_sizes_checked
from jitgraph.passes.simplify import Simplify

_LEAST_GAIN = 4
_FEWEST_ELEMENTS = 4096  # of an outer product that is worth avoiding
_SMALLEST_SIDE = 8  # of a matrix product; a thinner one is quicker as a fused kernel
_MOST_FACTORS = 16


def _size(value: Value) -> int:
    return dims.estimate(value.type.size)


class _Tail:
    """The end of a loop's body that is linear in what differs between trips, and that only sums read."""

    def __init__(self, op: Loop, node: Node) -> None:
        body, local = op.body, op.varying(node.inputs) | inner_symbols(op.body)
        self.fixed, self.fixed_nodes = set(op.split(body.params[1:])[2]), []
        users: dict[Value, list[Node | None]] = {x: [*nodes] for x, nodes in body.users().items()}
        for result in body.results:
            users.setdefault(result, []).append(None)
        for inner in body.nodes:
            is_pure = not (
                inner.must_run or inner.op.regions or inner.op.symbols() or isinstance(inner.op, ops.BindDim)
            )
            is_pure = is_pure and not needs_sizes_checked(inner)
            if is_pure and self.fixed.issuperset(inner.inputs) and not used_symbols(inner) & local:
                self.fixed_nodes.append(inner)
                self.fixed.update(inner.outputs)
        self.sums: dict[int, tuple[Node, Value]] = {}  # by carry: the addition, and its term
        for carry, (param, result) in enumerate(zip(body.params[1 : 1 + op.carries], body.results)):
            if (add := result.node) and add.op is ops.add and users.get(param) == [add] and users[result] == [None]:
                if param.dtype in (FLOAT32, FLOAT64) and not dims.symbols(param.shape) & local:
                    self.sums[carry] = add, add.inputs[add.inputs[0] is param]
        linear: set[Node | None] = {add for add, _ in self.sums.values()}
        for inner in reversed(body.nodes):
            moving = [x not in self.fixed for x in inner.inputs]
            if len(inner.outputs) == 1 and any(moving) and linear.issuperset(users.get(inner.outputs[0], [None])):
                if inner.op.is_linear_in(inner.inputs, moving) and not used_symbols(inner) & local:
                    linear.add(inner)
        # Only what follows a product is worth the accumulators that its other operands then need.
        self.nodes, self._made = [], set[Value]()
        for inner in body.nodes:
            if inner in linear and all(inner is not add for add, _ in self.sums.values()):
                if self._saves(inner) or not self._made.isdisjoint(inner.inputs):
                    self.nodes.append(inner)
                    self._made.update(inner.outputs)
        self.sums = {carry: pair for carry, pair in self.sums.items() if pair[1] in self._made}
        read = (x for inner in self.nodes for x in inner.inputs)
        self.terms = list(dict.fromkeys(x for x in read if x not in self._made and x not in self.fixed))

    def _saves(self, node: Node) -> bool:
        accumulated = sum(ops.add.cost([x.type], [x.type]) for x in node.inputs if x not in self.fixed)
        return node.op.is_expensive and node.cost >= 2 * accumulated

    @property
    def pays(self) -> bool:
        return sum(node.cost for node in self.nodes) > 2 * sum(ops.add.cost([x.type], [x.type]) for x in self.terms)


def _tail(node: Node) -> _Tail | None:
    if not isinstance(op := node.op, Loop) or op.length is None or not dims.at_most(2, op.length):
        return None
    return tail if (tail := _Tail(op, node)).pays else None


class _SumFirst(Simplify):
    def __init__(self, tails: dict[Node, _Tail]) -> None:
        super().__init__()
        self._tails = tails

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if (tail := self._tails.get(node)) is None or not isinstance(op := node.op, Loop) or op.length is None:
            return super().visit(node, inputs)
        (carries, scanned, captures), body, length = op.split(inputs), op.body, self.size(op.length)
        gone = {*tail.nodes, *(add for add, _ in tail.sums.values())}
        following = [body.params[1 + at] if at in tail.sums else x for at, x in enumerate(body.results)]
        costly = [out for inner in tail.fixed_nodes if inner.op.is_expensive for out in inner.outputs]
        captured = list(op.split(body.params[1:])[2])
        once = self.run(Region(captured, tail.fixed_nodes, costly), captures)
        nodes = [inner for inner in body.nodes if inner not in gone and set(costly).isdisjoint(inner.outputs)]
        rest = Region([*body.params, *costly], nodes, [*tail.terms, *following])
        count = len(tail.terms)

        def trip(index: Value, state: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            results = self.run(rest, [index, *state[count:], *rows, *captures, *once])
            return [*map(ops.add, state[:count], results[:count]), *results[count:]]

        zeros = [ops.full(map(self.size, x.shape), 0, x.dtype) for x in tail.terms]
        extent, *results = loop(trip, [*zeros, *carries], scanned, length, op.reverse, op.role)
        totals = [term for _, term in tail.sums.values()]
        after = Region([*captured, *tail.terms], [*tail.fixed_nodes, *tail.nodes], totals)
        finals = results[count:]
        for carry, total in zip(tail.sums, self.run(after, [*captures, *results[:count]])):
            finals[carry] = carries[carry] + total
        return [extent, *finals]


def sum_trips_first(program: Region) -> Region:
    tails = {node: tail for node in program.walk() if (tail := _tail(node)) is not None}
    return _SumFirst(tails).simplified(program) if tails else program


def _long_axes(x: Value, rank: int) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(x.shape, rank - x.rank) if size != 1)


def _factors(x: Value) -> list[Value]:
    """`x` as a product of values that are smaller than it, as far as it is one."""
    done: list[Value] = []
    pending = [x]
    while pending and len(done) + len(pending) <= _MOST_FACTORS:
        part = pending.pop()
        if part.node is not None and part.node.op is ops.mul and part.shape == x.shape:
            pending += part.node.inputs
        else:
            done.append(part)
    return [*done, *pending]


def _unflattened(x: Value, axes: Sequence[int]) -> tuple[list[Value], dims.Shape, Sequence[int]]:
    """The factors of `x`, its shape and the summed axes; as they were before a reshape of just those axes."""
    factors = _factors(x)
    sources = [
        f.node.inputs[0] for f in factors if f.node and isinstance(f.node.op, ops.Reshape) and f.shape == x.shape
    ]
    if len(sources) == len(factors) and len({source.shape for source in sources}) == 1:
        shape, kept = sources[0].shape, axes[0]
        if list(axes) == list(range(kept, x.rank)) and shape[:kept] == x.shape[:kept]:
            return [f for source in sources for f in _factors(source)], shape, range(kept, len(shape))
    return factors, x.shape, axes


def _sides(factors: Sequence[Value], shape: dims.Shape) -> dict[frozenset[int], list[Value]] | None:
    """The factors in two groups, by their long axes, if the product is much larger than either."""
    sides: dict[frozenset[int], list[Value]] = {}
    for factor in sorted(factors, key=lambda factor: -len(_long_axes(factor, len(shape)))):
        axes = _long_axes(factor, len(shape))
        homes = [side for side in sides if axes <= side] or [axes]
        sides.setdefault(min(homes, key=lambda side: dims.estimate(dims.product(shape[k] for k in side))), []).append(
            factor
        )
    size = dims.estimate(dims.product(shape))
    is_outer = size >= max(_FEWEST_ELEMENTS, _LEAST_GAIN * max(map(_size, factors)))
    return sides if len(sides) == 2 and is_outer else None


def _contracted(op: ops.Reduce, x: Value) -> Value | None:
    factors, shape, summed = _unflattened(x, op.axes)
    if (sides := _sides(factors, shape)) is None:
        return None
    (left, right), parts = sides, []
    inner, batch = sorted((left & right).intersection(summed)), sorted((left & right).difference(summed))
    rows, columns = (sorted(own.difference(summed)) for own in (left - right, right - left))
    sizes = [dims.estimate(dims.product(shape[axis] for axis in axes)) for axes in (rows, inner, columns)]
    if not (left ^ right).intersection(summed) and min(sizes) < _SMALLEST_SIDE:
        return None
    # Squares of the factors may leave the range of float32 where those of their products do not.
    dtype = FLOAT64 if (left ^ right).intersection(summed) else x.dtype
    for own, group in zip((left - right, right - left), sides.values()):
        product = functools.reduce(ops.mul, [ops.cast(factor, dtype) for factor in group])
        product = ops.reshape(product, (*[1] * (len(shape) - product.rank), *product.shape))
        parts.append(ops.reduce_sum(product, own.intersection(summed), True))
    if inner and rows and columns:
        a, b = _as_matrices(parts[0], batch, rows, inner), _as_matrices(parts[1], batch, inner, columns)
        order = [*batch, *rows, *columns]
        total = ops.reshape(ops.MatMul()(a, b), (shape[axis] for axis in order))
        total = ops.permute(total, map(order.index, sorted(order)))
    else:
        total = ops.reduce_sum(parts[0] * parts[1], inner, True)
    count = dims.product(shape[axis] for axis in (left ^ right).intersection(summed))
    if not dims.at_most(1, count):  # a sum of nothing is 0, even where the other side is not finite
        total = ops.mask(ops.dim_value(count) > 0, total)
    return ops.reshape(ops.cast(total, x.dtype), op.infer(x.type).shape)


def _as_matrices(x: Value, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Value:
    order = [*batch, *rows, *columns]
    sizes = [dims.product(x.shape[axis] for axis in axes) for axes in (*([batch] if batch else []), rows, columns)]
    return ops.reshape(ops.permute(x, [*order, *(axis for axis in range(x.rank) if axis not in order)]), sizes)


def _merged_products(op: ops.Reduce, x: Value) -> Value | None:
    """A sum of matrix products is one deeper product."""
    match x.node:
        case Node(ops.MatMul(), [a, b]) if x.rank == 3 and op.axes == (0,):
            product = ops.MatMul()(_as_matrices(a, [], [1], [0, 2]), _as_matrices(b, [], [0, 1], [2]))
            return ops.unsqueeze(product, 0)
    return None


class _Contract(Simplify):
    def __init__(self, nodes: set[Node]) -> None:
        super().__init__()
        self._nodes = nodes

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if node in self._nodes and isinstance(op := node.op, ops.Reduce):
            if (result := _merged_products(op, inputs[0]) or _contracted(op, inputs[0])) is not None:
                return [result]
        return super().visit(node, inputs)


def contract(program: Region) -> Region:
    uses, nodes = Counter([*program.results, *(x for node in program.walk() for x in node.inputs)]), set()
    for node in program.walk():
        match node:
            case Node(ops.Reduce("sum", axes), [x]) if x.dtype in (FLOAT32, FLOAT64) and x.node is not None:
                is_product = isinstance(x.node.op, ops.MatMul) and x.rank == 3 and axes == (0,) and uses[x] == 1
                if is_product or _sides(*_unflattened(x, axes)[:2]):
                    nodes.add(node)
    return _Contract(nodes).simplified(program) if nodes else program
