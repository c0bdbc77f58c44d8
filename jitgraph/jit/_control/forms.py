"""Forms: how a Python value is laid out over IR values, so that it can leave a branch or go round a loop.

`freeze` takes the form of a value, `join` finds a form that fits two, `flatten` lays a frozen value out in a joined
form, and `build` makes the Python value again from the results of the branch or loop.
"""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Size, Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import BOOL, FLOAT64, INT64, TensorType, extent_type, replace_axis
from jitgraph.jit._control.arm import next_symbol_number
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.guards import Source
from jitgraph.jit._trace.journal import NOTHING
from jitgraph.jit._trace.slots import KeySlot, ListContent, ListSlot, entries
from jitgraph.jit._trace.stand_ins import Either, Indexed, Run, Text
from jitgraph.jit._trace.state import current

NUMBER_TYPES = {bool: BOOL, int: INT64, float: FLOAT64, np.float64: FLOAT64}


@dataclass(eq=False)
class Kept:
    """An object from before the region. It needs no values unless it meets a different one; then `inside` is used."""

    value: Any
    inside: Leaf | Group | None = None


@dataclass(eq=False)
class Leaf:
    """One IR value, held by a Tensor, as a Python number, or bare."""

    holder: type
    type: TensorType
    requires_grad: bool = False
    value: Any = None  # in a frozen form: a Value or a Python number
    origins: tuple[Any, ...] = ()
    leaf_of: Any = None  # the gradient slot, if this is the value of one and the same leaf tensor on every path
    varying: frozenset[int] = frozenset()  # the axes whose size may differ between paths or trips


@dataclass(eq=False)
class Group:
    """A tuple, list, dict or object. `layout` is whatever must be equal in two of them, besides `kind`."""

    kind: type
    layout: Any
    parts: list[Form]
    origins: tuple[Any, ...] = ()


@dataclass(eq=False)
class Choice:
    options: list[Form]
    selector: Value | None = None


@dataclass(eq=False)
class Rows:
    element: Form
    columns: list[Value] = field(default_factory=list)


def ragged_axis(element: Form) -> int | None:
    """The one axis on which the tensors of a run differ in size. They are then kept concatenated along it."""
    is_ragged = isinstance(element, Leaf) and element.holder is Tensor and len(element.varying) == 1
    return min(element.varying) if isinstance(element, Leaf) and is_ragged else None


def concatenated(stacked: Value, axis: int) -> Value:
    """The rows of `stacked`, joined along their own `axis`."""
    x = ops.move_axis(stacked, 0, axis)
    return ops.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


Form = Kept | Leaf | Group | Choice | Rows


def _is_new(value: Value) -> bool:
    assert context.builder
    return value.depth >= context.builder.depth > 1 and current().journal.depth > 0


def _in_scope(size: dims.Dim, first_inner_symbol: int) -> bool:
    inputs = current().tensors.symbols
    return all(symbol.number < first_inner_symbol or symbol in inputs for symbol in dims.symbols([size]))


