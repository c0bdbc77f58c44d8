"""What a trace remembers about the statements that it is inside: handlers, iterators and callbacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.ir.builder import Builder
from jitgraph.ir.graph import Node, Value
from jitgraph.jit._errors import Line
from jitgraph.jit._trace.sources import Source


@dataclass
class Route:
    """The way through the outermost branches of a `try`, which are numbered as they are met."""

    outcomes: Mapping[int, bool]
    builder: Builder | None = None
    met: int = 0
    raising: tuple[int, Value, int] | None = None  # the first that raises for a handler, its test, the nodes before it


@dataclass
class Handlers:
    open: list[Callable[[], Any]] = field(default_factory=list)  # each gives the types that an open `try` catches
    handled: int = 0  # how many exceptions were staged that one of them would catch
    route: Route | None = None
    raised: list[BaseException] = field(default_factory=list)  # by the user's own `raise`
    cover_a_fault: bool = False  # a handler, a `finally` or a `with` would see a fault of the program

    def is_deliberate(self, error: BaseException) -> bool:
        return any(error is raised for raised in self.raised)


@dataclass(frozen=True)
class GeneratorCall:
    original: FunctionType
    rewritten: FunctionType
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass
class Iterators:
    generators: dict[Generator[Any, Any, Any], GeneratorCall] = field(default_factory=dict)
    strides: dict[object, Any] = field(default_factory=dict)  # of each `itertools.count`
    spent: list[object] = field(default_factory=list)  # by a loop that a tensor condition may have left early
    broken: list[object] = field(default_factory=list)  # each `map` or `filter` that a caught error may have ended
    shifts: Counter[int] = field(default_factory=Counter)  # how often the items of each deque have moved


@dataclass
class Regions:
    first_inner_symbol: int = 0  # symbols from this number on belong to the innermost region
    freed: list[Node] = field(default_factory=list)  # by `backward` inside a region
    has_rolled: bool = False
    write_and_raise: bool = False  # some path does, and the program holds none of its writes
    is_sketching: bool = False  # the open pass will be thrown away, so inner loops need not settle
    sketches: int = 0  # how many of those have been only sketched
    worth_rolling: dict[Line, bool] = field(default_factory=dict)  # for sketches
    # By line and kinds of carry: the shapes that a loop's carries last settled on, so that it may start from those.
    varying: dict[Hashable, list[list[Hashable]]] = field(default_factory=dict)


@dataclass
class Callbacks:
    ticket: Value | None = None  # the input by which they find the log of their call
    references: dict[Source, int] = field(default_factory=dict)  # the outside objects that the log holds for them
    observed: dict[Hashable, Line] = field(default_factory=dict)  # the sites whose results the program computes with
    unobserved: list[Line] = field(default_factory=list)  # those of them that have never run
    lent: list[tuple[object, Line]] = field(default_factory=list)  # Python code that they may run
    kept: list[object] = field(default_factory=list)  # that of it which their results may run later
    held: list[tuple[object, list[object], Line]] = field(default_factory=list)  # by their results, with its content
    copied: dict[int, object] = field(default_factory=dict)  # the trace's own objects, of which they get copies
    read_ahead: dict[int, Tensor] = field(default_factory=dict)  # the arrays among their results that `vmap` is given
    count: int = 0  # how many have been staged
    acts: int = 0  # how many of those may act on the world
    are_repeatable: bool = True
    lend_gradients: bool = False
    float_errors: Mapping[str, object] = field(default_factory=np.geterr)  # how NumPy treated them at the start
