"""Python source that makes a traced value again, as a real object, from the values that a program computes."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.jit._control import layout
from jitgraph.jit._errors import refuse
from jitgraph.jit._rewrite import is_nested_in_rewritten
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.emitter import Namespace
from jitgraph.jit._trace.journal import NOTHING, UNBOUND
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, Kind, kind_of
from jitgraph.jit._trace.slots import CellSlot, DequeSlot, ListSlot, entries, get_attribute, set_attribute, set_key
from jitgraph.jit._trace.sources import Known, Source
from jitgraph.jit._trace.stand_ins import DynamicList, Either, Host, Indexed, StandIn, Text
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.tree_specs import Kept, walk


class Rebuilder:
    """In the statements, `r{i}` is the Value of `values[i]`, and `log` is the log of the call."""

    def __init__(self, trace: Trace, namespace: Namespace) -> None:
        self.trace, self.constant = trace, namespace.constant
        self.values: list[Value] = []
        self.statements: list[str] = []
        self.built: dict[int, tuple[object, str]] = {}
        self._tuples: dict[int, tuple[object, str]] = {}  # like `built`, but no one can change these
        self._rows: dict[Value, str] = {}
        self._count = 0
        self.nesting = 0  # of the blocks that are open

    def reference(self, source: Source) -> str:
        """An expression for an outside object."""
        raise NotImplementedError

    def tensor(self, tensor: Tensor) -> str:
        raise NotImplementedError

    def cannot_rebuild(self, value: object) -> NoReturn:
        raise NotImplementedError

    def rows(self, column: Value) -> str:
        """An expression for the list of the rows of `column`."""
        return self.call(rows_of, self.output(column))

    def outside(self, value: object, source: Source) -> str:
        return self.reference(source)

    def output(self, value: Value) -> str:
        if value in self._rows:
            return self._rows[value]
        self.values.append(value)
        return f"r{len(self.values) - 1}"

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def name(self, expression: str) -> str:
        self._count += 1
        self.statements.append(f"o{self._count} = {expression}")
        return f"o{self._count}"

    def declare(self, value: object, expression: str) -> str:
        self.built[id(value)] = value, self.name(expression)
        return self.built[id(value)][1]

    def unify_shared(self, tensor: Tensor, name: str) -> None:
        """Let `name` be the very tensor that a callback gave, or may have kept."""
        paths = self.trace.paths
        # No op can take the values of a list's item, which stand for all its rows.
        codes = paths.chosen[id(tensor)].code if self.nesting else paths.every_code(tensor)
        assert codes is not None
        self.statements.append(f"{name} = log.shared({self.output(codes)}.data, {name})")

    def rebuild(self, value: Any) -> str:
        """An expression for what `value` stands for on each call."""
        if id(value) in self.built:
            return self.built[id(value)][1]
        if isinstance(value, Tensor):
            return self.tensor(value)
        if source := self.trace.outside.source(value):
            return self.outside(value, source)
        if self._has_class_state(value if isinstance(value, type) else type(value)):
            self.cannot_rebuild(value)
        if self.trace.names.pieces(value):
            refuse("a call to Python is given the automatic name of something new, known only when the call has ended")
        if _is_constant(value):
            return self.constant(value)
        match value:
            case Scalar():
                return self._number(value)
            case Either():
                return f"({self.items(value.options)})[{self.output(value.selector)}.data]"
            case Text():
                return self.call(value.render, *map(self.rebuild, value.operands))
            case Host(place=Known(_, found)):
                return self.reference(found)
            case Host(place=Value() as handle):
                return f"log.find({self.output(handle)}.data)"
            case Indexed() | DynamicList():
                value.explain()
            case tuple():
                return self._tuple(value)
            case slice():
                return f"slice({self.items((value.start, value.stop, value.step))})"
            case types.MethodType():
                return self.call(types.MethodType, self.rebuild(value.__func__), self.rebuild(value.__self__))
            case types.BuiltinMethodType() | types.MethodWrapperType():
                return f"getattr({self.rebuild(value.__self__)}, {value.__name__!r})"
        return self.mutable(value)

    def _tuple(self, value: tuple[object, ...]) -> str:
        if id(value) in self._tuples:
            return self._tuples[id(value)][1]
        items = f"({self.items(value)})"
        made = items if type(value) is tuple else f"tuple.__new__({self.constant(type(value))}, {items})"
        if objects.namespace(value):
            self._fill(value, made := self.declare(value, made))
        elif not self.nesting:
            self._tuples[id(value)] = value, (made := self.name(made))
        return made

    def _has_class_state(self, kind: type) -> bool:
        """One class serves every call that defines it, so it must hold nothing that belongs to a call."""
        if kind not in self.trace.own_classes:
            return False
        held = [x for name, x in vars(kind).items() if not name.endswith("__")]
        functions = (getattr(x, "fget", None) or getattr(x, "__func__", x) for x in vars(kind).values())
        cells = (cell for function in functions for cell in getattr(function, "__closure__", None) or ())
        held += [get_attribute(cell, "cell_contents") for cell in cells if not self.trace.outside.source(cell)]
        is_outside = self.trace.outside.source
        return any(isinstance(x, (*MUTABLE_CONTAINERS, Tensor, Scalar, StandIn)) and not is_outside(x) for x in held)

    def _number(self, number: Scalar) -> str:
        if self.trace.numbers.is_input(number):
            known = self.trace.numbers.known(number)
            assert known
            return self.reference(known.source)
        item = f"{self.output(number.value)}.data.item()"
        return self.call(number.numpy_type, item) if number.numpy_type else item

    def items(self, items: Iterable[object]) -> str:
        return "".join(f"*{self._dynamic(x)}, " if type(x) is DynamicList else f"{self.rebuild(x)}, " for x in items)

    def mutable(self, value: Any) -> str:
        """A new object with the content of `value`. It is declared before it is filled, since it may hold itself."""
        kind = type(value)
        self.trace.aliases.reading(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            name = self._array(value)
            if not value.flags.writeable:
                self.statements.append(f"{name}.flags.writeable = False")
            return name
        if kind is set:
            return self.declare(value, f"set([{self.items(value)}])")
        if kind is collections.deque:
            return self.declare(value, self.call(kind, f"[{self.items(DequeSlot(value).read())}]", str(value.maxlen)))
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.CellType:
            name = self.declare(value, self.call(kind))
            content = self.rebuild(CellSlot(value, "a variable").read())
            self.statements.append(self.call(set_attribute, name, "'cell_contents'", content))
            return name
        if kind is functools.partial:
            parts = f"*{self.rebuild(value.args)}", f"**{self.rebuild(value.keywords)}"
            name = self.declare(value, self.call(kind, self.rebuild(value.func), *parts))
        elif held := self.trace.containers.views.get(id(value)):
            return f"{self.rebuild(held.owner)}.{held.name}()"
        elif isinstance(value, BaseException):
            name = self.declare(value, f"{self.constant(kind)}.__new__({self.constant(kind)})")
            for field in ("args", "__cause__", "__context__", "__suppress_context__", *objects.error_fields(value)):
                self.statements.append(f"{name}.{field} = {self.rebuild(getattr(value, field))}")
        elif isinstance(value, list | dict) or objects.is_record(value):
            name = self.declare(
                value, "[]" if kind is list else self.call(objects.assemble, self.constant(kind), "()", "()")
            )
        else:
            self.cannot_rebuild(value)
        self._fill(value, name)
        return name

    def _array(self, array: np.ndarray[Any, Any]) -> str:
        """Views of one array go on sharing its memory."""
        base = array.base
        if type(base) is not np.ndarray or not base.flags.forc or self.trace.outside.source(base):
            return self.declare(array, f"{self.constant(array.copy(order='K'))}.copy(order='K')")
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        parts = repr(array.shape), self.constant(array.dtype), self.rebuild(base), str(offset), repr(array.strides)
        return self.declare(array, self.call(np.ndarray, *parts))

    def _fill(self, value: Any, name: str) -> None:
        if isinstance(value, list):
            self.statements.append(f"list.extend({name}, ({self.items(ListSlot(value).items())}))")
        elif isinstance(value, dict):
            for key, item in entries(value).items():
                self.statements.append(self.call(set_key, name, self.rebuild(key), self.rebuild(item)))
            if isinstance(value, collections.defaultdict):
                self.statements.append(f"{name}.default_factory = {self.rebuild(value.default_factory)}")
        if objects.is_own_namespace(value):
            self.statements.append(self.call(set_attribute, name, "'__dict__'", name))
        elif type(value) not in (list, dict, Size) and (content := objects.fields(value)):
            self.statements.append(
                self.call(objects.fill, name, repr(tuple(content)), f"({self.items(content.values())})")
            )

    def _function(self, function: types.FunctionType) -> str:
        cells = function.__closure__ or ()
        fresh = [cell for cell in cells if id(cell) not in self.built and not self.trace.outside.source(cell)]
        for cell in fresh:  # a function may refer to itself
            self.declare(cell, self.call(types.CellType))
        code, scope = self.constant(function.__code__), self.constant(function.__globals__)
        parts = code, scope, "None", self.rebuild(function.__defaults__), f"({self.items(cells)})"
        name = self.declare(function, self.call(types.FunctionType, *parts))
        for cell in fresh:
            content = self.rebuild(CellSlot(cell, "a variable").read())
            self.statements.append(self.call(set_attribute, self.rebuild(cell), "'cell_contents'", content))
        for field in ("__name__", "__qualname__", "__doc__", "__kwdefaults__"):
            self.statements.append(f"{name}.{field} = {self.rebuild(getattr(function, field))}")
        self._fill(function, name)
        return name

    def _dynamic(self, items: DynamicList) -> str:
        """A function makes one item from row `index` of each column."""
        self.trace.aliases.reading(layout.require_stacked(items))
        extent, index = self.output(items.columns[0]), f"index{len(self._rows)}"
        columns = layout.taken(items.element, items.columns[1:])
        rows = [Value(column.type.with_shape(column.shape[1:])) for column in columns]
        for row, column in zip(rows, columns):
            self._rows[row] = f"{self.name(self.rows(column))}[{index}]"
        for part in walk(items.element):  # these are the same object in every item
            if isinstance(part, Kept):
                self.rebuild(part.value)
        self.share(items)
        with self.block() as body:
            item = self.rebuild(layout.build(items.element, iter(rows), "an item"))
        self._count += 1
        self.statements += [f"def item{self._count}({index}):", *(f" {line}" for line in body), f" return {item}"]
        return f"map(item{self._count}, range({extent}.shape[0]))"

    def share(self, items: DynamicList) -> None:
        """Declare whatever else several of `items` may be."""

    @contextmanager
    def block(self) -> Iterator[list[str]]:
        """Collect the statements of a nested block."""
        outer, self.statements = self.statements, []
        self.nesting += 1
        try:
            yield self.statements
        finally:
            self.statements = outer
            self.nesting -= 1


def _is_constant(value: object) -> bool:
    if type(value) is types.FunctionType:
        return not is_nested_in_rewritten(value.__code__)
    if type(value) is types.BuiltinFunctionType:
        return isinstance(value.__self__, types.ModuleType | type | None)
    is_marker = value is UNBOUND or value is NOTHING or type(value) is object
    return is_marker or kind_of(type(value)) in (Kind.VALUE, Kind.CONSTANT)


def rows_of(column: Value) -> list[Value]:
    return [ops.row(column, index) for index in range(len(column.array))]
