"""One self-contained HTML page, with source, IR and kernels side by side."""

from __future__ import annotations

import html
import itertools
import linecache
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from jitgraph.ir.text.printer import Line
from jitgraph.jit._view.folding import Fold
from jitgraph.jit._view.listing import highlight

_LONGEST_WHOLE_FILE, _CONTEXT_LINES = 200, 5


class Sheet(NamedTuple):
    """What the page shows of one program: its rewritten Python, the IR at several stages, and the fused one."""

    title: str
    python: str
    stages: Mapping[str, Sequence[Line | Fold]]
    kernels: Sequence[Line | Fold]


def to_page(sheets: Sequence[Sheet], stage: str) -> str:
    """The IR column starts at `stage`."""
    style, script = (resources.files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    options = "".join(f"<option>{html.escape(sheet.title)}</option>" for sheet in sheets)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>jitgraph: {html.escape(sheets[0].title)}</title>
<style>
{style}</style>
</head>
<body>
<header><b>jitgraph</b><select id="program" aria-label="Program">{options}</select>
<input id="search" type="search" placeholder="Search ops, values, layers" aria-label="Search">
<span id="status" role="status">Choose a source line to see what it became.</span></header>
{"".join(_sheet(sheet, stage, hidden=index > 0) for index, sheet in enumerate(sheets))}
<script>
{script}</script>
</body>
</html>
"""


def _sheet(sheet: Sheet, shown: str, hidden: bool) -> str:
    used: dict[str, set[int]] = {}
    for row in itertools.chain(*sheet.stages.values(), sheet.kernels):
        for line in row.lines if isinstance(row, Fold) else [row]:
            if line.node and (location := line.node.location) and location.file:
                used.setdefault(location.file, set()).add(location.line)
    files = {file: index for index, file in enumerate(used)}
    source = "".join(row for file, numbers in used.items() for row in _source_rows(file, files[file], numbers))
    python = "".join(_row(text, html.escape(text.strip(), quote=False)) for text in sheet.python.splitlines())
    stages = {name: _listing(rows, files) for name, rows in sheet.stages.items()}
    return f"""<main{" hidden" * hidden}>
{_column("source", "Source", {"as written": source, "rewritten": python}, "as written")}
{_column("ir", "IR", stages, shown)}
{_column("kernels", "Kernels", {"": _listing(sheet.kernels, files)}, "")}
</main>
"""


def _column(kind: str, title: str, tabs: Mapping[str, str], shown: str) -> str:
    buttons = "".join(f'<button aria-pressed="{str(name == shown).lower()}">{name}</button>' for name in tabs if name)
    panes = "".join(f'<div class="code"{" hidden" * (name != shown)}>{body}</div>' for name, body in tabs.items())
    return f'<section class="{kind}"><h2>{title} {buttons}</h2>{panes}</section>'


def _listing(rows: Sequence[Line | Fold], files: Mapping[str, int]) -> str:
    """The layer is named above the first of each run of its statements."""
    parts, above = [], ""
    for row in rows:
        if isinstance(row, Fold):
            summary = _row(row.summary, html.escape(row.summary.strip().removeprefix("# ... ")), tag="summary")
            parts.append(f"<details>{summary}{_listing(row.lines, files)}</details>\n")
            above = ""
            continue
        location, link = row.node.location if row.node else None, ""
        if location and location.file:
            link = f' data-line="{files[location.file]}:{location.line}"'
        if location and (part := location.part.lstrip(", ")) != above:
            parts.append(_row(row.text, html.escape((above := part) or "outside any layer"), ' class="layer"'))
        parts.append(_row(row.text, highlight(re.sub(r"\n *", " ", row.text.strip()), _span), link))
    return "".join(parts)


def _row(text: str, markup: str, attributes: str = "", tag: str = "div") -> str:
    """The browser wraps it, under the indentation that `text` has."""
    return f'<{tag}{attributes} style="--indent:{len(text) - len(text.lstrip())}ch">{markup}</{tag}>\n'


def _span(kind: str | None, text: str) -> str:
    escaped = html.escape(text, quote=False)
    return f'<span class="{kind}">{escaped}</span>' if kind else escaped


def _source_rows(file: str, index: int, used: set[int]) -> Iterator[str]:
    """A short file whole; of a long or missing one, the lines that made ops and those around them."""
    lines = linecache.getlines(file)
    reach = _CONTEXT_LINES if len(lines) > _LONGEST_WHOLE_FILE else len(lines)
    near = {number + step for number in used for step in range(-reach, reach + 1) if 0 < number + step <= len(lines)}
    yield f"<h3>{html.escape(file)}</h3>\n"
    for number in sorted(near | used):
        text = lines[number - 1].rstrip() if number in near else "(the source is not available)"
        link = f' data-line="{index}:{number}" tabindex="0" role="button"' if number in used else ""
        gap = ' class="gap"' if number > 1 and number - 1 not in near else ""
        yield _row(text.expandtabs(4), f'<span class="number">{number}</span>{html.escape(text.strip())}', link + gap)
