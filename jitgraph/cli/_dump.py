"""Show a program at one stage of compilation, as text, a graph or a page.

The target is FILE:NAME for a function, a Layer, or a Layer class that needs no arguments; a program that
`jit.save` wrote; or a script, which is run, and whose every compiled program is shown.
What the target itself prints goes to standard error.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitgraph.cli._errors import UsageError
from jitgraph.cli._files import require_writable, write_text
from jitgraph.cli._inputs import add_input_option, parse_input
from jitgraph.cli._scripts import run_script
from jitgraph.cli._targets import is_saved_program, load_target, read_saved, split_target

if TYPE_CHECKING:
    from jitgraph.jit._view import Program

EXAMPLES = """
jitgraph dump model.py:Net --input 'float32[8,4]'
jitgraph dump model.py:loss --input 'f32[None,4]' --input labels.npy --stage all
jitgraph dump model.py:Net --input 8x4 --stage fused --format svg -o net.svg
jitgraph dump train.py --format html -o train.html -- --epochs 1
jitgraph dump net.jitgraph
"""
_STAGES = ("python", "ssa", "backward", "prim", "fused", "llvm", "asm", "all")
_FORMATS = ("text", "dot", "svg", "json", "html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help="FILE:NAME, a saved program, or a script and its arguments")
    add_input_option(parser)
    parser.add_argument(
        "--stage", choices=_STAGES, default="ssa", help="default: ssa; all shows what each pass changed"
    )
    parser.add_argument("--format", choices=_FORMATS, help="default: by the output's extension, or else text")
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of to standard output")
    parser.add_argument("--full", action="store_true", help="do not fold the repeated blocks of a long listing")
    parser.set_defaults(script_args=[])


def run(args: argparse.Namespace) -> int:
    from jitgraph.jit._view import GRAPH_STAGES, listing

    extension = os.path.splitext(args.output or "")[1][1:].lower()
    format = args.format or (extension if extension in _FORMATS else "text")
    if format != "text" and args.stage not in GRAPH_STAGES:
        raise UsageError(f"--stage {args.stage} is text only; {format} shows {', '.join(GRAPH_STAGES)}")
    require_writable(args.output)
    output = args.output and os.path.abspath(args.output)  # a script may change directory
    is_script = split_target(args.target)[1] is None and not is_saved_program(args.target)
    with contextlib.redirect_stdout(sys.stderr):
        programs, status = _from_script(args) if is_script else (_from_target(args), 0)
        if not programs:
            return status
        text = _render(programs, args.stage, format, is_script or len(programs) > 1, fold=not args.full)
    if output:
        write_text(output, text)
    elif format != "text":
        sys.stdout.buffer.write(text.encode(errors="replace"))  # these formats are UTF-8 in any locale
    else:
        is_ir = args.stage in (*GRAPH_STAGES, "all")
        sys.stdout.write(listing.coloured(text) if is_ir and _has_colour() else text)
    return status


def _from_target(args: argparse.Namespace) -> list[Program]:
    from jitgraph.jit._dispatch.inspect import transformed_source
    from jitgraph.jit._view import Program

    if args.script_args:
        raise UsageError(f"unknown argument {args.script_args[0]!r} (see `jitgraph dump --help`)")
    if is_saved_program(args.target):
        if args.input or args.stage == "python":
            raise UsageError("a saved program has its own input types and no Python source; leave out that option")
        return [Program(saved.program, saved.name) for saved in read_saved(args.target).values()]
    target = load_target(args.target, list(map(parse_input, args.input)), to_call=args.stage != "python")
    if args.stage == "python":  # this needs no trace, so it also helps with a function that does not compile
        from jitgraph.ir.graph import Region

        return [Program(Region([], [], []), target.name, lambda: transformed_source(target.function))]
    return [Program(target.trace().region, target.name, lambda: transformed_source(target.function))]


def _from_script(args: argparse.Namespace) -> tuple[list[Program], int]:
    from jitgraph.jit._events import Event, listeners
    from jitgraph.jit._view import Program

    hint = f"to dump one function or Layer, name it: {args.target}:NAME --input 'float32[8,4]'"
    if args.input and os.path.exists(args.target):
        raise UsageError(f"a script takes no --input; {hint}")
    events: list[Event] = []
    listeners.append(events.append)
    status = run_script(args.target, args.script_args)
    programs = [
        Program(event.region, f"{event.function} ({os.path.basename(event.file)}:{event.line})", event.source)
        for event in events
        if event.region is not None
    ]
    if not programs and not status:
        raise UsageError(f"{args.target} compiled nothing; {hint}")
    return programs, status


def _render(programs: Sequence[Program], stage: str, format: str, as_list: bool, fold: bool) -> str:
    from jitgraph.jit._view import dot, graph, to_page

    if format == "html":
        return to_page(programs, stage, fold)
    if format == "text" and not as_list:
        return programs[0].text(stage, fold=fold)
    if format == "text":
        mark = ";" if stage == "llvm" else "#"
        titles = [f"{mark} program {n} of {len(programs)}: {program.name}" for n, program in enumerate(programs, 1)]
        return "\n".join(f"{title}\n{program.text(stage, fold=fold)}" for title, program in zip(titles, programs))
    graphs = [program.to_networkx(stage) for program in programs]
    if format == "json":
        documents = list(map(graph.to_json, graphs))
        return json.dumps(documents if as_list else documents[0], indent=1, ensure_ascii=False) + "\n"
    try:
        return dot.to_dot(graphs) if format == "dot" else dot.to_svg(dot.to_dot(graphs))
    except dot.GraphvizError as error:
        raise UsageError(str(error)) from None


def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
