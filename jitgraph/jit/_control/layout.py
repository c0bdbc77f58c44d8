"""Laying Python values out over IR values, as a joined tree spec says, and making them again from those."""

from __future__ import annotations

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from jitgraph._core import gradients
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Size, Tensor, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.items import Item, read
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import BOOL, extent_type, replace_axis
from jitgraph.jit._control.arm import next_symbol_number
from jitgraph.jit._control.merging import alike, freeze, in_scope, is_nothing, join, opened, options_of
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import NOTHING
from jitgraph.jit._trace.paths import NEW, Chosen
from jitgraph.jit._trace.slots import KeySlot
from jitgraph.jit._trace.sources import dotted_name
from jitgraph.jit._trace.stand_ins import DynamicList, Either, ListContent, Text
from jitgraph.jit._trace.state import current
from jitgraph.jit._trace.tree_specs import (
    Choice,
    Coded,
    Group,
    Kept,
    Leaf,
    Rows,
    TreeSpec,
    leaves,
    ragged_axis,
    tallied,
    walk,
)


def passing(values: Iterable[Value | Leaf]) -> AbstractContextManager[None]:
    """For ops that only hand `values` on. Eager code has the very tensors then, which `no_grad` does not detach.

    A call that is under `no_grad` throughout is spared the recording.
    """
    is_kept = current().has_had_gradients and any(value.requires_grad for value in values)
    return grad_mode(context.grad_enabled or is_kept)


def concatenated(stacked: Value, axis: int) -> Value:
    """The rows of `stacked`, joined along their own `axis`."""
    x = ops.move_axis(stacked, 0, axis)
    return ops.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


def _with_tallies(element: TreeSpec, values: Sequence[Value]) -> list[Value]:
    """The values of an item that goes into a list, and then its tallies."""
    values, tallies = list(values), []
    for place in tallied(element):
        values[place], tally = Item().apply(values[place])
        tallies.append(tally)
    return [*values, *tallies]


def taken(element: TreeSpec, columns: Sequence[Value]) -> list[Value]:
    """The values of items that are read from a list, given its columns after the extent, or the same part of each."""
    places = tallied(element)
    values = list(columns[: len(columns) - len(places)])
    for place, tally in zip(places, columns[len(values) :]):
        values[place] = read(tally, values[place])
    return values


