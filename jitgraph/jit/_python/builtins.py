"""Models of the builtins that measure, convert and collect."""

from __future__ import annotations

import collections
import functools
import math
import operator
import os
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back, require_plain_key
from jitgraph.jit._python import (
    arithmetic,
    attributes,
    conditions,
    dicts,
    items,
    iteration,
    prelude,
    scalars,
    sequences,
    text,
)
from jitgraph.jit._python.classes import special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import concrete, constant, hashable, pinned, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import Kind, kind_of, models
from jitgraph.jit._trace.slots import entries, may_be_unbound
from jitgraph.jit._trace.sources import computed
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed
from jitgraph.jit._trace.state import current

_NEGATIVE = "__len__() should return >= 0"

_original: Any
for _original, _name in {any: "any_", all: "all_", functools.reduce: "reduce"}.items():
    models(_original)(getattr(prelude, _name))
models(math.prod)(prelude.product)
models(vars(collections)["_count_elements"])(prelude.count_elements)
for _original in (super, slice, staticmethod, classmethod, property, functools.wraps, types.MethodType):
    models(_original, takes_staged=True)(_original)
models(typing.cast, takes_staged=True)(lambda kind, value: value)
models(iter)(lambda value, *end: foreign_call(iter, value, *end) if end else iteration.iterator_of(value))
models(bool)(lambda value=False: conditions.truth(value))
models(int)(lambda *args, **base: scalars.convert(int, *args, *base.values()))
models(float)(lambda *args: scalars.convert(float, *args))
models(repr, takes_staged=True)(lambda value: text.format_value(value, "r", ""))
models(format, takes_staged=True)(lambda value, spec="": text.format_value(value, "", spec))
models(hash)(lambda value: hash(_hashed(value)) if kind_of(type(value)) is Kind.VALUE else _identity_hash(value))
models(os.getenv)(lambda key, default=None: foreign_call(os.environ.get, key, default))


def _identity_hash(value: object) -> Any:
    if override := special(value, "__hash__"):
        return override()
    return hash(_hashed(value))


def _hashed(value: object) -> Any:
    return use(hashable(value), _pinned_whole)


def _pinned_whole(value: Any) -> Any:
    """A hash is made of those of the parts, and any of them may be an address."""
    if isinstance(value, frozenset):
        use(tuple(value), _pinned_whole)
    elif objects.is_record(value) and value.__class__.__hash__ is not object.__hash__:
        use(tuple(objects.fields(value).values()), _pinned_whole)
    return value if kind_of(type(value)) is Kind.VALUE else pinned(value)


@models(functools.partial, takes_staged=True)
def _partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = functools.partial(function, *args, **kwargs)
    if result.func is function:
        return result
    # Python has merged another partial into this one.
    inner, first, named = (attributes.attribute(function, name) for name in ("func", "args", "keywords"))
    return functools.partial(inner, *first, *args, **{**iteration.mapping(named), **kwargs})


@models(str, takes_staged=True)
def _string(value: Any = "", *encoding: Any, **options: Any) -> Any:
    return foreign_call(str, value, *encoding, **options) if encoding or options else text.format_value(value, "s", "")


@models(np.prod)
def _numpy_product(factors: Any, *args: Any, **options: Any) -> Any:
    """The product of a shape with open sizes stays open."""
    if isinstance(factors, list | tuple) and not args and not options:
        sizes = sequences.items_of(factors)
        if Scalar in map(type, sizes) and all(
            type(size) is int or getattr(size, "kind", None) is int for size in sizes
        ):
            total = callee(prelude.product)(sizes)
            return Scalar(total.source, np.int64) if isinstance(total, Scalar) else np.int64(total)
    return foreign_call(np.prod, factors, *args, **options)


@models(len)
def length(value: Any) -> Any:
    if isinstance(value, Tensor) and (shape := value_of(value).shape):
        return from_dim(shape[0])
    if type(value) is Indexed and not value.one_shot:
        return value.length
    if override := special(value, "__len__"):
        count = override()
        count = count if scalars.type_of(count) is int else callee(operator.index)(count)
        if isinstance(count, Scalar) and count.dim is None:
            ops.check(count.value >= 0, ValueError, _NEGATIVE)
        elif type(count) is int and count < 0:
            raise ValueError(_NEGATIVE)
        return count
    if type(value) is Indexed:
        raise TypeError(f"object of type {callee(type)(value).__name__!r} has no len()")
    return plain_length(value)


