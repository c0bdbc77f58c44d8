"""Ways to look at a traced program: as text at each stage, as a graph, or as a page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from jitgraph.codegen.schedule import Group, fusion_groups
from jitgraph.codegen.target import current_target
from jitgraph.ir.graph import Region
from jitgraph.ir.text.printer import Line, Printer
from jitgraph.jit._view import dot, folding, graph, listing, page
from jitgraph.passes import autodiff
from jitgraph.passes.pipeline import optimize

GRAPH_STAGES = ("ssa", "backward", "prim", "fused")
STAGES = ("python", *GRAPH_STAGES, "llvm", "asm", "all")
_LARGEST_NOTEBOOK_DRAWING = 300  # statements; a larger program displays as text


class Program:
    """What `fn.program(*args)` gives. It prints as its IR, and displays as a graph in a notebook.

    The stages are "python" (the rewritten source), "ssa" (as traced), "backward" (its gradient), "prim" (optimised
    primitives), "fused" (those as kernels), "llvm", "asm" and "all". The four from "ssa" to "fused" have graphs.
    """

    def __init__(self, region: Region, name: str, source: Callable[[], str] | None = None) -> None:
        self.name = name
        self._region, self._source = region, source

    def text(self, stage: str = "ssa", fold: bool = False) -> str:
        """The program at `stage`. "all" shows each stage up to "fused", and what each pass changed.

        With `fold`, the repeated blocks of a long listing become one line each, as in `jitgraph dump`.
        """
        _require_stage(stage, STAGES)
        if stage == "python":
            return f"{self._source().rstrip()}\n" if self._source else f"# {self.name!r} has no Python source\n"
        if stage in GRAPH_STAGES:
            return listing.to_text(self._lines(stage), fold)
        if stage == "all":
            return "\n".join(f"== {heading} ==\n{body}" for heading, body in self._sections(fold))
        from jitgraph.codegen import llvm_text  # llvmlite is slow to import
        from jitgraph.codegen.llvm import link

        llvm = llvm_text(self._primitives, current_target())
        return f"{(llvm if stage == 'llvm' else link.assembly(llvm, current_target())).rstrip()}\n"

    def to_networkx(self, stage: str = "ssa") -> graph.Graph:
        """A `networkx.MultiDiGraph` with a node for each op, parameter and `return`, and an edge for each use.

        Nodes have `op`, `operands`, `attributes`, `results`, `location`, `layer`, `backward` and `cluster`; edges have
        `value` and `type`. `cluster` is None or an index into `graph.graph["clusters"]`, the regions and kernels.
        """
        kernels = listing.kernel_titles(self._groups) if stage == "fused" else {}
        return graph.to_graph(self._at(stage), self.name, kernels)

    def to_dot(self, stage: str = "ssa") -> str:
        """The graph in Graphviz's language, with regions and kernels as clusters."""
        return dot.to_dot([self.to_networkx(stage)])

    def to_svg(self, stage: str = "ssa") -> str:
        """The graph as drawn by Graphviz, which must be installed."""
        return dot.to_svg(self.to_dot(stage))

    def to_html(self, stage: str = "ssa") -> str:
        """A self-contained page with source, IR and kernels side by side. Its IR column starts at `stage`."""
        return to_page([self], stage)

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def _repr_svg_(self) -> str | None:
        if len(Printer(self._region, elide=True).lines) > _LARGEST_NOTEBOOK_DRAWING:
            return None
        try:
            return self.to_svg()
        except dot.GraphvizError:
            return None

    @cached_property
    def _primitives(self) -> Region:
        return optimize(self._region, machine=current_target().machine)

    @cached_property
    def _groups(self) -> list[Group]:
        return fusion_groups(self._primitives)

    def _at(self, stage: str) -> Region:
        _require_stage(stage, GRAPH_STAGES)
        if stage == "backward":
            return autodiff.backward(self._region).program
        return self._region if stage == "ssa" else self._primitives

    def _lines(self, stage: str) -> list[Line]:
        if stage == "fused":
            return listing.fused_lines(self._primitives, self._groups)
        return Printer(self._at(stage), elide=True).lines

    def _sections(self, fold: bool) -> list[tuple[str, str]]:
        sections = [(stage, self.text(stage, fold)) for stage in ("python", "ssa")]
        sections.append(("backward", self._text_if_any("backward", fold)))
        sections += listing.pass_changes(self._region, fold)
        sections += [(stage, self.text(stage, fold)) for stage in ("prim", "fused")]
        return sections + [
            (f"{stage}: {self.text(stage).count(chr(10))} lines, not shown", "") for stage in ("llvm", "asm")
        ]

    def _text_if_any(self, stage: str, fold: bool = False) -> str:
        try:
            return self.text(stage, fold)
        except Exception as error:  # the other stages do not depend on it
            return f"# there is none: {' '.join(str(error).split())}\n"

    def _sheet(self, stage: str, fold: bool) -> page.Sheet:
        stages = [name for name in GRAPH_STAGES if name != "backward" or name == stage]
        rows = {name: folding.folded(self._lines(name)) if fold else self._lines(name) for name in stages}
        kernels = rows.pop("fused")
        return page.Sheet(self.name, self._text_if_any("python"), rows, kernels)


def to_page(programs: Sequence[Program], stage: str, fold: bool = True) -> str:
    _require_stage(stage, GRAPH_STAGES)
    return page.to_page([program._sheet(stage, fold) for program in programs], "prim" if stage == "fused" else stage)


def _require_stage(stage: str, choices: Sequence[str]) -> None:
    if stage not in choices:
        raise ValueError(f"the stage must be one of {', '.join(choices)}, but got {stage!r}")
