"""Guards: a straight-line Python program that repeats each outside read of a trace and checks what it finds.

    v1 = v0.__dict__
    v2 = v1['scale']
    if not (type(v2) is float and v2 == c0): return MISS

Its variables also name the outside objects, for the code that gathers a program's inputs and replays its writes.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MISS: Any = object()
"""What an entry point returns when a guard fails."""

EAGER: Any = object()
"""What an entry point returns when the call must be made eagerly."""

PARAMETERS = "function, args, kwargs"


@dataclass(frozen=True)
class Source:
    """Where an outside value comes from: its variable in the guard program, and its path in the user's words."""

    variable: str
    label: str

    @property
    def name(self) -> str:
        """The label as a dotted name, for a value in the IR."""
        return ".".join(word for word in re.findall(r"\w+", self.label) if word != "self")

    def __format__(self, spec: str) -> str:
        return self.variable


@dataclass(frozen=True)
class _Step:
    code: str
    subject: Source
    expected: str | None = None  # None for an assignment
    found: str = "{}"  # an expression over the subject that shows what is there instead


class Guards:
    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "brief": brief}
        self._steps: list[_Step] = []
        self._constants: dict[int, str] = {}
        self._sources: dict[str, Source] = {}
        self._conditions: set[str] = set()

    def constant(self, value: object) -> str:
        """An expression for `value` itself."""
        if value is None or type(value) in (bool, str) or (type(value) is int and abs(value) < 2**63):
            return repr(value)
        if id(value) not in self._constants:
            self._constants[id(value)] = name = f"c{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def derive(self, expression: str, label: str) -> Source:
        """Evaluate `expression` on every call. If it raises, the guards have failed."""
        if expression not in self._sources:
            self._sources[expression] = source = Source(f"v{len(self._sources)}", label)
            self._steps.append(_Step(f"{source} = {expression}", source))
        return self._sources[expression]

    def arguments(self, names: list[str]) -> list[Source]:
        """The positional arguments, of which every call must have as many."""
        sources = [Source(f"x{index}", name) for index, name in enumerate(names)]
        self._steps.append(
            _Step(f"[{', '.join(map(format, sources))}] = args", Source("args", "the number of arguments"))
        )
        return sources

    def require(self, condition: str, subject: Source, expected: str, found: str = "{}") -> None:
        """Check `condition` on every call. `expected` says in words what `subject` was when traced."""
        if condition not in self._conditions:
            self._conditions.add(condition)
            self._steps.append(_Step(condition, subject, expected, found))

    def entry_point(self, body: list[str]) -> Callable[..., Any]:
        """A function of (function, args, kwargs) that returns MISS, or runs `body`."""
        checks = [f"if not ({s.code}): return MISS" if s.expected is not None else s.code for s in self._steps]
        lines = [f"def enter({PARAMETERS}):", " try:", *(f"  {line}" for line in checks or ["pass"])]
        lines += [" except Exception:", "  return MISS", *(f" {line}" for line in body)]
        exec(compile("\n".join(lines), "<jitgraph guards>", "exec"), self.namespace)
        enter: Callable[..., Any] = self.namespace.pop("enter")
        return enter

    def first_failure(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, str]:
        """How many steps these arguments pass, and the first one that they fail, in words."""
        scope = {**self.namespace, "function": function, "args": args, "kwargs": kwargs}
        for index, step in enumerate(self._steps):
            try:
                if step.expected is None:
                    exec(step.code, scope)
                elif not eval(step.code, scope):
                    now = f", and is now {eval(step.found.format(step.subject), scope)}" if step.found else ""
                    return index, f"`{step.subject.label}` was {step.expected}{now}"
            except Exception:
                return index, f"`{step.subject.label}` has changed"
        return len(self._steps), "its program was evicted"


def brief(value: object) -> str:
    """A short description of a value that never runs the user's `__repr__`."""
    if value is None or isinstance(value, bool | int | float | str | bytes | range):
        return reprlib.repr(value)
    name = getattr(value, "__qualname__", None) if callable(value) else None
    return name if isinstance(name, str) else f"a {type(value).__name__}"
