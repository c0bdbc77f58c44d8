"""The ONNX form of each basic primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jitgraph.ir import dims
from jitgraph.ir.graph import Node
from jitgraph.ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, replace_axis
from jitgraph.onnx._convert import extent_of, rule
from jitgraph.onnx._graph import Graph

_SAME_NAME = "add sub neg mul div abs sign floor ceil round sqrt exp log tanh erf sin cos tan asin acos atan sinh cosh"
_DIRECT = {name: name.capitalize() for name in [*_SAME_NAME.split(), "asinh", "acosh", "atanh", "pow", "where"]}
_DIRECT |= {"maximum": "Max", "minimum": "Min", "matmul": "MatMul"}
_COMPARISONS = {"equal": "Equal", "not_equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"}


def wide(dtype: DType) -> DType:
    """The dtype in which to compute on `dtype`: runtimes have few kernels for the narrow ones."""
    return dtype if dtype.itemsize >= 4 else FLOAT32 if dtype.kind == "f" else INT32


def widened_operands(function: Callable[..., str]) -> Callable[..., str]:
    """A rule that is given its operands, but for the condition of `where`, in their `wide` dtypes."""

    def convert(graph: Graph, node: Node, *operands: str) -> str:
        kept = int(node.op.name == "where")
        cast = [graph.cast(x, value.dtype, wide(value.dtype)) for x, value in zip(operands[kept:], node.inputs[kept:])]
        return function(graph, node, *operands[:kept], *cast)

    return convert


def widened(function: Callable[..., str]) -> Callable[..., str]:
    """Likewise, for a rule whose result is wide too."""

    def convert(graph: Graph, node: Node, *operands: str) -> str:
        dtype = node.outputs[0].dtype
        return graph.cast(widened_operands(function)(graph, node, *operands), wide(dtype), dtype)

    return convert


def op_of(node: Node) -> Any:
    """The op, whose class the rule's name settles."""
    return node.op


@rule(*_DIRECT)
@widened
def _direct(graph: Graph, node: Node, *operands: str) -> str:
    return graph(_DIRECT[node.op.name], *operands)


@rule("identity", "stop_gradient", "opaque", "residual")
def _identity(graph: Graph, node: Node, x: str) -> str:
    return x


@rule(*_COMPARISONS)
@widened_operands
def _compare(graph: Graph, node: Node, x: str, y: str) -> str:
    holds = graph(_COMPARISONS[node.op.name], x, y)
    return graph("Not", holds) if node.op.name == "not_equal" else holds


@rule("and", "or", "xor", "not")
def _bitwise(graph: Graph, node: Node, *operands: str) -> str:
    return graph("Bitwise" * (node.outputs[0].dtype != BOOL) + node.op.name.capitalize(), *operands)


@rule("floor_div", "mod")
@widened
def _division(graph: Graph, node: Node, x: str, y: str) -> str:
    dtype, wants_remainder = wide(node.outputs[0].dtype), node.op.name == "mod"
    if dtype.kind != "f":
        return graph.divide(x, y, dtype)[wants_remainder]
    zero, truncated = graph.scalar(0, dtype), graph("Mod", x, y, fmod=1)
    wraps = graph("Less", graph("Mul", graph("Sign", truncated), y), zero)
    if wants_remainder:
        return graph("Where", wraps, graph("Add", truncated, y), truncated)
    quotient = graph("Sub", graph("Div", graph("Sub", x, truncated), y), graph.cast(wraps, BOOL, dtype))
    return graph("Where", graph("Equal", y, zero), graph("Div", x, y), graph("Round", quotient))


@rule("cast")
def _cast(graph: Graph, node: Node, x: str) -> str:
    return graph.cast(x, node.inputs[0].dtype, node.outputs[0].dtype)


@rule("constant")
def _constant(graph: Graph, node: Node) -> str:
    return graph.constant(op_of(node).value)


@rule("iota")
def _iota(graph: Graph, node: Node) -> str:
    steps = graph("Range", graph.scalar(0), graph.size(op_of(node).size), graph.scalar(1))
    return graph.cast(steps, INT64, node.outputs[0].dtype)


@rule("dim")
def _dim(graph: Graph, node: Node) -> str:
    return graph.size(op_of(node).size)


@rule("bind_dim")
def _bind_dim(graph: Graph, node: Node, size: str) -> str:
    return extent_of(graph, graph("Max", size, graph.scalar(0)))


@rule("check")
def _check(graph: Graph, node: Node, holds: str, *numbers: str) -> Sequence[str]:
    """ONNX cannot raise, but a read out of range fails, and the runtime then reports the node's name."""
    op, index = op_of(node), graph.cast(graph("Not", holds), BOOL, INT64)
    label = f"{op.error.__name__} at {graph.where}: {op.message} ".encode(errors="replace").decode()
    graph.emit("Gather", [graph.sizes([0]), index], [graph.fresh("checked")], label)
    return ()


@rule("reshape")
def _reshape(graph: Graph, node: Node, x: str) -> str:
    return graph.reshape(x, node.outputs[0].shape)


@rule("permute")
def _permute(graph: Graph, node: Node, x: str) -> str:
    return graph("Transpose", x, perm=op_of(node).perm) if op_of(node).perm else x


@rule("broadcast")
def _broadcast(graph: Graph, node: Node, x: str) -> str:
    return graph("Expand", x, graph.sizes(node.outputs[0].shape))


@rule("concat")
def _concat(graph: Graph, node: Node, *parts: str) -> str:
    return graph("Concat", *parts, axis=op_of(node).axis)


