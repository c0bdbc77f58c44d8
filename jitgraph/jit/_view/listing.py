"""Programs as lines of text: grouped into kernels, compared across a pass, or coloured."""

from __future__ import annotations

import collections
import difflib
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from jitgraph.codegen.schedule import Group
from jitgraph.codegen.target import current_target
from jitgraph.ir.graph import Node, Region
from jitgraph.ir.locations import short_location
from jitgraph.ir.text.printer import Line, Printer
from jitgraph.jit._view import folding
from jitgraph.passes import pipeline

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*")
      | (?P<comment>\#.*)
      | (?P<value>%[\w.]+)
      | (?P<type>\b(?:bool|u?int\d+|float\d+|complex\d+)\[[^\]]*\])
      | (?P<op>\b\w+(?=\()|\breturn\b|\bkernel[ ]\d+:.*)""",
    re.VERBOSE,
)
_LONGEST_EXACT_DIFF, _MOST_CHANGES = 2000, 40  # lines
_WIDTH = 120
_ANSI = {"string": "33", "comment": "90", "value": "36", "type": "35", "op": "1", "+": "32", "-": "31", "=": "1;4"}


def to_text(lines: Sequence[Line], fold: bool) -> str:
    """Each statement with its origin. A listing that is folded is also wrapped."""
    if not (fold and folding.is_long(lines)):
        return "".join(f"{line.located()}\n" for line in lines)
    rows = [_wrapped(row) if isinstance(row, Line) else _filled(row.summary) for row in folding.folded(lines)]
    return "\n".join([*rows, "# Lines that start with `# ...` are folded; `jitgraph dump --full` shows everything.\n"])


def _wrapped(line: Line) -> str:
    """Its comment moves to the left, or to a row of its own, if it would pass the margin."""
    text, last = line.located(), line.text.rpartition("\n")[2]
    if len(text.rpartition("\n")[2]) <= _WIDTH:
        return text
    comment = text[len(line.text) :].lstrip()
    gap = _WIDTH - len(last) - len(comment)
    return f"{line.text}{' ' * gap}{comment}" if gap >= 2 else f"{line.text}\n{comment:>{_WIDTH}}".rstrip()


def _filled(comment: str) -> str:
    return textwrap.fill(comment, _WIDTH, subsequent_indent=comment[: comment.index("#")] + "#     ")


def highlight(text: str, style: Callable[[str | None, str], str]) -> str:
    """IR text with each piece passed through `style(kind or None, piece)`."""
    pieces, position = [], 0
    for match in _TOKEN.finditer(text):
        pieces += [style(None, text[position : match.start()]), style(match.lastgroup, match.group())]
        position = match.end()
    return "".join([*pieces, style(None, text[position:])])


def _ansi(kind: str | None, text: str) -> str:
    return f"\x1b[{_ANSI[kind]}m{text}\x1b[0m" if kind else text


def coloured(text: str) -> str:
    """IR text, with its headings and changed lines, in a terminal's colours."""
    rows = text.split("\n")
    return "\n".join(_ansi(row[0], row) if row.startswith(("+", "-", "=")) else highlight(row, _ansi) for row in rows)


def _all_groups(groups: Sequence[Group]) -> Iterator[Group]:
    for group in groups:
        yield group
        for inner in group.regions:
            yield from _all_groups(inner)


def kernel_titles(groups: Sequence[Group]) -> dict[Node, str]:
    """For each node that runs in a kernel, the title of that kernel."""
    kernels = [group for group in _all_groups(groups) if not group.regions and group.kind != "views"]
    return {node: f"kernel {number}: {group.kind}" for number, group in enumerate(kernels) for node in group.nodes}


def fused_lines(program: Region, groups: Sequence[Group]) -> list[Line]:
    """The statements in the order that they run, each under the title of its kernel."""
    printer, titles = Printer(program, elide=True), kernel_titles(groups)
    statements = {line.node: line for line in printer.lines if line.node}

    def shifted(line: Line, depth: int) -> Line:
        return line._replace(text=re.sub("^", "  " * depth, line.text, flags=re.MULTILINE))

    def region_lines(region: Region, groups: Sequence[Group], depth: int) -> Iterator[Line]:
        header, footer = printer.bounds[region]
        yield header
        for group in groups:
            title = titles.get(group.nodes[0])
            if title:
                yield Line(f"{'  ' * (depth + 1)}{title}")
            yield from (shifted(statements[node], bool(title)) for node in group.nodes if node in statements)
            for inner, inner_groups in zip(group.nodes[-1].op.regions, group.regions):
                yield from region_lines(inner, inner_groups, depth + 2)
        yield footer

    return list(region_lines(program, groups, 0))


def pass_changes(program: Region, fold: bool) -> Iterator[tuple[str, str]]:
    """For each pass, a heading such as "cse: 12 -> 9 ops (-2 mul, -1 add)", and the statements that it changed."""
    before = Printer(program, elide=True).lines
    for name, result in pipeline.stages(program, machine=current_target().machine):
        after = Printer(result, elide=True).lines
        changed = list(_changed(before, after))
        shown = changed[:_MOST_CHANGES] if fold and folding.is_long(changed) else changed
        changes = "".join(f"{sign}{row}\n" for sign, line in shown for row in line.located().split("\n"))
        changes += f"# ... and {len(changed) - len(shown)} more\n" * (len(shown) < len(changed))
        yield f"pass {name}: {_summary(before, after) if changes else 'no change'}", changes
        before = after


def _summary(before: Sequence[Line], after: Sequence[Line]) -> str:
    old, new = (collections.Counter(line.node.op.name for line in lines if line.node) for lines in (before, after))
    changes = sorted((new[name] - old[name], name) for name in old | new if new[name] != old[name])
    details = ", ".join(f"{change:+} {name}" for change, name in changes)
    return f"{old.total()} -> {new.total()} ops" + (f" ({details})" if details else "")


def _changed(before: Sequence[Line], after: Sequence[Line]) -> Iterator[tuple[str, Line]]:
    """The statements removed ("-") and added ("+"). Renaming a value or a size is no change."""

    def essence(line: Line) -> tuple[str, str]:
        return re.sub(r"%[\w.]+|\bn\d+|\s+", "", line.text), short_location(line.node.location) if line.node else ""

    old, new = list(map(essence, before)), list(map(essence, after))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > _LONGEST_EXACT_DIFF)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield from (("-", line) for line in before[old_start:old_end])
            yield from (("+", line) for line in after[new_start:new_end])
