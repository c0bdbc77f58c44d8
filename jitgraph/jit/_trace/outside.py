"""The objects that a trace has reached from outside, and the guard that each one needs.

A number or a string is guarded by value. Any other object is guarded by type, and what is inside it only when the
traced code looks there, so two objects that read alike share a program.
"""

from __future__ import annotations

import collections
import datetime
import decimal
import functools
import itertools
import types
import weakref
from typing import Any

import numpy as np

from jitgraph._core.gradients import GradSlot, Hook
from jitgraph._core.tensor import Tensor
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace import sources
from jitgraph.jit._trace.guards import Equal, Guards, Length, OfType, Same
from jitgraph.jit._trace.numbers import Numbers, is_stageable
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, Kind, is_library, is_traced, kind_of
from jitgraph.jit._trace.sources import Known, Source, attribute_of, brief, computed, item_of
from jitgraph.jit._trace.speculation import Guess, Speculation
from jitgraph.jit._trace.stand_ins import Host

_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_EQUAL_BUT_UNLIKE = (range, decimal.Decimal, datetime.datetime, datetime.time, np.datetime64, np.timedelta64)
_GUARDED_INSIDE = (Tensor, list, functools.partial, GradSlot, Hook)


class Outside:
    def __init__(self, guards: Guards, speculation: Speculation, numbers: Numbers) -> None:
        self._guards, self._speculation, self._numbers = guards, speculation, numbers
        self.known: dict[int, Known] = {}
        self.hosted: dict[int, Host] = {}  # the objects that only callbacks touch
        self.compared: dict[int, Source] = {}  # those whose identity the traced code has told apart
        self.changing: set[int] = set()  # arrays that the guards compute from what keeps changing
        self.viewed: dict[int, Source] = {}  # for a view that the guards take, the array that it is taken of
        self._pinned: set[int] = set()
        self._tuples: dict[int, tuple[object, list[Known]]] = {}  # by what the traced code was given
        self._values: dict[int, list[Known]] = {}  # by identity, where each number or string was found

    def source(self, value: object) -> Source | None:
        """Where `value` came from, or None if the trace made it."""
        known = self.known.get(id(value))
        return known.source if known else None

    def register(self, value: object, source: Source) -> None:
        """Note where `value` is found. If it was seen elsewhere, the two places must go on holding one object."""
        first = self.known.setdefault(id(value), Known(value, source)).source
        if first != source:
            self._guards.require(Same(source, f"the same object as `{first.label}`", first))

    def find(self, value: object, label: str = "") -> Source:
        """How every call finds `value`, a key: from its parts that come from outside, and the others as they are."""
        if source := self.source(value):
            return source
        if type(value) is tuple and not ATOMS.issuperset(map(type, value)):
            return computed(sources.as_tuple, *map(self.find, value), label=label or "a key")
        return sources.fixed(value, label)

    def fixed(self, value: object, label: str) -> Source:
        """The source of an object that needs no path, such as a module or a class."""
        if id(value) not in self.known:
            self.known[id(value)] = Known(value, sources.Fixed(label, value))
            self._pinned.add(id(value))
        return self.known[id(value)].source

    def pin(self, value: object) -> None:
        """The program holds on to `value` itself."""
        if (source := self.source(value)) and id(value) not in self._pinned:
            self._pinned.add(id(value))
            self._same(value, source)

    def compare(self, value: object) -> None:
        """The traced code depends on which other objects `value` is the same as, as it does for a key."""
        if isinstance(value, _BOUND):
            self.compare(value.__self__)
        elif source := self.source(value):
            self.compared[id(value)] = source

    def _same(self, value: object, source: Source) -> None:
        self._guards.require(Same(source, brief(value), sources.fixed(value)))

    def _of_type(self, kind: type, source: Source) -> None:
        self._guards.require(OfType(source, f"a {kind.__name__}", kind))

    def equal(self, value: object, source: Source, was: str = "") -> None:
        self._guards.require(Equal(source, was or brief(value), sources.fixed(value)))

    def length(self, source: Source, length: int) -> None:
        self._guards.require(Length(source, f"of length {length}", length))

    def attribute(self, owner: object, source: Source, name: str) -> Any:
        return self.admit(getattr(owner, name), attribute_of(source, name))

    def item(self, value: object, source: Source, index: int) -> Any:
        return self.admit(value, item_of(source, index))

    def key(self, key: object, source: Source) -> None:
        """Guard a key of a dict. Unlike other values, it is never staged."""
        if type(key) is tuple:
            self._of_type(tuple, source)
            self.length(source, len(key))
            for index, part in enumerate(key):
                self.key(part, item_of(source, index))
        elif kind_of(type(key)) is Kind.VALUE:
            self._value(key, source)
        else:
            self.admit(key, source)
            self.compare(key)

    def admit(self, value: Any, source: Source) -> Any:
        """Guard a value read from outside, and return what the traced code should see."""
        cls, kind = type(value), kind_of(type(value))
        if cls in weakref.ProxyTypes:
            refuse(f"`{source.label}` is a weak proxy, which hides the object that it stands for")
        if value is None or cls is bool or (cls is tuple and not value):
            self._same(value, source)
        elif _is_constant(value):
            self._same(value, source)
            if isinstance(value, types.ModuleType) and not self._speculation.assume(Guess.PRIVATE, value.__name__):
                return self._host(value, source)
        elif is_stageable(value):
            self._values.setdefault(id(value), []).append(Known(value, source))
            return self._numbers.admit(value, source)
        elif kind is Kind.VALUE:
            self._values.setdefault(id(value), []).append(Known(value, source))
            self._value(value, source)
            if cls.__dictoffset__:  # a subclass of a number or a string may have attributes
                self.register(value, source)
        elif isinstance(value, tuple):
            return self._tuple(value, source)
        elif cls is slice:
            self._of_type(cls, source)
            return slice(*(self.attribute(value, source, name) for name in ("start", "stop", "step")))
        elif cls in _BOUND:
            return self._method(value, source)
        elif kind is Kind.FOREIGN or id(value) in self.hosted or self._is_handed_over(value, source):
            return self._host(value, source)
        else:
            if id(value) not in self.known:
                self._function(value, source) if cls is types.FunctionType else self._of_type(cls, source)
            self.register(value, source)
            if kind is Kind.LIBRARY and not isinstance(value, _GUARDED_INSIDE):
                self.pin(value)  # its methods are not rewritten, so what they read in it has no guard
        return value

    def _value(self, value: object, source: Source) -> None:
        self.equal(value, source)
        members = list(value) if isinstance(value, frozenset) else []
        if isinstance(value, _EQUAL_BUT_UNLIKE) or not all(type(member) is str for member in members):
            self.equal(_form(value), computed(_form, source, label=source.label))
        for index, member in enumerate(members):  # they stay in the set, but what they hold may change
            if not (is_plain_data(member) or _is_constant(member)):
                self.key(member, item_of(computed(list, source), index, f"a member of {source.label}"))
        self.note_decimal(value)

    def note_decimal(self, value: object) -> None:
        """Arithmetic on decimals is done while tracing, as the thread's context says."""
        if isinstance(value, decimal.Decimal):
            self.equal(_decimal_context(), computed(_decimal_context, label="decimal.getcontext()"), "set otherwise")

    def _is_handed_over(self, value: object, source: Source) -> bool:
        """Whether callbacks are to own a container: one changes it, or it is a history that grows and is read."""
        if id(value) in self.known or not isinstance(value, MUTABLE_CONTAINERS):
            return False
        if not self._speculation.assume(Guess.PRIVATE, source.label):
            return True
        if isinstance(value, np.ndarray):
            return False
        place = source.label, "content"
        is_growing = place in self._speculation.history.changing and is_plain_data(value)
        return is_growing and self._speculation.assume(Guess.INPUT, place)

    def note_length(self, value: object, source: Source, length: int) -> None:
        """The whole of a container is read. If it has kept growing, one program for each length would never do."""
        seen = self._speculation.history.values_at((source.label, "length"), (id(value), length))
        if len(seen) == 3 and len({entry[0] for entry in seen if isinstance(entry, tuple)}) == 1:
            self._speculation.expect_changes((source.label, "content"))

    def _host(self, value: object, source: Source) -> Host:
        if id(value) not in self.known:
            self._of_type(type(value), source)
        self.register(value, source)
        return self.hosted.setdefault(id(value), Host(self.known[id(value)], type(value)))

    def _method(self, method: Any, source: Source) -> Any:
        self._of_type(type(method), source)
        self.attribute(method, source, "__func__" if type(method) is types.MethodType else "__name__")
        label = "self" if kind_of(type(method.__self__)) is Kind.RECORD else f"{source.label}.__self__"
        owner = method.__self__
        if is_stageable(owner):
            self.equal(owner, attribute_of(source, "__self__", label))
        elif type(self.admit(owner, attribute_of(source, "__self__", label))) is Host:
            return Host(Known(method, source), type(method))
        return method

    def _tuple(self, value: tuple[object, ...], source: Source) -> tuple[object, ...]:
        self._of_type(type(value), source)
        self.length(source, len(value))
        items = [self.item(item, source, index) for index, item in enumerate(value)]
        seen = value if all(a is b for a, b in zip(items, value)) else tuple.__new__(type(value), items)
        self._tuples.setdefault(id(seen), (seen, []))[1].append(Known(value, source))
        if type(value).__dictoffset__:
            mapping = self.admit(vars(value), attribute_of(source, "__dict__", f"{source.label}."))
            setattr(seen, "__dict__", mapping)  # noqa: B010
        return seen

    def source_of_tuple(self, value: object) -> Source | None:
        return self._tuples[id(value)][1][0].source if id(value) in self._tuples else None

    def guard_one_tuple(self, value: tuple[object, ...]) -> None:
        """It was found in all its places, so any of them serves only while they hold one tuple."""
        first, *others = self._tuples[id(value)][1]
        for known in others if value else ():
            self._guards.require(Same(known.source, f"the same as `{first.source.label}`", first.source))

    def are_one_tuple(self, a: object, b: object) -> bool:
        """`a is b`. Tuples are guarded by their items, and by their identity only once that is asked for."""
        places = [self._tuples.get(id(side), (side, []))[1] for side in (a, b)]
        return self._are_one(places) if all(places) else a is b

    def are_one_value(self, a: Any, b: Any) -> bool:
        """`a is b` for numbers or strings, which may be inputs. Their own guards let an equal one pass."""
        numbers = self._numbers
        places = [[numbers.inputs[x.source]] if numbers.is_input(x) else self._values.get(id(x)) for x in (a, b)]
        own = [[Known(x, item_of(sources.fixed((x,)), 0))] for x in (a, b)]  # in a tuple, or it would be a literal
        return self._are_one([found or made for found, made in zip(places, own)]) if any(places) else a is b

    def _are_one(self, places: list[list[Known]]) -> bool:
        for (first, source), (second, other) in itertools.product(*places):
            self._guards.require(Same(source, f"compared with `{other.label}`", other, first is second))
        return places[0][0].example is places[1][0].example

    def _function(self, function: types.FunctionType, source: Source) -> None:
        # By code, not identity: a closure or a lambda may be made anew for every call.
        self._of_type(types.FunctionType, source)
        for name in ("__code__", "__globals__"):
            found = sources.fixed(getattr(function, name))
            self._guards.require(Same(attribute_of(source, name, source.label), brief(function), found))

    def content(self, array: np.ndarray[Any, Any], source: Source) -> None:
        """Guard every element of an array."""
        self.equal(_content(array), computed(_content, source, label=source.label), "an array with other values")

    def keeps_changing(self, array: np.ndarray[Any, Any], source: Source) -> bool:
        """Whether to compute with an array on every call, and not once with its content guarded."""
        place = source.label, "content"
        return id(array) in self.changing or self._speculation.generalises(place, hash(_content(array)), at=2)


