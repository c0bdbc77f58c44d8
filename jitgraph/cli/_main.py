"""Argument parsing, and how errors leave the process.

A subcommand is a module with a docstring, `EXAMPLES`, `add_arguments(parser)` and `run(args) -> int`.
One that sets the default `script_args` is given the arguments that it does not know.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
import textwrap
from collections.abc import Sequence
from typing import Any, NoReturn

from jitgraph.cli._errors import UsageError

_COMMANDS = ("run", "launch", "dump", "explain", "profile", "check", "cache")
_EXAMPLES = """\
jitgraph run train.py --epochs 3
jitgraph dump model.py:Net --input 'float32[8,4]'
jitgraph dump --help"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, examples: str, **options: Any) -> None:
        epilog = "examples:\n" + textwrap.indent(textwrap.dedent(examples).strip(), "  ")
        style = argparse.RawDescriptionHelpFormatter
        super().__init__(epilog=epilog, formatter_class=style, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata  # slow to import

        print("jitgraph", metadata.version("jitgraph"))
        parser.exit()


def _parser() -> _Parser:
    parser = _Parser(_EXAMPLES, prog="jitgraph", description="Run models under the compiler, and see what it did.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command_name", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"jitgraph.cli._{name}")
        about = module.__doc__ or name
        command = commands.add_parser(name, help=about.splitlines()[0], description=about, examples=module.EXAMPLES)
        module.add_arguments(command)
        command.set_defaults(run_command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `jitgraph` command with `argv`, by default this process's arguments, and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the user's names need not fit the terminal's encoding
    try:
        args, unknown = _parser().parse_known_args(argv)
        if "script_args" in args:
            args.script_args = unknown[unknown[:1] == ["--"] :]
        elif unknown:
            raise UsageError(f"unknown argument {unknown[0]!r} (see `jitgraph {args.command_name} --help`)")
        status: int = args.run_command(args)
        sys.stdout.flush()
        return status
    except UsageError as error:
        print("jitgraph: error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 2
    except BrokenPipeError:  # `jitgraph dump ... | head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        from jitgraph.cli._scripts import show_error

        show_error(error)
        return 1