@rule("slice")
def _slice(graph: Graph, node: Node, x: str) -> str:
    """A negative step is a forward slice and a flip, since ONNX reads an end of -1 as the last position."""
    op = op_of(node)
    if not op.steps:
        return x
    lows = [start + (size - 1) * min(step, 0) for start, size, step in zip(op.starts, op.sizes, op.steps)]
    ends = [low + size * abs(step) for low, size, step in zip(lows, op.sizes, op.steps)]
    window = graph("Slice", x, *map(graph.sizes, (lows, ends, range(len(lows)), map(abs, op.steps))))
    return graph.flip(window, [axis for axis, step in enumerate(op.steps) if step < 0])


@rule("embed")
@widened
def _embed(graph: Graph, node: Node, x: str) -> str:
    op = op_of(node)
    starts = [dims.minimum(dims.maximum(start, 0), whole) for start, whole in zip(op.starts, op.shape)]  # if empty
    after = [whole - start - size for whole, start, size in zip(op.shape, starts, op.sizes)]
    return graph("Pad", x, graph.sizes([*starts, *after]))


def _clamped(graph: Graph, node: Node, index: str) -> str:
    return graph("Clip", index, graph.scalar(0), graph.size(node.inputs[0].shape[op_of(node).axis] - 1))


@rule("gather")
def _gather(graph: Graph, node: Node, x: str, index: str) -> str:
    if node.inputs[0].shape[op_of(node).axis] == 0:
        return graph.zeros(*node.outputs[0].type)
    return graph("Gather", x, _clamped(graph, node, index), axis=op_of(node).axis)


@rule("scatter")
@widened
def _scatter(graph: Graph, node: Node, x: str, index: str, updates: str) -> str:
    op, whole, count = op_of(node), node.inputs[0].shape, node.inputs[1].type.size
    shape = replace_axis(whole, op.axis, count)
    column = graph.reshape(index, replace_axis((1,) * len(whole), op.axis, count))
    # Not ScatterND, whose threads race in onnxruntime where indices repeat.
    positions = graph("Expand", _clamped(graph, node, column), graph.sizes(shape))
    reduction = "add" if op.add else "none"
    return graph("ScatterElements", x, positions, graph.reshape(updates, shape), axis=op.axis, reduction=reduction)


@rule("nonzero")
def _nonzero(graph: Graph, node: Node, x: str) -> str:
    return graph("Squeeze", graph("NonZero", x), graph.sizes([0]))


@rule("reduce")
@widened
def _reduce(graph: Graph, node: Node, x: str) -> str:
    op, (source,) = op_of(node), node.inputs
    if op.kind in ("max", "min"):
        for axis in op.axes:
            if not dims.at_most(1, source.shape[axis]):  # runtimes disagree on the extreme of nothing
                pads = [0] * source.rank + [int(other == axis) for other in range(source.rank)]
                x = graph("Pad", x, graph.sizes(pads), graph.scalar(op.neutral(source.dtype), wide(source.dtype)))
    return graph(f"Reduce{op.kind.capitalize()}", x, graph.sizes(op.axes)) if op.axes else x


@rule("cumsum")
def _cumsum(graph: Graph, node: Node, x: str) -> str:
    op, dtype = op_of(node), node.outputs[0].dtype
    total = FLOAT64 if dtype.kind == "f" else INT64
    sums = graph("CumSum", graph.cast(x, dtype, total), graph.scalar(op.axis), reverse=int(op.reverse))
    return graph.cast(sums, total, dtype)


@rule("argsort")
@widened_operands
def _argsort(graph: Graph, node: Node, x: str) -> str:
    """TopK is stable, but leaves the place of NaN open, so a second sort moves those to the large end."""
    op, (source,) = op_of(node), node.inputs

    def order(keys: str) -> str:
        count = graph.sizes([source.shape[op.axis]])
        return graph.many("TopK", 2, keys, count, axis=op.axis, largest=int(op.descending))[1]

    if source.dtype.kind != "f":
        return order(x)
    is_nan = graph("IsNaN", x)
    first = order(graph("Where", is_nan, graph.scalar(0, wide(source.dtype)), x))
    second = order(graph("GatherElements", graph.cast(is_nan, BOOL, INT32), first, axis=op.axis))
    return graph("GatherElements", first, second, axis=op.axis)


@rule("searchsorted")
@widened_operands
def _searchsorted(graph: Graph, node: Node, rows: str, values: str) -> str:
    rows, values = graph("Unsqueeze", rows, graph.sizes([1])), graph("Unsqueeze", values, graph.sizes([2]))
    before = graph("LessOrEqual" if op_of(node).right else "Less", rows, values)
    if node.inputs[0].dtype.kind == "f":  # NaN sorts last
        is_last = graph("IsNaN", values)
        before = graph(
            "Or", before, is_last if op_of(node).right else graph("And", is_last, graph("Equal", rows, rows))
        )
    return graph("ReduceSum", graph.cast(before, BOOL, INT64), graph.sizes([2]), keepdims=0)


@rule("unique_rows")
def _unique_rows(graph: Graph, node: Node, x: str) -> Sequence[str]:
    dtype = node.inputs[0].dtype
    return graph.many("Unique", 4, graph.cast(x, dtype, wide(dtype) if dtype.kind == "f" else INT64), axis=0)[1:]


@rule("det")
def _det(graph: Graph, node: Node, x: str) -> str:
    return graph.reshape(graph("Det", x), node.outputs[0].shape)