def freeze(value: Any, *, inside: bool = True) -> Form:
    """The form of `value` now. With `inside`, what the innermost region made is told apart from what is older."""
    trace, kind = current(), type(value)
    form: Leaf | Group | None = None
    is_new = inside and trace.journal.is_new(value)

    def parts(items: Any) -> list[Form]:
        return [freeze(item, inside=inside) for item in items]

    if isinstance(value, Tensor):
        held = value_of(value)
        form = Leaf(Tensor, held.type, held.requires_grad, held, (root_of(value),))
        if inside:
            form.varying = frozenset(
                a for a, size in enumerate(held.shape) if not _in_scope(size, trace.first_inner_symbol)
            )
    elif isinstance(value, Scalar):
        form = Leaf(Scalar, TensorType(NUMBER_TYPES[value.kind], ()), value=value)
        is_new = inside and (
            _is_new(value.value) if value.dim is None else not _in_scope(value.dim, trace.first_inner_symbol)
        )
    elif kind is Value:
        form, is_new = (
            Leaf(Value, value.type, value.requires_grad, value, leaf_of=value.owner if value.is_leaf else None),
            inside and _is_new(value),
        )
    elif kind in NUMBER_TYPES and (kind is not int or abs(value) < 2**63):
        form = Leaf(Scalar, TensorType(NUMBER_TYPES[kind], ()), value=value)
    elif kind is Either:
        return Choice(parts(value.options), value.selector)
    elif kind is Run:
        trace.aliases.reading(value)
        return Rows(value.element, value.columns)
    elif kind is ListContent:
        return Group(kind, value.appended, parts(value.items))
    elif kind is slice:
        return Group(kind, None, parts((value.start, value.stop, value.step)))
    elif kind is Text:
        return Group(kind, value.render, parts(value.operands))
    elif isinstance(value, tuple):
        return Group(kind, None if kind is tuple else len(value), parts(value))
    elif kind in (list, Size):
        form = Group(kind, None, parts(ListSlot(value).items()), (value,))
    elif kind in (dict, OrderedDict, defaultdict):
        content = entries(value)
        form = Group(kind, (tuple(content), getattr(value, "default_factory", None)), parts(content.values()), (value,))
    elif objects.is_record(value) and (is_new or not trace.outside.source(value)):
        content = objects.fields(value)
        form = Group(kind, tuple(content), parts(content.values()), (value, objects.namespace(value)))
    elif kind is Indexed and is_new:
        value.explain()
    return form if form and is_new else Kept(value, form)


def _same(a: Any, b: Any) -> bool:
    if type(a) is type(b) and type(a) in (int, float, str, bytes, range):
        return repr(a) == repr(b)
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.source is b.source or (a.dim is not None and a.dim == b.dim)
    return a is b


def _open(form: Form) -> Form:
    return form.inside or form if isinstance(form, Kept) else form


def _is_list(form: Form) -> bool:
    return isinstance(form, Group) and form.kind in (list, tuple, Size, ListContent)


def _is_nothing(form: Form) -> bool:
    return isinstance(form, Kept) and form.value is NOTHING


def _alike(a: Form, b: Form) -> bool:
    """Whether one form can fit both without a run-time choice at the top."""
    if isinstance(a, Kept) and isinstance(b, Kept) and _same(a.value, b.value):
        return True
    a, b = _open(a), _open(b)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        return (a.holder, a.type.dtype, a.type.rank) == (b.holder, b.type.dtype, b.type.rank)
    return isinstance(a, Group) and isinstance(b, Group) and a.kind is b.kind and bool(a.layout == b.layout)


def _options(form: Form) -> list[Form]:
    return form.options if isinstance(form, Choice) else [form]


def _origins(a: Leaf | Group, b: Leaf | Group) -> tuple[Any, ...]:
    return tuple({id(origin): origin for origin in (*a.origins, *b.origins)}.values())


def join(a: Form, b: Form) -> Form:
    """A form that fits whatever fits `a` or `b`."""
    if _is_nothing(a) or _is_nothing(b):
        return b if _is_nothing(a) else a
    if isinstance(a, Rows) and isinstance(b, Rows):
        return Rows(join(a.element, b.element))
    if not _alike(a, b):
        options: list[Form] = []
        for option in (*_options(a), *_options(b)):
            index = next((i for i, other in enumerate(options) if _alike(other, option)), len(options))
            options[index : index + 1] = [join(options[index], option) if index < len(options) else option]
        return Choice(options)
    if isinstance(a, Kept) and isinstance(b, Kept) and _same(a.value, b.value):
        return a
    a, b = _open(a), _open(b)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        leaf_of = a.leaf_of if a.leaf_of is b.leaf_of else None
        varying = (
            a.varying
            | b.varying
            | {axis for axis, sizes in enumerate(zip(a.type.shape, b.type.shape)) if len(set(sizes)) > 1}
        )
        return Leaf(a.holder, a.type, a.requires_grad or b.requires_grad, None, _origins(a, b), leaf_of, varying)
    assert isinstance(a, Group) and isinstance(b, Group)
    left, right = a.parts, b.parts
    if _is_list(a) and [isinstance(part, Rows) for part in left] != [isinstance(part, Rows) for part in right]:
        shared = next((i for i, pair in enumerate(zip(left, right)) if Rows in map(type, pair)), None)
        shared = min(len(left), len(right)) if shared is None else shared
        tail = [part.element if isinstance(part, Rows) else part for part in (*left[shared:], *right[shared:])]
        parts = [*map(join, left[:shared], right[:shared]), Rows(functools.reduce(join, tail))]
    else:
        parts = list(map(join, left, right))
    return Group(a.kind, a.layout, parts, _origins(a, b))


