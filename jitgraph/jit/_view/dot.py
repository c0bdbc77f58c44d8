"""Graphs in Graphviz's DOT language, and drawn by Graphviz as SVG."""

from __future__ import annotations

import collections
import html
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jitgraph.jit._view.graph import Graph

_PREAMBLE = """\
digraph jitgraph {
  graph [fontname="Helvetica", fontsize=12, labeljust=l, nodesep=0.25, ranksep=0.3, bgcolor=white];
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#8c959f", margin="0.1,0.05"];
  edge [color="#6e7781", arrowsize=0.6];"""
_CLUSTER_STYLES = {
    "program": 'color="#d0d7de"',
    "region": 'style="rounded,dashed,filled", color="#8250df", fillcolor="#fbf8ff"',
    "kernel": 'style="rounded,filled", color="#d4a72c", fillcolor="#fff8c5"',
}
_FILLS = {"param": "#ddf4ff", "return": "#dafbe1", "cond": "#ecd8ff", "loop": "#ecd8ff"}
_MOST_RESULTS = 6
_QUICK_LAYOUT_FROM = 400  # nodes; Graphviz's full search takes minutes on a few thousand


class GraphvizError(RuntimeError):
    """Graphviz is missing, or could not draw a graph."""


def to_dot(graphs: Sequence[Graph]) -> str:
    """One drawing, with a frame for each graph."""
    lines = [_PREAMBLE]
    if sum(map(len, graphs)) >= _QUICK_LAYOUT_FROM:
        lines.append("  graph [nslimit=1, nslimit1=1, mclimit=0.1, splines=line];")
    for number, graph in enumerate(graphs):
        lines += _graph_lines(graph, f"p{number}_")
    return "\n".join([*lines, "}\n"])


def to_svg(dot: str) -> str:
    program = shutil.which("dot")
    if program is None:
        raise GraphvizError(
            "drawing SVG needs Graphviz's `dot`: install it with `apt install graphviz`, `brew install graphviz` or "
            "`conda install graphviz`. The dot, json and html formats work without it."
        )
    done = subprocess.run([program, "-Tsvg"], input=dot.encode(), capture_output=True)
    if done.returncode:
        raise GraphvizError(f"Graphviz could not draw the graph: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()


def _graph_lines(graph: Graph, prefix: str) -> Iterator[str]:
    members, children = collections.defaultdict(list), collections.defaultdict(list)
    for node, data in graph.nodes(data=True):
        members[data["cluster"]].append(f'{prefix}{node} [label=<{_label(data)}>, fillcolor="{_fill(data)}"];')
    for cluster in graph.graph["clusters"]:
        children[cluster["parent"]].append(cluster)

    def cluster_lines(cluster: Mapping[str, Any], indent: str) -> Iterator[str]:
        yield f"{indent}subgraph cluster_{prefix}{'all' if cluster['id'] is None else cluster['id']} {{"
        yield f"{indent}  graph [label=<{_text(cluster['label'])}>, {_CLUSTER_STYLES[cluster['kind']]}];"
        yield from (f"{indent}  {member}" for member in members[cluster["id"]])
        for child in children[cluster["id"]]:
            yield from cluster_lines(child, indent + "  ")
        yield f"{indent}}}"

    yield from cluster_lines({"id": None, "kind": "program", "label": graph.graph["name"]}, "  ")
    yield from (f"  {prefix}{source} -> {prefix}{target};" for source, target in dict.fromkeys(graph.edges()))


def _fill(data: Mapping[str, Any]) -> str:
    return _FILLS.get(data["op"], "white")


def _label(data: Mapping[str, Any]) -> str:
    results = [f"{name}: {type}" for name, type in data["results"].items()]
    if data["op"] == "param":
        return _text(results[0])
    if len(results) > _MOST_RESULTS:
        results[_MOST_RESULTS - 1 :] = [f"and {len(results) - _MOST_RESULTS + 1} more"]
    arguments = ", ".join([*data["operands"], *(f"{key}={item}" for key, item in data["attributes"].items())])
    wrapped = textwrap.wrap(arguments, 44, max_lines=3, placeholder=" ...")
    rows = [f"<b>{_text(data['op'])}</b>  {'<br/>'.join(map(_text, wrapped))}", *map(_text, results)]
    if data["location"]:
        origin = data["location"] + (f" in {data['layer']}" if data["layer"] else "") + ", backward" * data["backward"]
        rows.append(f'<font color="#6e7781" point-size="9">{_text(origin)}</font>')
    return "<br/>".join(rows)


def _text(text: str) -> str:
    """`text` as itself in an HTML-like label, where a backslash would still start one of Graphviz's escapes."""
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    return html.escape(printable.replace("\\", "\\\\"), quote=False)
