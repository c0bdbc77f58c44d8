"""Sums over an outer product without forming it. It reassociates, as a matrix product does.

So the norms and the weighted sum of per-sample gradients cost as much as one gradient of the whole batch.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.types import FLOAT32, FLOAT64, DType
from jitgraph.passes.simplify import Simplify

_LEAST_GAIN = 4
_FEWEST_ELEMENTS = 4096  # of an outer product that is worth avoiding
_SMALLEST_SIDE = 8  # of a matrix product; a thinner one is quicker as a fused kernel
_MOST_FACTORS = 16
_SAFE_EXPONENTS = {FLOAT32: 102, FLOAT64: 960}  # of a product, which leave room for the sum


def _size(value: Value) -> int:
    return dims.estimate(value.type.size)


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


def _is_not_finite(x: Value) -> Value:
    return ops.not_equal(x - x, ops.scalar(0, x.dtype))


def _is_extreme(factors: Sequence[Value]) -> Value:
    """Whether some order of multiplying these factors may overflow or, in float64, underflow."""
    limit = 2.0 ** (_SAFE_EXPONENTS[factors[0].dtype] // len(factors))

    def is_outside(x: Value) -> Value:
        # Tiny float32 gradients are common, and what they can lose beside factors under the limit is tiny too.
        return ~(x < limit) if x.dtype == FLOAT32 else ~(x < limit) | ((x > 0) & (x < 1 / limit))

    return functools.reduce(ops.or_, (ops.reduce_any(is_outside(ops.abs(x))) for x in dict.fromkeys(factors)))


def _formed(x: Value, factors: Container[Value]) -> Value:
    """The product `x` once more, as it was written."""
    if x in factors or x.node is None:
        return ops.opaque(x)
    return x.node.op(*(_formed(part, factors) for part in x.node.inputs))


def _contracted(op: ops.Reduce, x: Value) -> Value | None:
    factors, shape, summed = _unflattened(x, op.axes)
    if (sides := _sides(factors, shape)) is None:
        return None
    left, right = sides
    inner, batch = sorted((left & right).intersection(summed)), sorted((left & right).difference(summed))
    rows, columns = (sorted(own.difference(summed)) for own in (left - right, right - left))
    sizes = [dims.estimate(dims.product(shape[axis] for axis in axes)) for axes in (rows, inner, columns)]
    if not (left ^ right).intersection(summed) and min(sizes) < _SMALLEST_SIDE:
        return None
    # Squares of the factors may leave the range of float32 where those of their products do not.
    dtype = FLOAT64 if (left ^ right).intersection(summed) else x.dtype

    def reduced(kinds: Sequence[str], read: Callable[[Value], Value]) -> Iterator[list[Value]]:
        for own, group in zip((left - right, right - left), sides.values()):
            product = functools.reduce(ops.mul, [ops.cast(read(factor), dtype) for factor in group])
            product = ops.reshape(product, (*[1] * (len(shape) - product.rank), *product.shape))
            axes = tuple(sorted(own.intersection(summed)))
            yield [ops.Reduce(kind, axes)(product) for kind in kinds] if axes else [product]

    def paired(a: Value, b: Value, rounded_to: DType) -> Value:
        if not (inner and rows and columns):
            return ops.reduce_sum(ops.cast(a * b, rounded_to), inner, True)
        a, b = _as_matrices(a, batch, rows, inner), _as_matrices(b, batch, inner, columns)
        order = [*batch, *rows, *columns]
        total = ops.reshape(ops.MatMul()(a, b), (shape[axis] for axis in order))
        return ops.cast(ops.permute(total, map(order.index, sorted(order))), rounded_to)

    def with_extremes(total: Value) -> Value:
        # The sums hide the zeros and signs that an infinity meets. The products of the extremes are terms of the
        # sum as written, and those that are not finite add up to what all such terms do. `opaque` spares
        # storing the products, which the sums read too.
        corners = (paired(a, b, x.dtype) for a, b in itertools.product(*reduced(["min", "max"], ops.opaque)))
        return functools.reduce(ops.add, (ops.mask(_is_not_finite(corner), corner) for corner in corners), total)

    (a,), (b,) = reduced(["sum"], lambda factor: factor)
    total = plain = ops.cast(paired(a, b, dtype), x.dtype)
    if dtype == x.dtype and (len(factors) > 2 or (left ^ right).intersection(summed)):  # in no wider type
        plain = ops.reshape(plain, op.infer(x.type).shape)
        (total,) = cond(_is_extreme(factors), lambda: [op(_formed(x, set(factors)))], lambda: [plain])
        return total
    if (left ^ right).intersection(summed):
        if any(times % 2 for times in Counter(factors).values()):
            total = with_extremes(plain)
        else:  # squares cannot cancel, so a finite total has finite terms
            is_spoilt = ops.reshape(ops.Reduce("max", tuple(range(plain.rank)))(_is_not_finite(plain)), ())
            (total,) = cond(is_spoilt, lambda: [with_extremes(plain)], lambda: [plain])
    count = dims.product(shape[axis] for axis in (left ^ right).intersection(summed))
    if not dims.at_most(1, count):  # a sum of nothing is 0, even where the other side is not finite
        total = ops.mask(ops.dim_value(count) > 0, total)
    return ops.reshape(total, op.infer(x.type).shape)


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
