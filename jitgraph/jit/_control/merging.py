"""Finding one tree spec for the values that several paths give: `freeze` takes the spec of each, `join` fits two."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jitgraph._core.scalar import Scalar, number_dtype
from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Size, Tensor, value_of
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value
from jitgraph.ir.types import TensorType
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import NOTHING
from jitgraph.jit._trace.numbers import is_stageable
from jitgraph.jit._trace.slots import ListSlot, entries
from jitgraph.jit._trace.stand_ins import DynamicList, Either, Host, Indexed, ListContent, Text
from jitgraph.jit._trace.state import current
from jitgraph.jit._trace.tensors import trappings
from jitgraph.jit._trace.tree_specs import Choice, Coded, Group, Kept, Leaf, Rows, TreeSpec

T = TypeVar("T")


def _is_new(value: Value) -> bool:
    assert context.builder
    return value.depth >= context.builder.depth > 1 and current().journal.depth > 0


def in_scope(size: dims.Dim, first_inner_symbol: int) -> bool:
    inputs = current().sizes.symbols
    return all(symbol.number < first_inner_symbol or symbol in inputs for symbol in dims.symbols([size]))


def freeze(value: Any, *, inside: bool = True) -> TreeSpec:
    """The spec of `value` now. With `inside`, what the innermost region made is told apart from what is older."""
    trace, kind = current(), type(value)
    spec: Leaf | Group | None = None
    is_new = inside and trace.journal.is_new(value)

    def parts(items: Iterable[object]) -> list[TreeSpec]:
        return [freeze(item, inside=inside) for item in items]

    def group(layout: object, items: Iterable[object]) -> Group:
        """The attributes follow the items, and their names the `layout`."""
        namespace = objects.namespace(value)
        own, origins = ({}, (value,)) if namespace is None else (objects.fields(value), (value, namespace))
        return Group(kind, (layout, tuple(own)), parts([*items, *own.values()]), origins)

    if isinstance(value, Tensor):
        with trace.aliases.overlooking_leaves():
            spec = _tensor_leaf(value, inside)
        if stale := trace.aliases.reading_data(value):
            spec.origins = _union(spec.origins, [stale])
        if is_new and (own := trappings(value)) is not None:
            data = _data_of_unused_leaf(value)
            return Group(kind, (data is not None, *own), [data or spec, *parts(own.values())], spec.origins)
    elif isinstance(value, Scalar):
        spec = Leaf(Scalar, TensorType(number_dtype(value.kind), ()), value=value, kind=value.numpy_type)
        first_inner = trace.regions.first_inner_symbol
        is_new = inside and (_is_new(value.value) if value.dim is None else not in_scope(value.dim, first_inner))
    elif kind is Value:
        leaf_of = value.owner if value.is_leaf else None
        spec = Leaf(Value, value.type, value.requires_grad, value, leaf_of=leaf_of, data_of=trace.unswitched(value))
        spec.is_certain, is_new = trace.paths.is_certain(value), inside and _is_new(value)
        _tracked(spec)
    elif kind is bool or is_stageable(value):
        numpy_type = kind if isinstance(value, np.generic) else None
        spec = Leaf(Scalar, TensorType(number_dtype(kind), ()), value=value, kind=numpy_type)
    elif kind is Host and isinstance(value.place, Value):
        spec = Leaf(Host, value.place.type, value=value.place, kind=value.kind)
        is_new = inside and _is_new(value.place)
        if value.origin:
            value.origin.lasting = True
    elif kind is Either:
        return Choice(parts(value.options), value.selector)
    elif kind is DynamicList:
        stale, element = trace.aliases.reading_data(value), value.element
        return Rows(_with_origin(element, stale) if stale else element, value.columns)
    elif kind is ListContent:
        return Group(kind, value.appended, parts(value.items))
    elif kind is slice:
        return Group(kind, None, parts((value.start, value.stop, value.step)))
    elif kind is Text:
        return Group(kind, value.render, parts(value.operands))
    elif kind is tuple:
        spec = Group(kind, None, parts(value), (value,) if value else ())  # Python has one empty tuple
    elif isinstance(value, tuple):
        spec = group(len(value), value)
    elif kind in (list, Size):
        spec = Group(kind, None, parts(ListSlot(value).items()), (value,))
    elif kind in (dict, OrderedDict, defaultdict):
        content = entries(value)
        spec = group((tuple(content), getattr(value, "default_factory", None)), content.values())
    elif objects.is_record(value) and (is_new or not trace.outside.source(value)):
        content = objects.fields(value)
        spec = Group(kind, tuple(content), parts(content.values()), (value, objects.namespace(value)))
    elif kind is Indexed and is_new:
        value.explain()
    if isinstance(spec, Group) and trace.paths.are_tracked:
        if isinstance(value, tuple):
            code = trace.paths.tuple_code(value, bool(trace.outside.source_of_tuple(value)))
        else:
            code = trace.paths.container_code(value, bool(trace.outside.source(value)))
        spec = Group(Coded, (kind, spec.layout), [spec, Leaf(Value, code.type, value=code)], spec.origins)
    return spec if spec and (is_new or isinstance(value, tuple)) else Kept(value, spec)


def _with_origin(spec: TreeSpec, origin: object) -> TreeSpec:
    match spec:
        case Leaf() if spec.holder is Tensor:
            return replace(spec, origins=_union(spec.origins, [origin]))
        case Group():
            return replace(spec, parts=[_with_origin(part, origin) for part in spec.parts])
        case Choice():
            return replace(spec, options=[_with_origin(option, origin) for option in spec.options])
        case Rows():
            return replace(spec, element=_with_origin(spec.element, origin))
    return spec


def _tensor_leaf(tensor: Tensor, inside: bool) -> Leaf:
    trace, value, root = current(), value_of(tensor), root_of(tensor)
    leaf = Leaf(Tensor, value.type, value.requires_grad, value, _union([root], [tensor]), tensor=tensor)
    candidates = *trace.paths.may_be(tensor), tensor  # a new view of an old tensor counts as old
    leaf.candidates = tuple(other for other in candidates if not (inside and trace.journal.is_new(root_of(other))))
    leaf.is_certain = trace.paths.is_certain(value)
    if inside:
        first_inner = trace.regions.first_inner_symbol
        leaf.varying = frozenset(axis for axis, size in enumerate(value.shape) if not in_scope(size, first_inner))
    return _tracked(leaf)


def _data_of_unused_leaf(tensor: Tensor) -> Leaf | None:
    """Such a leaf, like the copy of a parameter, can be made again after the region."""
    assert context.builder
    value, load = tensor._value, current().tensors.load
    if not (value.is_leaf and value.node and value.node.op is ops.stop_gradient) or tensor._view is not None:
        return None
    is_used = any(value in node.inputs for node in context.builder.nodes)
    if is_used or load(value.owner, "grad") is not None or load(value.owner, "hooks"):
        return None
    return _tracked(Leaf(Tensor, value.type, value=ops.stop_gradient(value.node.inputs[0]), tensor=tensor))


def _tracked(leaf: Leaf) -> Leaf:
    if current().paths.are_tracked:
        leaf.has_code, leaf.has_flag = leaf.holder is Tensor, not leaf.is_certain
    return leaf


def _same(a: object, b: object) -> bool:
    if type(a) is type(b) and (type(a) in (int, float, str, bytes, range) or isinstance(a, np.number)):
        return repr(a) == repr(b)
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.numpy_type is b.numpy_type and (a.source is b.source or (a.dim is not None and a.dim == b.dim))
    return a is b


def opened(spec: TreeSpec) -> TreeSpec:
    return spec.inside or spec if isinstance(spec, Kept) else spec


def is_nothing(spec: TreeSpec) -> bool:
    return isinstance(spec, Kept) and spec.value is NOTHING


def alike(a: TreeSpec, b: TreeSpec) -> bool:
    """Whether one spec can fit both without a run-time choice at the top."""
    if isinstance(a, Kept) and isinstance(b, Kept) and _same(a.value, b.value):
        return True
    a, b = opened(a), opened(b)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        is_same_kind = a.kind is b.kind or a.holder is Host
        return is_same_kind and (a.holder, a.type.dtype, a.type.rank) == (b.holder, b.type.dtype, b.type.rank)
    return isinstance(a, Group) and isinstance(b, Group) and a.kind is b.kind and _same_layout(a.layout, b.layout)


def _same_layout(a: object, b: object) -> bool:
    """Keys may be tensors, which `==` would compare by their data."""
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(_same_layout, a, b))
    return a is b or (type(a) is type(b) and not isinstance(a, Tensor) and bool(a == b))


def options_of(spec: TreeSpec) -> list[TreeSpec]:
    return spec.options if isinstance(spec, Choice) else [spec]


def _union(a: Iterable[T], b: Iterable[T]) -> tuple[T, ...]:
    return tuple({id(item): item for item in (*a, *b)}.values())


def join(a: TreeSpec, b: TreeSpec) -> TreeSpec:
    """A spec that fits whatever fits `a` or `b`."""
    if is_nothing(a) or is_nothing(b):
        return b if is_nothing(a) else a
    if isinstance(a, Rows) and isinstance(b, Rows):
        return Rows(join(a.element, b.element))
    if not alike(a, b):
        options: list[TreeSpec] = []
        for option in (*options_of(a), *options_of(b)):
            index = next((i for i, other in enumerate(options) if alike(other, option)), len(options))
            options[index : index + 1] = [join(options[index], option) if index < len(options) else option]
        return Choice(options)
    if isinstance(a, Kept) and isinstance(b, Kept) and _same(a.value, b.value):
        return a
    a, b = opened(a), opened(b)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        return _join_leaves(a, b)
    assert isinstance(a, Group) and isinstance(b, Group)
    left, right = a.parts, b.parts
    is_list = a.kind in (list, tuple, Size, ListContent)
    if is_list and [isinstance(part, Rows) for part in left] != [isinstance(part, Rows) for part in right]:
        shared = next((i for i, pair in enumerate(zip(left, right)) if Rows in map(type, pair)), None)
        shared = min(len(left), len(right)) if shared is None else shared
        tail = [part.element if isinstance(part, Rows) else part for part in (*left[shared:], *right[shared:])]
        parts = [*map(join, left[:shared], right[:shared]), Rows(functools.reduce(join, tail))]
    else:
        parts = list(map(join, left, right))
    return Group(a.kind, a.layout, parts, _union(a.origins, b.origins))


def _join_leaves(a: Leaf, b: Leaf) -> Leaf:
    differing = {axis for axis, (mine, theirs) in enumerate(zip(a.type.shape, b.type.shape)) if mine != theirs}
    leaf = Leaf(a.holder, a.type, a.requires_grad or b.requires_grad, origins=_union(a.origins, b.origins))
    leaf.leaf_of, leaf.kind = a.leaf_of if a.leaf_of is b.leaf_of else None, a.kind if a.kind is b.kind else None
    leaf.varying, leaf.candidates = a.varying | b.varying | differing, _union(a.candidates, b.candidates)
    leaf.data_of = a.data_of if a.data_of is b.data_of else None
    leaf.is_certain = a.is_certain and b.is_certain and a.requires_grad == b.requires_grad
    return _tracked(leaf)
