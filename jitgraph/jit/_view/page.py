"""One self-contained HTML page, with source, IR and kernels side by side."""

from __future__ import annotations

import html
import linecache
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from jitgraph.ir.text.printer import Line
from jitgraph.jit._view.listing import highlight

_LONGEST_WHOLE_FILE, _CONTEXT_LINES = 200, 5


class Sheet(NamedTuple):
    """What the page shows of one program: the IR at several stages, and the fused one."""

    title: str
    stages: Mapping[str, Sequence[Line]]
    kernels: Sequence[Line]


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
<span id="status" role="status">Choose a source line to see what it became.</span></header>
{"".join(_sheet(sheet, stage, hidden=index > 0) for index, sheet in enumerate(sheets))}
<script>
{script}</script>
</body>
</html>
"""


def _sheet(sheet: Sheet, shown: str, hidden: bool) -> str:
    used: dict[str, set[int]] = {}
    for lines in (*sheet.stages.values(), sheet.kernels):
        for line in lines:
            if line.node and (location := line.node.location) and location.file:
                used.setdefault(location.file, set()).add(location.line)
    files = {file: index for index, file in enumerate(used)}

    def listing(lines: Sequence[Line]) -> str:
        return "".join(_statement(line, files) for line in lines)

    source = "".join(row for file, numbers in used.items() for row in _source_rows(file, files[file], numbers))
    tabs = "".join(f'<button aria-pressed="{str(name == shown).lower()}">{name}</button>' for name in sheet.stages)
    stages = "".join(
        f'<div class="code"{" hidden" * (name != shown)}>{listing(lines)}</div>' for name, lines in sheet.stages.items()
    )
    return f"""<main{" hidden" * hidden}>
<section class="source"><h2>Source</h2><div class="code">{source}</div></section>
<section class="ir"><h2>IR {tabs}</h2>{stages}</section>
<section class="kernels"><h2>Kernels</h2><div class="code">{listing(sheet.kernels)}</div></section>
</main>
"""


def _statement(line: Line, files: Mapping[str, int]) -> str:
    location = line.node.location if line.node else None
    link = f' data-line="{files[location.file]}:{location.line}"' if location and location.file else ""
    return f"<div{link}>{highlight(line.text, _span)}</div>\n"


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
        yield f'<div{link}{gap}><span class="number">{number}</span>{html.escape(text, quote=False)}</div>\n'