class Flattener:
    """Lays frozen values out in joined specs, emitting into the open builder. Make one before opening the region."""

    def __init__(self) -> None:
        self._first_inner_symbol = next_symbol_number()

    def placeholders(self, spec: TreeSpec) -> list[Value]:
        """Values for a path on which no one reads them."""

        def outer(size: dims.Dim) -> dims.Dim:
            return size if in_scope(size, self._first_inner_symbol) else 0

        return [ops.zeros_like(type.with_shape(map(outer, type.shape))) for type in leaves(spec)]

    def flatten(self, spec: TreeSpec, frozen: TreeSpec) -> list[Value]:
        if isinstance(spec, Kept) or is_nothing(frozen):
            return self.placeholders(spec)
        if isinstance(spec, Choice):
            return self._choice(spec, frozen)
        if isinstance(spec, Rows):
            return self.rows(spec, [frozen])
        frozen = opened(frozen)
        if isinstance(frozen, Leaf):
            assert isinstance(spec, Leaf)
            return _leaf_values(spec, frozen)
        assert isinstance(spec, Group) and isinstance(frozen, Group)
        fixed = len(spec.parts) - (bool(spec.parts) and isinstance(spec.parts[-1], Rows))
        values = [value for pair in zip(spec.parts[:fixed], frozen.parts) for value in self.flatten(*pair)]
        for rows in spec.parts[fixed:]:
            assert isinstance(rows, Rows)
            values += self.rows(rows, frozen.parts[fixed:])
        return values

    def _choice(self, spec: Choice, frozen: TreeSpec) -> list[Value]:
        given = options_of(frozen)
        places = [next(i for i, option in enumerate(spec.options) if alike(option, part)) for part in given]
        selector = ops.dim_value(places[0])
        if isinstance(frozen, Choice):
            assert frozen.selector
            for index, place in enumerate(places[1:], 1):
                selector = ops.where(ops.equal(frozen.selector, ops.dim_value(index)), ops.dim_value(place), selector)
        values = [selector]
        for place, option in enumerate(spec.options):
            values += self.flatten(option, given[places.index(place)] if place in places else Kept(NOTHING))
        return values

    def rows(self, spec: Rows, items: Sequence[TreeSpec]) -> list[Value]:
        with passing(part for part in walk(spec) if isinstance(part, Leaf)):
            return self._columns(spec, items)

    def _columns(self, spec: Rows, items: Sequence[TreeSpec]) -> list[Value]:
        blocks = [self._block(spec, item) for item in items]
        if not blocks:
            return self.placeholders(spec)
        origins = Counter(id(x) for item in items if not isinstance(item, Rows) for x in getattr(item, "origins", ()))
        current().paths.repeated.update(key for key, count in origins.items() if count > 1)
        axes = [0, ragged_axis(spec.element) or 0, *[0] * len(blocks[0])]
        for column, axis in zip(zip(*blocks), axes):
            if len({replace_axis(value.shape, axis) for value in column}) > 1:
                refuse("a list whose length depends on a tensor holds tensors that differ in size on several axes")
        return [ops.concat(column, axis) for column, axis in zip(zip(*blocks), axes)]

    def _block(self, spec: Rows, item: TreeSpec) -> list[Value]:
        axis = ragged_axis(spec.element)
        if not isinstance(item, Rows):
            flat = self.flatten(spec.element, item)
            values = [ops.unsqueeze(x, 0) for x in flat]
            if axis is not None:
                values = [flat[0], values[-1]] if _has_flags(spec) else flat[:1]
            return [ops.zeros_like(extent_type(1)), *_with_tallies(spec.element, values)]
        if (before := ragged_axis(item.element)) != axis:
            if before is not None or axis is None or not isinstance(item.element, Leaf):
                DynamicList(item.element, item.columns).explain()
        if axis is not None:
            joined = item.columns[1] if before == axis else concatenated(taken(item.element, item.columns[1:])[0], axis)
            return [item.columns[0], joined, _flags(item)] if _has_flags(spec) else [item.columns[0], joined]
        if _skeleton(item.element) == _skeleton(spec.element):
            return item.columns
        run = require_stacked(DynamicList(item.element, item.columns))

        def convert(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            item = freeze(build(run.element, iter(taken(run.element, rows)), "an item"), inside=False)
            return _with_tallies(spec.element, self.flatten(spec.element, item))

        return list(loop(convert, [], run.columns[1:], run.length))


def _has_flags(rows: Rows) -> bool:
    return isinstance(rows.element, Leaf) and rows.element.has_flag


def _flags(rows: Rows) -> Value:
    """The column that says which tensors of a list need a gradient."""
    assert isinstance(element := rows.element, Leaf)
    if element.has_flag:
        return rows.columns[-1 - len(tallied(element))]
    return ops.full(rows.columns[0].shape[:1], element.requires_grad, BOOL)


def _skeleton(spec: TreeSpec) -> list[object]:
    return [(x.has_code, x.has_flag, x.requires_grad) if isinstance(x, Leaf) else type(x) for x in walk(spec)]


def _leaf_values(spec: Leaf, frozen: Leaf) -> list[Value]:
    paths, held = current().paths, frozen.value.value if isinstance(frozen.value, Scalar) else frozen.value
    value = held if isinstance(held, Value) else ops.constant(np.array(held, frozen.type.dtype))
    values = [value]
    if spec.has_code:
        values.append(ops.dim_value(NEW) if frozen.tensor is None else paths.code(frozen.tensor))
    return [*values, paths.flag(value)] if spec.has_flag else values


def require_stacked(run: DynamicList) -> DynamicList:
    if ragged_axis(run.element) is not None:
        refuse("a list whose length depends on a tensor holds tensors of different sizes, so only `concat` can take it")
    return run


def as_dynamic_list(items: Sequence[Any]) -> DynamicList:
    """One dynamic list that holds all of `items`, among which may be others."""
    frozen = [freeze(item, inside=False) for item in items]
    spec = Rows(functools.reduce(join, [part.element if isinstance(part, Rows) else part for part in frozen]))
    run: DynamicList = build(spec, iter(Flattener().rows(spec, frozen)), "an item")
    return require_stacked(run)


def build(spec: TreeSpec, values: Iterator[Value], name: str) -> Any:
    """The Python value laid out as `spec` over the next of `values`. `name` describes it in errors."""
    trace = current()
    match spec:
        case Kept(value):
            return value
        case Choice(options):
            return Either(next(values), tuple(build(option, values, name) for option in options), name)
        case Rows(element):
            run = DynamicList(element, [next(values) for _ in leaves(spec)])
            for place in tallied(element):
                run.columns[1 + place].requires_grad = True
            trace.aliases.merge(run, [origin for part in walk(element) for origin in getattr(part, "origins", ())])
            return run
        case Leaf():
            result = _holder(spec, values, name)
        case Group():
            result = _assemble(spec, [build(part, values, name) for part in spec.parts])
            if _is_the_only_tuple(result, spec.origins):
                return spec.origins[0]
    if spec.origins:
        trace.aliases.merge(result, spec.origins)
        has_fields = objects.is_record(result) or isinstance(result, tuple | dict)
        if has_fields and (namespace := objects.namespace(result)) is not None:
            trace.aliases.merge(namespace, spec.origins)
    return result


def _is_the_only_tuple(result: object, origins: Sequence[Any]) -> bool:
    """Whether every path has one tuple, of which `result` is a mere copy."""
    if not isinstance(result, tuple) or len(origins) != 1:
        return False
    return len(result) == len(origins[0]) and all(map(operator.is_, result, origins[0]))


def _holder(spec: Leaf, values: Iterator[Value], name: str) -> object:
    trace, value = current(), next(values)
    value.requires_grad |= spec.requires_grad
    if name.startswith("`"):
        value.name = value.name or dotted_name(name)
    if spec.leaf_of is not None:
        value.is_leaf, value.owner = True, spec.leaf_of
    if spec.holder not in (Tensor, Value):
        return spec.holder(value, spec.kind)
    code, flag = (next(values) if is_there else None for is_there in (spec.has_code, spec.has_flag))
    trace.paths.merged(value, spec.is_certain, flag)
    if spec.holder is Value:
        if spec.data_of is not None:
            trace.note_same_data(value, spec.data_of)
        return value
    trace.sweeps.merged[value] = tensor = wrap(value)
    if spec.candidates or code is not None:
        trace.paths.chosen[id(tensor)] = Chosen(tensor, spec.candidates, code)
    return tensor


def _assemble(spec: Group, parts: list[Any]) -> Any:
    kind, result = spec.kind, parts
    if kind is ListContent:
        return ListContent(tuple(parts), spec.layout)
    if kind is Coded:
        if not any(parts[0] is origin for origin in spec.origins):
            current().paths.containers[id(parts[0])] = parts[0], parts[1]
        return parts[0]
    if kind is slice:
        return slice(*parts)
    if kind is Text:
        return Text(spec.layout, tuple(parts))
    if kind is tuple:
        return tuple(parts)
    if issubclass(kind, tuple):
        length, names = spec.layout
        return objects.fill(tuple.__new__(kind, parts[:length]), names, parts[length:])
    if issubclass(kind, Tensor):
        (is_leaf, *names), (tensor, *attributes) = spec.layout, parts
        tensor.__class__ = kind
        if is_leaf:
            gradients.set_requires_grad(tensor, True)
        return objects.fill(tensor, names, attributes)
    if issubclass(kind, dict):
        (keys, factory), names = spec.layout
        mapping: Any = defaultdict(factory) if kind is defaultdict else kind()
        for key, part in zip(keys, parts):
            KeySlot(mapping, key).poke(part)
        result = objects.fill(mapping, names, parts[len(keys) :])
    elif kind is Size:
        result = Size(parts)
    elif kind is not list:
        result = objects.assemble(kind, spec.layout, parts)
    return objects.born(result)
