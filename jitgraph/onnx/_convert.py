"""Turns a region into ONNX nodes. The rules for ops without regions are in the modules beside this one."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Sequence

from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Node, Region
from jitgraph.ir.locations import short_location
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import inner_symbols
from jitgraph.ir.types import BOOL, INT64, TensorType
from jitgraph.onnx._graph import Graph, declare_type

# rule(graph, node, *operands) gives the name of the result, or of each.
Rule = Callable[..., str | Sequence[str]]
RULES: dict[str, Rule] = {}


def _unsupported(node: Node) -> NotImplementedError:
    """The error for an op that cannot be exported, with the user's line."""
    reason = "it draws random numbers" if node.op is ops.mix64 else "ONNX has no such op"
    message = f"`{node.op.name}` cannot be exported: {reason}."
    if node.location and node.location.file:
        message += f"\n  {node.location}:  {linecache.getline(node.location.file, node.location.line).strip()}"
    return NotImplementedError(message.rstrip(": "))


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def convert(graph: Graph, region: Region, args: Sequence[str]) -> list[str]:
    """Add the nodes of `region` to `graph`, and give the names of its results."""
    names = dict(zip(region.params, args, strict=True))
    graph.bind(region.params, args)
    for node in region.nodes:
        if node.op.name not in RULES:
            raise _unsupported(node)
        graph.where = short_location(node.location)
        results = RULES[node.op.name](graph, node, *[names[value] for value in node.inputs])
        results = [results] if isinstance(results, str) else results
        graph.bind(node.outputs, results)
        names.update(zip(node.outputs, results))
    return [names[value] for value in region.results]


@rule("cond")
def _cond(graph: Graph, node: Node, test: str, *args: str) -> Sequence[str]:
    assert isinstance(node.op, Cond)
    branches = {}
    for label, region in ("then_branch", node.op.then), ("else_branch", node.op.otherwise):
        inner = Graph(graph)
        # ONNX needs a result even from a branch that only checks.
        results = convert(inner, region, args) or [test]
        branches[label] = inner.close(label, [], results, [x.type for x in node.outputs or node.inputs[:1]])
    return graph.many("If", len(node.outputs) or 1, test, **branches)[: len(node.outputs)]


@rule("loop")
def _loop(graph: Graph, node: Node, *operands: str) -> Sequence[str]:
    """The ONNX loop carries the op's carries, the count of trips, and each output that changes shape."""
    op, body = node.op, Graph(graph)
    assert isinstance(op, Loop)
    carries, scanned, captures = op.split(operands)
    outputs, stacked = op.body.results[op.carries :], node.outputs[1 + op.carries :]
    changing = op.varying(node.inputs) | inner_symbols(op.body)
    ragged = [index for index, value in enumerate(outputs) if dims.symbols(value.shape) & changing]
    even = [index for index in range(len(outputs)) if index not in ragged]

    flag, count = TensorType(BOOL, ()), TensorType(INT64, ())
    piles = [stacked[index].type.with_shape(dims.fresh() for _ in stacked[index].shape) for index in ragged]
    carried = [*(param.type for param in op.body.params[1 : 1 + op.carries]), count, *piles]
    trip, going, *params = names = [body.fresh("carry") for _ in range(2 + len(carried))]
    index = body("Sub", body.size(op.length - 1), trip) if op.reverse and op.length is not None else trip
    rows = [body("Gather", x, index) for x in scanned]
    results = convert(body, op.body, [index, *params[: op.carries], *rows, *captures])
    following, row_results = results[: op.carries], results[op.carries :]
    following.append(body("Add", trip, body.scalar(1)))
    for pile, which, type in zip(params[op.carries + 1 :], ragged, piles):
        following.append(_append_padded(body, pile, row_results[which], type))
    proto = body.close(
        "body",
        [declare_type(name, type) for name, type in zip(names, [count, flag, *carried])],
        [following[0] if op.length is None else going, *following, *(row_results[which] for which in even)],
        [flag, *carried, *(outputs[which].type for which in even)],
    )

    limits = ["", carries[0]] if op.length is None else [graph.size(op.length), graph.scalar(True, BOOL)]
    empty = [
        graph.zeros(
            outputs[i].dtype, [0, *(0 if dims.symbols([size]) & changing else size for size in outputs[i].shape)]
        )
        for i in ragged
    ]
    finals = graph.many("Loop", len(carried) + len(even), *limits, *carries, graph.scalar(0), *empty, body=proto)
    extent = extent_of(graph, finals[op.carries])
    graph.bind(node.outputs[:1], [extent])
    columns = dict(zip([*ragged, *even], finals[op.carries + 1 :]))
    for which in even:
        if not outputs[which].type.is_static:  # after no trips, a runtime cannot know the other sizes
            columns[which] = graph.reshape(columns[which], stacked[which].shape)
    ordered = [graph.flip(columns[which], [0] * op.reverse) for which in range(len(outputs))]
    return [extent, *finals[: op.carries], *ordered]


def _append_padded(graph: Graph, pile: str, row: str, type: TensorType) -> str:
    """`pile` with one more row, both padded with zeros to the larger of their sizes."""
    parts = [pile, graph("Unsqueeze", row, graph.sizes([0]))]
    shapes = [graph("Shape", part, start=1) for part in parts]
    largest, untouched = graph("Max", *shapes), graph.sizes([0] * (type.rank + 1))
    pads = [graph("Concat", untouched, graph("Sub", largest, shape), axis=0) for shape in shapes]
    return graph("Concat", *(graph("Pad", part, pad) for part, pad in zip(parts, pads)), axis=0)


def extent_of(graph: Graph, size: str) -> str:
    """The `bool[size, 0]` value that binds a symbol to the int64 scalar `size`."""
    shape = graph("Concat", graph("Unsqueeze", size, graph.sizes([0])), graph.sizes([0]), axis=0)
    return graph("Expand", graph.scalar(False, BOOL), shape)