def walk(form: Form) -> Iterator[Form]:
    yield form
    inner = form.parts if isinstance(form, Group) else form.options if isinstance(form, Choice) else []
    for part in [form.element] if isinstance(form, Rows) else inner:
        yield from walk(part)


def signature(form: Form) -> list[Any]:
    """Equal for two successive joins once they have stopped widening."""
    return [
        (
            type(part),
            getattr(part, "requires_grad", None),
            id(getattr(part, "leaf_of", None)),
            ragged_axis(part.element) if isinstance(part, Rows) else None,
            len(getattr(part, "parts", getattr(part, "options", ()))),
        )
        for part in walk(form)
    ]


def leaves(form: Form) -> list[Leaf]:
    """A description of each value that `flatten` gives for this form."""
    match form:
        case Leaf():
            return [form]
        case Group():
            return [leaf for part in form.parts for leaf in leaves(part)]
        case Choice():
            return [Leaf(Value, TensorType(INT64, ())), *(leaf for part in form.options for leaf in leaves(part))]
        case Rows(Leaf() as element) if (axis := ragged_axis(element)) is not None:
            empty = element.type.with_shape(replace_axis(element.type.shape, axis, 0))
            return [Leaf(Value, extent_type(0)), replace(element, type=empty)]
        case Rows():
            stacked = [replace(leaf, type=leaf.type.with_shape((0, *leaf.type.shape))) for leaf in leaves(form.element)]
            return [Leaf(Value, extent_type(0)), *stacked]
    return []