def _form(value: object) -> object:
    """What tells two equal ones apart."""
    return list(map(type, value)) if isinstance(value, frozenset) else repr(value)


def _decimal_context() -> tuple[int, str]:
    return decimal.getcontext().prec, decimal.getcontext().rounding


def _content(array: np.ndarray[Any, Any]) -> tuple[object, ...]:
    return array.dtype, array.shape, array.strides, array.tobytes()  # strides decide what is a view


def is_plain_data(value: object) -> bool:
    if isinstance(value, collections.deque):
        return all(not item._value.requires_grad if isinstance(item, Tensor) else is_plain_data(item) for item in value)
    if type(value) in (list, tuple, set, dict, collections.OrderedDict, collections.defaultdict):
        assert isinstance(value, list | tuple | set | dict)
        return all(map(is_plain_data, value.items() if isinstance(value, dict) else value))
    return type(value) in ATOMS or (isinstance(value, np.generic | np.ndarray) and not isinstance(value, np.void))


def _is_constant(value: object) -> bool:
    """Whether `value` is a module, a class, or a function whose behaviour is fixed by its identity."""
    if type(value) is types.FunctionType:
        return not is_traced(value) or (is_library(value) and value.__closure__ is None)
    if type(value) is types.BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    return type(value) is object or kind_of(type(value)) is Kind.CONSTANT
