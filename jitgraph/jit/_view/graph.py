"""A program as a networkx graph, and that graph as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.locations import short_location
from jitgraph.ir.text.printer import Printer

if TYPE_CHECKING:
    import networkx

Graph: TypeAlias = "networkx.MultiDiGraph[int]"
JSON_VERSION = 1


def to_graph(program: Region, name: str, kernels: Mapping[Node, str]) -> Graph:
    """The graph that `Program.to_networkx` describes. `kernels` gives the title of the kernel that a node runs in."""
    import networkx

    graph: Graph = networkx.MultiDiGraph(name=name, clusters=[])
    _Walker(graph, Printer(program, elide=True), kernels).region(program, None)
    return graph


def to_json(graph: Graph) -> dict[str, Any]:
    return {
        "format": "jitgraph graph",
        "version": JSON_VERSION,
        **graph.graph,
        "nodes": [{"id": node, **data} for node, data in graph.nodes(data=True)],
        "edges": [{"source": source, "target": target, **data} for source, target, data in graph.edges(data=True)],
    }


class _Walker:
    def __init__(self, graph: Graph, printer: Printer, kernels: Mapping[Node, str]) -> None:
        self.graph, self.printer, self.kernels = graph, printer, kernels
        self.printed = {line.node for line in printer.lines}
        self.makers: dict[Value, int] = {}

    def region(self, region: Region, cluster: int | None) -> tuple[list[int], int]:
        """Add a region, and give the ids of its parameters and of its `return`."""
        params = [self.add("param", [], [param], cluster) for param in region.params]
        kernels: dict[str, int] = {}
        for node in region.nodes:
            if node not in self.printed:
                continue
            title = self.kernels.get(node)
            if title and title not in kernels:
                kernels[title] = self.cluster("kernel", title, cluster)
            self.node(node, kernels[title] if title else cluster)
        end = self.add("return", region.results, [], cluster)
        self.connect(region.results, [end] * len(region.results))
        return params, end

    def node(self, node: Node, cluster: int | None) -> None:
        ends, own = [], len(node.inputs)
        for label, region in node.op.attributes.items():
            if isinstance(region, Region):
                params, end = self.region(region, self.cluster("region", f"{node.op.name} {label}", cluster))
                # The last operands become the last parameters; a test comes first, and so does a loop's index.
                own = max(len(node.inputs) - len(params), 0)
                self.connect(node.inputs[own:], params[len(params) - len(node.inputs[own:]) :])
                ends.append(end)
        added = self.add(node.op.name, node.inputs, node.outputs, cluster)
        location = short_location(node.location) or None
        self.graph.nodes[added].update(attributes=self.printer.attributes(node.op), location=location)
        if node.location:
            self.graph.nodes[added].update(layer=node.location.layer or None, backward=node.location.is_backward)
        self.connect(node.inputs[:own], [added] * own)
        for end in ends:
            self.graph.add_edge(end, added, value=None, type=None)

    def cluster(self, kind: str, label: str, parent: int | None) -> int:
        clusters = self.graph.graph["clusters"]
        clusters.append({"id": len(clusters), "kind": kind, "label": label, "parent": parent})
        return len(clusters) - 1

    def add(self, op: str, operands: Sequence[Value], results: Sequence[Value], cluster: int | None) -> int:
        added, printer = len(self.graph), self.printer
        named = {printer.names[value]: printer.type(value.type) for value in results}
        texts = printer.operands(operands)
        self.graph.add_node(added, op=op, operands=texts, attributes={}, results=named, location=None, cluster=cluster)
        self.graph.nodes[added].update(layer=None, backward=False)
        self.makers.update(dict.fromkeys(results, added))
        return added

    def connect(self, values: Sequence[Value], targets: Sequence[int]) -> None:
        for value, target in zip(values, targets, strict=True):
            if value in self.makers:
                name, type = self.printer.names[value], self.printer.type(value.type)
                self.graph.add_edge(self.makers[value], target, value=name, type=type)
