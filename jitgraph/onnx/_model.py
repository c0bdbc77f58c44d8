"""A whole program as an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import ModelProto, NodeProto, ValueInfoProto, helper

import jitgraph.onnx._windows  # noqa: F401  (importing it registers every rule)
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.text.printer import Printer
from jitgraph.ir.types import Array
from jitgraph.jit._saving import structure
from jitgraph.jit._saving.file import Saved
from jitgraph.onnx._convert import convert
from jitgraph.onnx._expand import Expand
from jitgraph.onnx._graph import Graph, declare
from jitgraph.passes import pipeline

LOWEST_OPSET = 18


def from_snapshot(saved: Saved, opset: int) -> ModelProto:
    """Inputs are named after the arguments, weights by their paths, and outputs by their keys or positions."""
    taken: set[str] = set()

    def unique(name: str) -> str:
        name = name.lstrip("/")  # a slash marks the names of temporaries
        while name in taken or not name:
            name += "_"
        taken.add(name)
        return name

    inputs = [unique(path) for name, encoded in saved.arguments.items() for path, _ in structure.paths(encoded, name)]
    weights = {unique(saved.weights[index].names[0]): saved.weights[index].array for index in saved.reads}
    outputs = [unique(path) for path, _ in structure.paths(saved.outputs, "" if "dict" in saved.outputs else "output")]
    if not outputs:
        raise ValueError(f"{saved.name} returns no tensor, so there is nothing to export")
    # The later passes suit our own kernels; the runtime has its own.
    program = next(result for name, result in pipeline.stages(saved.program) if name == "complex")
    return to_model(program, [*inputs, *weights], weights, outputs, opset)


def to_model(
    program: Region, inputs: Sequence[str], weights: Mapping[str, Array], outputs: Sequence[str], opset: int
) -> ModelProto:
    """`program`, of primitives, as a model. `inputs` names each parameter; those in `weights` are built in."""
    program = Expand().rebuild(program)
    graph = Graph()
    for name, array in weights.items():
        graph.constant(array, name)
    for name, result in zip(outputs, convert(graph, program, inputs), strict=True):
        graph.emit("Identity", [result], [name])

    printer = Printer(Region(program.params, [], []))  # for the names that `dump` gives to sizes

    def declared(name: str, value: Value) -> ValueInfoProto:
        shape = [size if isinstance(size, int) else printer.size(size) for size in value.shape]
        return declare(name, value.dtype, shape)

    used = _read_names(graph.nodes)
    proto = helper.make_graph(
        graph.nodes,
        "jitgraph",
        [declared(name, param) for name, param in zip(inputs, program.params) if name not in weights],
        [declared(name, result) for name, result in zip(outputs, program.results)],
        [item for item in graph.initializers if item.name in used],
    )
    opsets = [helper.make_opsetid("", opset)]
    version = helper.find_min_ir_version_for(opsets)
    return helper.make_model(proto, opset_imports=opsets, ir_version=version, producer_name="jitgraph")


def _read_names(nodes: Sequence[NodeProto]) -> set[str]:
    names = {name for node in nodes for name in node.input}
    return names.union(*(_read_names(item.g.node) for node in nodes for item in node.attribute if item.HasField("g")))
