"""A record of what the compiler did, for `explain` and for anything else that listens."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from jitgraph.ir.graph import Region


@dataclass(frozen=True)
class Event:
    """One compile or fallback. `reason` is the guard that failed, or what needs Python."""

    kind: Literal["compile", "recompile", "fallback"]
    function: str
    file: str
    line: int
    reason: str = ""
    seconds: float = 0.0
    callbacks: tuple[str, ...] = ()  # each with its line
    region: Region | None = field(default=None, repr=False)
    source: Callable[[], str] | None = field(default=None, repr=False)  # gives the rewritten Python

    def __str__(self) -> str:
        text = f"{self.kind} {self.function} ({self.file}:{self.line})"
        if self.kind != "fallback":
            text += f", traced in {self.seconds:.2f} s"
        text = f"{text}: {self.reason}" if self.reason else text
        return f"{text}; calls back {', '.join(self.callbacks)}" if self.callbacks else text


listeners: list[Callable[[Event], None]] = []