def plain_length(value: Any) -> Any:
    trace = current()
    if isinstance(value, list):
        unread = trace.containers.unread_lengths.get(id(value), len(value))
        if (source := trace.outside.source(value)) and unread is not None:
            before = trace.outside.admit(unread, computed(len, source))
            added = sequences.length(list.copy(value)[unread:])
            return before if added == 0 else arithmetic.binary("add", before, from_dim(added))
        return from_dim(sequences.length(sequences.items_of(value)))
    if isinstance(value, dict) and not any(map(may_be_unbound, dict.values(value))):
        return len(entries(value, in_order=False))
    if isinstance(value, dict):
        return callee(len)(keys) if type(keys := dicts.view(value, "keys")) is Either else len(keys)
    if held := current().containers.views.get(id(value)):
        return plain_length(held.owner)
    if type(value) is collections.deque:
        return len(iteration.deque_items(value))
    if isinstance(value, tuple):
        return from_dim(sequences.length(sequences.items_of(value)))
    if isinstance(value, np.ndarray) and value.shape:
        return attributes.attribute(value, "shape")[0]
    return len(value if isinstance(value, Tensor) else constant(value))


def _extreme(original: Any, replacement: Any, *args: Any, **options: Any) -> Any:
    if options.keys() - {"key", "default"}:
        raise TypeError(f"{original.__name__}() takes only the keywords `key` and `default`")
    if not options and len(args) > 1 and (result := current().numbers.extreme(original, args)) is not None:
        return result
    return callee(replacement)(*args, **options)


models(max)(functools.partial(_extreme, max, prelude.max_))
models(min)(functools.partial(_extreme, min, prelude.min_))


@models(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise TypeError("sum() can't sum strings or bytes")
    if type(iterable) in (list, tuple):
        items = sequences.items_of(iterable)
        if all(type(item) in (int, float) for item in (*items, start)):
            return sum(items, start)
    return callee(prelude.sum_)(iterable, start)


@models(list)
def _list(iterable: Any = ()) -> list[Any]:
    if type(iterable) in (list, tuple):
        return objects.born(sequences.items_of(iterable))
    if type(iterable) is Indexed or (
        type(iterable) is types.GeneratorType and iterable in current().iterators.generators
    ):
        return callee(prelude.listed)(iterable)  # type: ignore[no-any-return]
    return objects.born(list(iteration.iterate(iterable)))


@models(tuple)
def _tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return iterable if type(iterable) is tuple else tuple(sequences.items_of(_list(iterable)))


def _set(kind: type, iterable: Any = ()) -> Any:
    if type(iterable) in (set, frozenset):  # a copy keeps the order
        return objects.born(kind(hashable(iterable)))
    members = _list(iterable)
    if sequences.is_dynamic(members) or Either in map(type, members) or any(map(dicts.is_run_time_key, members)):
        for member in members:
            require_plain_key(member)
        return call_back(kind, [members], gives=kind)
    return objects.born(kind(map(hashable, members)))


for _original in (set, frozenset):
    models(_original)(functools.partial(_set, _original))


def pairs(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    """What `dict` and `dict.update` make of their arguments."""
    may_delegate = objects.is_record(source) and callee(hasattr)(source, "keys") is True
    if hasattr(type(source), "keys") or type(source) is Host or may_delegate:
        return {**iteration.mapping(source), **named}
    rows = (iteration.unpack(row, ("*",)) for row in iteration.iterate(source))
    return dict(([*map(hashable, row[:1]), *row[1:]] for row in rows), **named)


def ordered_pairs(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    """`pairs` for an OrderedDict, which never reads past the methods of a subclass of dict."""
    return pairs(iteration.by_keys(source) if iteration.has_own_look_up(source) else source, **named)


models(dict)(lambda *args, **named: objects.born(pairs(*args, **named)))
models(collections.OrderedDict)(
    lambda *args, **named: objects.born(collections.OrderedDict(ordered_pairs(*args, **named)))
)
models(collections.defaultdict)(
    lambda factory=None, *args, **named: objects.born(collections.defaultdict(factory, pairs(*args, **named)))
)
models(collections.deque)(
    lambda iterable=(), maxlen=None: objects.born(collections.deque(_list(iterable), concrete(maxlen)))
)
models(types.SimpleNamespace, takes_staged=True)(lambda **named: objects.born(types.SimpleNamespace(**named)))


_MAX_SORTED = 12


class _Undecided(Exception):
    """Only a run can tell which of two items is less."""


@models(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    rank: Callable[[Any], Any] = callee(key) if key is not None else lambda item: item

    def order(a: Any, b: Any) -> int:
        less = conditions.folded(conditions.truth(arithmetic.binary("lt", a, b)))
        if not isinstance(less, bool):
            raise _Undecided
        return -less

    comparable = functools.cmp_to_key(order)
    ranked = [(rank(item), item) for item in iteration.iterate(iterable)]
    try:
        ranked = sorted(ranked, key=lambda pair: comparable(pair[0]), reverse=bool(reverse))
    except _Undecided:
        if len(ranked) > _MAX_SORTED:
            refuse(f"`sorted` compares more than {_MAX_SORTED} tensors", "Use sort or argsort")
        for pair in ranked:
            scalars.require_ordered(pair[0])
        callee(prelude.sort_by_rank)(objects.born(ranked), bool(reverse))
    return objects.born([items.get_item(pair, 1) for pair in ranked])
