"""What stops a trace or a program, and tracebacks that show only the user's code."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import NoReturn

from jitgraph._core.running import LAYER_NOTE
from jitgraph._core.tensor import Tensor
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value
from jitgraph.ir.types import CompileError

BLOCK_SUFFIX = ".<block>"
"""Ends the qualified name of a piece of a rewritten function, such as the body of a loop."""

_STANDARD_LIBRARY = os.path.dirname(linecache.__file__) + os.sep


class FallbackWarning(UserWarning):
    """A statement under `to_static` cannot be compiled, and runs eagerly."""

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


class Abort(BaseException):
    """Leaves the code that is being traced. Rewritten code lets it pass through every handler."""


class DeadEnd(Abort):
    """The path being traced always stops the program, so nothing after this point is traced."""


class Retrace(Abort):
    """The trace has learnt something that it needed from its start."""


class Refusal(Abort):
    """The trace cannot go on."""

    def __init__(self, reason: str, advice: str = "", line: Line | None = None) -> None:
        super().__init__(reason)
        self.reason, self.advice, self.line = reason, advice, line or user_line()
        self.layer = context.layer
        self.path = [(frame.f_code.co_filename, frame.f_lineno) for frame in traced_frames()]
        if line:
            self.path.insert(0, (line.file, line.number))

    def explanation(self) -> str:
        summary, *details = self.reason.split("\n")
        layer = [f"  in the layer {self.layer}"] if self.layer else []
        return "\n".join([f"{summary}.", f"  {self.line}", *(f"    {detail}" for detail in details), *layer])

    def as_error(self) -> CompileError:
        way_out = f"{self.advice}, or pass" if self.advice else "Pass"
        return CompileError(f"{self.explanation()}\n{way_out} full_graph=False to run this statement eagerly.")


class Deopt(Exception):
    """Raised by a program on a path where it cannot do what eager code does. The call is then made again."""


class Singular(Deopt):
    """A slope is not finite, so forward sweeps may give another higher derivative than eager code's reverse ones."""


class Mismatch(Deopt):
    """A callback gave a result of a kind or size that the program was not made for."""

    def __init__(self, site: Hashable, found: Hashable) -> None:
        super().__init__("a call to Python gave a new kind of result")
        self.site, self.found = site, found


class Intrusion(Deopt):
    """A callback has reached what the compiled code works on, which is out of date while a program runs."""

    def __init__(self, reason: str, line: Line) -> None:
        super().__init__(f"{reason}\n{line}")
        self.line = line


def refuse(reason: str, advice: str = "") -> NoReturn:
    """Give up the current trace."""
    raise Refusal(reason, advice)


def is_ours(frame: FrameType) -> bool:
    name = str(frame.f_globals.get("__name__"))
    return name.partition(".")[0] == "jitgraph" or frame.f_code.co_filename.startswith("<jitgraph")


def is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


def is_standard(filename: str) -> bool:
    return (filename.startswith(_STANDARD_LIBRARY) and not is_installed(filename)) or filename.startswith("<frozen")


def stack() -> Iterator[FrameType]:
    """The frames of this thread, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_line() -> Line:
    """The innermost line on the stack that the user wrote."""
    return _innermost((frame, frame.f_lineno) for frame in stack()) or Line("<unknown>", 0, "")


def traced_frames() -> Iterator[FrameType]:
    """The frames of the code that is being traced, innermost first."""
    for frame in stack():
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("jitgraph.jit._dispatch"):
            return
        if not module.startswith("jitgraph.jit."):
            yield frame


def instruction() -> tuple[Line, int]:
    """The very call or display that is being traced."""
    frame = next(traced_frames(), None)
    return (_line(frame, frame.f_lineno), frame.f_lasti) if frame else (user_line(), 0)


def raised_at(error: BaseException, default: Line) -> Line:
    """The user's line that raised `error`."""
    entries = user_frames(error.__traceback__)
    return _innermost((entry.tb_frame, entry.tb_lineno) for entry in reversed(entries)) or default


def _innermost(places: Iterable[tuple[FrameType, int]]) -> Line | None:
    """A line of an installed package serves only if there is no other."""
    installed = None
    for frame, number in places:
        if not is_ours(frame) and not is_standard(frame.f_code.co_filename):
            if not is_installed(frame.f_code.co_filename):
                return _line(frame, number)
            installed = installed or _line(frame, number)
    return installed


def _line(frame: FrameType, number: int) -> Line:
    name = frame.f_code.co_qualname.removesuffix(BLOCK_SUFFIX).rpartition("<locals>.")[2]
    return Line(frame.f_code.co_filename, number, name)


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


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


def is_debugging() -> bool:
    return is_switched_on("JITGRAPH_DEBUG")


def tidy(error: BaseException) -> BaseException:
    """Drop our frames from `error`, unless JITGRAPH_DEBUG is set, and note the tensors on the failing line."""
    kept = user_frames(error.__traceback__)
    is_bare = all(str(note).startswith(LAYER_NOTE) for note in getattr(error, "__notes__", ()))
    is_bare &= not any(type(text) is str and text.startswith("FLAGS_check_nan_inf:") for text in error.args)
    if kept and is_bare and (note := _tensors_on_line(kept[-1])):
        error.add_note(note)
    if not is_debugging():
        traceback = None
        for entry in reversed(kept):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = traceback
    return error


def _tensors_on_line(entry: TracebackType) -> str:
    frame = entry.tb_frame
    words = dict.fromkeys(re.findall(r"(?<![.\w])\w+", linecache.getline(frame.f_code.co_filename, entry.tb_lineno)))
    held = {name: frame.f_locals.get(name) for name in words}
    values = {name: tensor._value for name, tensor in held.items() if isinstance(tensor, Tensor)}
    types = [f"{name}: {value.type}" for name, value in values.items() if isinstance(value, Value)]
    return f"  {_line(frame, entry.tb_lineno)}\n    {', '.join(types)}" if types else ""