class Layout:
    """Lays frozen values out in joined forms, emitting into the open builder. Make one before opening the region."""

    def __init__(self) -> None:
        self._first_inner_symbol = next_symbol_number()

    def placeholders(self, form: Form) -> list[Value]:
        """Values for a path on which no one reads them."""

        def outer(size: dims.Dim) -> dims.Dim:
            return size if _in_scope(size, self._first_inner_symbol) else 0

        return [ops.zeros_like(leaf.type.with_shape(map(outer, leaf.type.shape))) for leaf in leaves(form)]

    def flatten(self, form: Form, frozen: Form) -> list[Value]:
        if isinstance(form, Kept) or _is_nothing(frozen):
            return self.placeholders(form)
        if isinstance(form, Choice):
            return self._choice(form, frozen)
        if isinstance(form, Rows):
            return self.rows(form, [frozen])
        frozen = _open(frozen)
        if isinstance(frozen, Leaf):
            value = frozen.value.value if isinstance(frozen.value, Scalar) else frozen.value
            return [value if isinstance(value, Value) else ops.constant(np.array(value, frozen.type.dtype))]
        assert isinstance(form, Group) and isinstance(frozen, Group)
        fixed = len(form.parts) - (bool(form.parts) and isinstance(form.parts[-1], Rows))
        values = [value for pair in zip(form.parts[:fixed], frozen.parts) for value in self.flatten(*pair)]
        for rows in form.parts[fixed:]:
            assert isinstance(rows, Rows)
            values += self.rows(rows, frozen.parts[fixed:])
        return values

    def _choice(self, form: Choice, frozen: Form) -> list[Value]:
        given = _options(frozen)
        places = [next(i for i, option in enumerate(form.options) if _alike(option, part)) for part in given]
        selector = ops.dim_value(places[0])
        if isinstance(frozen, Choice):
            assert frozen.selector
            for index, place in enumerate(places[1:], 1):
                selector = ops.where(ops.equal(frozen.selector, ops.dim_value(index)), ops.dim_value(place), selector)
        values = [selector]
        for place, option in enumerate(form.options):
            values += self.flatten(option, given[places.index(place)] if place in places else Kept(NOTHING))
        return values

    def rows(self, form: Rows, items: Sequence[Form]) -> list[Value]:
        blocks = [self._block(form, item) for item in items]
        if not blocks:
            return self.placeholders(form)
        axes = [0, ragged_axis(form.element) or 0, *[0] * len(blocks[0])]
        for column, axis in zip(zip(*blocks), axes):
            if len({replace_axis(value.shape, axis) for value in column}) > 1:
                refuse("a list whose length depends on a tensor holds tensors that differ in size on several axes")
        return [ops.concat(column, axis) for column, axis in zip(zip(*blocks), axes)]

    def _block(self, form: Rows, item: Form) -> list[Value]:
        axis = ragged_axis(form.element)
        if not isinstance(item, Rows):
            values = self.flatten(form.element, item)
            return [ops.zeros_like(extent_type(1)), *(ops.unsqueeze(x, 0) if axis is None else x for x in values)]
        if (before := ragged_axis(item.element)) != axis:
            if before is not None or axis is None or not isinstance(item.element, Leaf):
                Run(item.element, item.columns).explain()
            return [item.columns[0], concatenated(item.columns[1], axis)]
        if [type(part) for part in walk(item.element)] == [type(part) for part in walk(form.element)]:
            return item.columns
        run = require_stacked(Run(item.element, item.columns))

        def convert(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            return self.flatten(form.element, freeze(build(run.element, iter(rows), "an item"), inside=False))

        return list(loop(convert, [], run.columns[1:], run.length))


def require_stacked(run: Run) -> Run:
    if ragged_axis(run.element) is not None:
        refuse("a list whose length depends on a tensor holds tensors of different sizes, so only `concat` can take it")
    return run


def as_run(items: Sequence[Any]) -> Run:
    """One run that holds all of `items`, among which may be runs."""
    frozen = [freeze(item, inside=False) for item in items]
    form = Rows(functools.reduce(join, [part.element if isinstance(part, Rows) else part for part in frozen]))
    run: Run = build(form, iter(Layout().rows(form, frozen)), "an item")
    return require_stacked(run)


def build(form: Form, values: Iterator[Value], name: str) -> Any:
    """The Python value laid out as `form` over the next of `values`. `name` describes it in errors."""
    trace = current()
    match form:
        case Kept(value):
            return value
        case Choice(options):
            return Either(next(values), tuple(build(option, values, name) for option in options), name)
        case Rows(element):
            run = Run(element, [next(values) for _ in leaves(form)])
            trace.aliases.merge(run, [origin for part in walk(element) for origin in getattr(part, "origins", ())])
            return run
        case Leaf(holder):
            value = next(values)
            value.requires_grad |= form.requires_grad
            if name.startswith("`"):
                value.name = value.name or Source("", name).name
            if form.leaf_of is not None:
                value.is_leaf, value.owner = True, form.leaf_of
            if holder is not Tensor:
                return Scalar(value) if holder is Scalar else value
            result = wrap(value)
            trace.tensors.merged[value] = result
        case Group():
            result = _assemble(form, [build(part, values, name) for part in form.parts])
    if form.origins:
        trace.aliases.merge(result, form.origins)
        if objects.is_record(result) and (namespace := objects.namespace(result)) is not None:
            trace.aliases.merge(namespace, form.origins)
    return result


def _assemble(form: Group, parts: list[Any]) -> Any:
    kind, result = form.kind, parts
    if kind is ListContent:
        return ListContent(tuple(parts), form.layout)
    if kind is slice:
        return slice(*parts)
    if kind is Text:
        return Text(form.layout, tuple(parts))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    if issubclass(kind, dict):
        keys, factory = form.layout
        mapping: Any = defaultdict(factory) if kind is defaultdict else kind()
        for key, part in zip(keys, parts):
            KeySlot(mapping, key).poke(part)
        result = mapping
    elif kind is Size:
        result = Size(parts)
    elif kind is not list:
        result = objects.assemble(kind, form.layout, parts)
    return objects.born(result)
