"""The one place where sources and guards become Python.

    v1 = x0.__dict__
    v2 = v1['scale']
    if not (v2 is c0 or type(v2) is c1 and v2 == c0): return MISS

The variables also name the outside objects, for the code that gathers a program's inputs and replays its writes.
"""

from __future__ import annotations

import collections
import itertools
import keyword
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core.tensor import value_of
from jitgraph.jit._trace import guards, sources
from jitgraph.jit._trace.guards import Guard
from jitgraph.jit._trace.sources import OPERATOR_SYMBOLS, Source, brief

MISS = object()
"""What an entry point returns when a guard fails."""

_VARIABLE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![.\w])v\d+\b""")  # or a string, to skip it
_MAX_INLINED = 200
_GRADIENT_TESTS = {
    "stopped": "not {0}.requires_grad",
    "leaf": "{0}.is_leaf",
    "result": "{0}.requires_grad and not {0}.is_leaf",
}


class Namespace:
    """The globals of generated code."""

    def __init__(self) -> None:
        self.globals: dict[str, object] = {"MISS": MISS, "__name__": __name__}
        self._names: dict[int, str] = {}

    def constant(self, value: object) -> str:
        """An expression for `value` itself."""
        if value is None or type(value) in (bool, str) or (type(value) is int and 0 <= value < 2**63):
            return repr(value)
        return self._named(value)

    def _named(self, value: object) -> str:
        if id(value) not in self._names:
            self._names[id(value)] = name = f"c{len(self._names)}"
            self.globals[name] = value
        return self._names[id(value)]

    def define(self, parameters: Sequence[str], body: Iterable[str]) -> Callable[..., Any]:
        lines = [f"def generated({', '.join(parameters)}):", *(f" {line}" for line in body)]
        exec(compile("\n".join(lines), "<jitgraph generated>", "exec"), self.globals)
        function = self.globals.pop("generated")
        assert callable(function)
        return function


def tuple_of(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class _Step(NamedTuple):
    code: str
    subject: Source
    guard: Guard | None  # None for an assignment


class Emitter(Namespace):
    """Writes an entry point: a function of (function, args, kwargs) that returns MISS unless every guard holds."""

    def __init__(self, checks: Iterable[Guard], arguments: int) -> None:
        super().__init__()
        unpack = f"[{', '.join(f'x{index}' for index in range(arguments))}] = args"
        self._steps = [_Step(unpack, sources.Parameter("the number of arguments", "args"), None)]
        self._variables: dict[Source, str] = {}
        self.check(checks)

    def check(self, checks: Iterable[Guard]) -> None:
        for guard in checks:
            self._steps.append(_Step(self._condition(guard), guard.subject, guard))

    def variable(self, source: Source) -> str:
        """A name for what `source` gives at the start of the call. If finding that raises, the guards have failed."""
        match source:
            case sources.Parameter(_, name):
                return name
            case sources.Argument(_, index):
                return f"x{index}"
            case sources.Fixed(_, value):
                return self.constant(value)
        if source not in self._variables:
            expression = self._expression(source)
            self._variables[source] = name = f"v{len(self._variables)}"
            self._steps.append(_Step(f"{name} = {expression}", source, None))
        return self._variables[source]

    def _expression(self, source: Source) -> str:
        match source:
            case sources.Attribute(_, owner, name):
                is_plain = name.isidentifier() and not keyword.iskeyword(name)
                return f"{self.variable(owner)}.{name}" if is_plain else f"getattr({self.variable(owner)}, {name!r})"
            case sources.Item(_, owner, key):
                return f"{self.variable(owner)}[{self.variable(key)}]"
            case sources.ValueOf(_, tensor):
                return "{0}._value if {0}._view is None else {1}({0})".format(
                    self.variable(tensor), self.constant(value_of)
                )
        assert isinstance(source, sources.Computed)
        arguments, function = [self.variable(argument) for argument in source.arguments], source.function
        if isinstance(function, sources.Fixed) and isinstance(function.value, Hashable):
            if symbol := OPERATOR_SYMBOLS.get(function.value):
                return f" {symbol} ".join(arguments)
            if function.value is sources.as_tuple:
                return tuple_of(arguments)
        count = len(arguments) - len(source.keywords)
        named = [f"**{{{key!r}: {value}}}" for key, value in zip(source.keywords, arguments[count:])]
        return f"{self.variable(function)}({', '.join([*arguments[:count], *named])})"

    def _condition(self, guard: Guard) -> str:
        subject = self.variable(guard.subject)
        match guard:
            case guards.Same(_, _, other, holds):
                return f"{subject} is {'' if holds else 'not '}{self.variable(other)}"
            case guards.OfType(_, _, kind):
                return f"type({subject}) is {self.constant(kind)}"
            case guards.Equal(_, _, other):
                return self._equality(subject, other.value)
            case guards.Length(_, _, length):
                return f"len({subject}) == {length}"
            case guards.Contains(_, _, key, holds):
                return f"{self.variable(key)} {'in' if holds else 'not in'} {subject}"
            case guards.Truth(_, _, holds):
                return subject if holds else f"not {subject}"
            case guards.Shaped(_, _, dtype, sizes):
                shape = tuple_of(str(size) if isinstance(size, int) else self.variable(size) for size in sizes)
                return "{0}.shape == {1} and ({0}.dtype is {2} or {0}.dtype == {2})".format(
                    subject, shape, self.constant(dtype)
                )
            case guards.Gradient(_, _, status):
                return _GRADIENT_TESTS[status].format(subject)
            case guards.NoGradient():
                return f"not ({subject} if {subject}._view is None else {subject}._view.root)._is_gradient"
            case guards.Cleared(_, _, zeros):
                usual = f"{subject}.grad._value.data is {self.variable(zeros)} or " if zeros else ""
                return f"{subject}.grad is None or {usual}{subject}.is_blank"
        assert isinstance(guard, guards.Lacks) and isinstance(guard.subject, sources.Fixed)
        if len(guard.names) == 1:
            return f"{min(guard.names)!r} not in {self.constant(vars(guard.subject.value))}"
        return f"{self.constant(vars(guard.subject.value).keys())}.isdisjoint({self.constant(guard.names)})"

    def _equality(self, subject: str, value: object) -> str:
        if isinstance(value, complex | np.complexfloating):
            return f"type({subject}) is {self.constant(type(value))} and repr({subject}) == {repr(value)!r}"
        if type(value) is int and -5 <= value <= 256:  # Python keeps one object for each
            return f"{subject} is {self._named(value)}"
        constant, is_float = self._named(value), isinstance(value, float | np.floating)
        same = f"{subject} == {constant}"
        if isinstance(value, float | np.floating) and (value == 0 or math.isnan(value)):
            same = f"repr(float({subject})) == {repr(float(value))!r}"
        typed = f"type({subject}) is {self.constant(type(value))} and {same}"
        return f"{subject} is {constant} or {typed}" if is_float or type(value) in (int, str) else typed

    def entry_point(self, body: Iterable[str], prelude: Iterable[str] = ()) -> Callable[..., Any]:
        body, checks = list(body), []
        shortened = _in_few_variables(list(self._shortened(body)), body)
        for is_guard, steps in itertools.groupby(shortened, lambda step: step.guard is not None):
            codes = [step.code for step in steps]
            if is_guard:
                codes = [f"if not ({' and '.join(f'({code})' for code in codes)}): return MISS"]
            checks += [f" {code}" for code in codes]
        parameters = ["function", "args", "kwargs", "record=None"]
        return self.define(parameters, [*prelude, "try:", *checks, "except Exception: return MISS", *body])

    def _shortened(self, body: list[str]) -> Iterator[_Step]:
        """The steps in less bytecode, since a deep model has thousands and they run with cold caches."""
        fetched = {
            (step.subject.owner, step.subject.key) for step in self._steps if isinstance(step.subject, sources.Item)
        }
        steps = [
            step
            for step in self._steps  # fetching an item fails by itself if it is missing
            if not (
                isinstance(step.guard, guards.Contains)
                and step.guard.holds
                and (step.subject, step.guard.key) in fetched
            )
        ]
        uses = collections.Counter(
            name for code in (*(s.code for s in steps), *body, *body) for name in _VARIABLE.findall(code)
        )
        inlined: dict[str, str] = {}
        for step in steps:
            code = _VARIABLE.sub(lambda match: inlined.pop(match[0], match[0]), step.code)
            name, _, expression = code.partition(" = ")
            if step.guard is None and uses[name] == 2 and _VARIABLE.fullmatch(name) and len(expression) < _MAX_INLINED:
                inlined[name] = f"({expression})"
            else:
                yield step._replace(code=code)

    def first_failure(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, str]:
        """How many steps these arguments pass, and the first one that they fail, in words."""
        scope = {**self.globals, "function": function, "args": args, "kwargs": kwargs}
        for index, (code, subject, guard) in enumerate(self._steps):
            try:
                if guard is None:
                    exec(code, scope)
                elif not eval(code, scope):
                    now = _found(guard, eval(self.variable(subject), scope))
                    return index, f"`{subject.label}` was {guard.was}" + (f", and is now {now}" if now else "")
            except Exception:
                return index, f"`{subject.label}` has changed"
        return len(self._steps), "its program was evicted"


def _in_few_variables(steps: list[_Step], body: list[str]) -> Iterator[_Step]:
    """A variable that is no longer needed is used again. What it held is then released while it is in the cache."""
    kept = {name for line in body for name in _VARIABLE.findall(line)}
    mentioned = [_VARIABLE.findall(step.code) for step in steps]
    last = {name: index for index, names in enumerate(mentioned) for name in names}
    renamed: dict[str, str] = {}
    free: list[str] = []
    for index, (step, names) in enumerate(zip(steps, mentioned)):
        for name in names:
            if name[0] == "v" and name not in kept and name not in renamed:
                renamed[name] = free.pop() if free else name
        yield step._replace(code=_VARIABLE.sub(lambda match: renamed.get(match[0], match[0]), step.code))
        free += [renamed[name] for name in dict.fromkeys(names) if name in renamed and last[name] == index]


def _found(guard: Guard, value: Any) -> str:
    match guard:
        case guards.Shaped():
            return f"{value.dtype.name}{list(value.shape)}"
        case guards.Length():
            return f"of length {len(value)}"
        case guards.Equal() if isinstance(value, list | tuple | frozenset):
            return ""
        case guards.Same(other=sources.Fixed(), holds=True) | guards.OfType() | guards.Equal():
            return brief(value)
    return ""
