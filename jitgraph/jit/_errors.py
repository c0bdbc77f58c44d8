"""Refusals, and tracebacks that show only the user's code."""

from __future__ import annotations

import linecache
import os
import re
import sys
from dataclasses import dataclass
from types import CodeType, FrameType, TracebackType
from typing import NoReturn

from jitgraph.ir.types import CompileError

BLOCK_SUFFIX = ".<block>"
"""Ends the qualified name of a piece of a rewritten function, such as the body of a loop."""

_STANDARD_LIBRARY = os.path.dirname(linecache.__file__) + os.sep


class FallbackWarning(UserWarning):
    """A function under `to_static` needs Python at run time, and runs eagerly."""

    __module__ = "jitgraph.jit"


class RecompileWarning(UserWarning):
    """A function under `to_static` keeps being compiled again."""

    __module__ = "jitgraph.jit"


@dataclass(frozen=True)
class Line:
    """A line of the user's code."""

    file: str
    number: int
    function: str

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number} in {self.function}" + (f":  {text}" if text else "")


class Refusal(BaseException):
    """Stops a trace that cannot go on. It is no `Exception`, so that the traced code does not catch it."""

    def __init__(self, reason: str, advice: str = "", line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason, self.advice, self.line = reason, advice, line or user_line()

    def explanation(self) -> str:
        summary, *details = self.reason.split("\n")
        return "\n".join([f"{summary}.", f"  {self.line}", *(f"    {detail}" for detail in details)])

    def as_error(self) -> CompileError:
        way_out = f"{self.advice}, or pass" if self.advice else "Pass"
        return CompileError(f"{self.explanation()}\n{way_out} full_graph=False to run this function eagerly.")


class Surprise(Exception):
    """Raised by a compiled program that takes a path on which it cannot go on. The call is then made eagerly."""


class Misjudged(Surprise):
    """A surprise on a path whose trace raised an error, which a less daring trace may not."""


def is_ours(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__", "")
    return name == "jitgraph" or name.startswith("jitgraph.") or frame.f_code.co_filename.startswith("<jitgraph")


def is_standard(filename: str) -> bool:
    in_tree = filename.startswith(_STANDARD_LIBRARY) and "-packages" not in filename
    return in_tree or filename.startswith("<frozen")


def user_line() -> Line:
    """The innermost line on the stack that is neither ours nor Python's."""
    frame = sys._getframe(1)
    while frame.f_back and (is_ours(frame) or is_standard(frame.f_code.co_filename)):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno, _function_name(frame.f_code))


def _function_name(code: CodeType) -> str:
    return code.co_qualname.removesuffix(BLOCK_SUFFIX).rpartition("<locals>.")[2]


def user_frames(traceback: TracebackType | None) -> list[TracebackType]:
    """The entries that eager code would show: none of ours, and one for each rewritten function."""
    kept: list[TracebackType] = []
    hidden = False
    while traceback:
        frame = traceback.tb_frame
        hidden = is_ours(frame) or (hidden and is_standard(frame.f_code.co_filename))
        if not hidden:
            if kept and frame.f_code.co_qualname.endswith(BLOCK_SUFFIX):
                kept.pop()
            kept.append(traceback)
        traceback = traceback.tb_next
    return kept


def raised_at(error: BaseException, default: Line) -> Line:
    """The user's line that raised `error`."""
    entries = [
        entry for entry in user_frames(error.__traceback__) if not is_standard(entry.tb_frame.f_code.co_filename)
    ]
    return _line_of(entries[-1]) if entries else default


def _line_of(entry: TracebackType) -> Line:
    return Line(entry.tb_frame.f_code.co_filename, entry.tb_lineno, _function_name(entry.tb_frame.f_code))


def is_debugging() -> bool:
    return os.environ.get("JITGRAPH_DEBUG", "0") not in ("", "0")


def tidy(error: BaseException) -> BaseException:
    """Drop our frames from `error`, unless JITGRAPH_DEBUG is set, and note the tensors on the failing line."""
    kept = user_frames(error.__traceback__)
    if kept and not getattr(error, "__notes__", None) and (note := _tensors_on_line(kept[-1])):
        error.add_note(note)
    if not is_debugging():
        traceback = None
        for entry in reversed(kept):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = traceback
    return error


def _tensors_on_line(entry: TracebackType) -> str:
    from jitgraph.jit._trace.tensors import describe

    frame = entry.tb_frame
    words = dict.fromkeys(re.findall(r"(?<![.\w])\w+", linecache.getline(frame.f_code.co_filename, entry.tb_lineno)))
    types = [f"{name}: {text}" for name in words if (text := describe(frame.f_locals.get(name)))]
    return f"  {_line_of(entry)}\n    {', '.join(types)}" if types else ""


def refuse(reason: str, advice: str = "") -> NoReturn:
    """Give up the current trace."""
    from jitgraph.jit._trace.state import current

    trace = current()
    trace.refusal = Refusal(reason, advice)  # kept, in case a bare `except` swallows it
    raise trace.refusal
