"""Models of the builtins that measure, convert and collect."""

from __future__ import annotations

import collections
import functools
import itertools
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
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import has_effects
from jitgraph.jit._control.branch import splitting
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
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed, StandIn
from jitgraph.jit._trace.state import current

for _original, _name in {any: "any_", all: "all_", filter: "filter_", functools.reduce: "reduce"}.items():
    models(_original)(getattr(prelude, _name))
models(math.prod)(prelude.product)
models(vars(collections)["_count_elements"])(prelude.count_elements)
for _original in (
    super,
    slice,
    staticmethod,
    classmethod,
    property,
    functools.wraps,
    functools.partial,
    types.MethodType,
):
    models(_original, takes_staged=True)(_original)
models(typing.cast, takes_staged=True)(lambda kind, value: value)
models(iter)(lambda value, *end: foreign_call(iter, value, *end) if end else iteration.iterator_of(value))
models(bool)(lambda value=False: conditions.truth(value))
models(int)(lambda *args, **base: scalars.convert(int, *args, *base.values()))
models(float)(lambda *args: scalars.convert(float, *args))
models(repr, takes_staged=True)(lambda value: text.format_value(value, "r", ""))
models(format, takes_staged=True)(lambda value, spec="": text.format_value(value, "", spec))
models(hash)(lambda value: hash(hashable(value)) if kind_of(type(value)) is Kind.VALUE else _identity_hash(value))
models(os.getenv)(lambda key, default=None: foreign_call(os.environ.get, key, default))


def _identity_hash(value: object) -> Any:
    if override := special(value, "__hash__"):
        return override()
    return hash(use(value, pinned))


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
        return override()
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
    if not options and len(args) > 1 and (result := current().numbers.extreme(original, args)) is not None:
        return result
    return callee(replacement)(*args, **options)


models(max)(functools.partial(_extreme, max, prelude.max_))
models(min)(functools.partial(_extreme, min, prelude.min_))


@models(range, takes_staged=True)
def _range(*bounds: Any) -> Any:
    bounds = tuple(use(bound) if type(bound) is Host else bound for bound in bounds)
    if Either in map(type, bounds):
        return splitting(_range, bounds, {})
    if not any(isinstance(bound, Tensor | Scalar) for bound in bounds) or len(bounds) > 3:
        return range(*constant(bounds))
    numbers = current().numbers
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, stop, step = (_index(bound) for bound in (start, stop, step))
    if type(step) is int and abs(step) == 1:
        count = stop if step == 1 and type(start) is int and start == 0 else (stop - start) * step
    else:
        ops.check(ops.cast(sequences.as_index(step), BOOL), ValueError, "range() arg 3 must not be zero")
        count = -((start - stop) // step)
    trips = (
        numbers.extreme(max, (count, 0))
        if numbers.is_input(count)
        else from_dim(numbers.as_size(sequences.as_index(count)))
    )
    return Indexed(trips, lambda index: iteration.affine(index, start, step))


def _index(bound: Any) -> Any:
    """An int, or a staged one."""
    value = sequences.as_index(bound)
    if isinstance(bound, Scalar) and bound.kind is int:
        return Scalar(bound.source) if bound.numpy_type else bound
    known = ops.known_dim(value)
    return Scalar(value) if known is None else from_dim(known)


def _staged_sequences(
    iterables: tuple[Any, ...], index: Callable[[Any], Indexed | None] = iteration.forwards
) -> list[Indexed] | None:
    """The iterables by index, if all can be and a loop over them might be staged."""
    staged = list(map(index, iterables))
    if any(s is not None and sequences.is_staged_index(s.length) for s in staged):  # Python cannot tell where it ends
        staged = [_by_position(iterable) if s is None else s for s, iterable in zip(staged, iterables)]
    found = [sequence for sequence in staged if sequence is not None]
    if not found or len(found) < len(iterables) or all(type(s.length) is int and s.length < 8 for s in found):
        return None
    for sequence in found:
        sequence.begin()
    return found


def _by_position(iterable: Any) -> Indexed | None:
    if isinstance(iterable, StandIn) or not hasattr(type(iterable), "__len__"):
        return None
    is_computed = special(iterable, "__iter__") or special(iterable, "__getitem__")
    if is_computed and has_effects(lambda: list(iteration.iterate(iterable))):
        refuse("a loop whose length depends on a tensor takes items that have side effects", "List the items first")
    listed = objects.born(list(iteration.iterate(iterable)))
    is_live = type(iterable) in (list, collections.deque) or id(iterable) in current().containers.views

    def item(index: Any) -> Any:
        now = objects.born(list(iteration.iterate(iterable))) if is_live else listed  # the body may have changed it
        if len(now) != len(listed):
            refuse("a loop on tensors changes the length of what it loops over", "Loop over a copy")
        return items.get_item(now, index)

    return Indexed(len(listed), item)


@models(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    found = _staged_sequences(iterables)
    if found is None:
        return objects.born(zip(*map(iteration.iterate, iterables), strict=strict))
    lengths = [sequence.length for sequence in found]
    for other in lengths[1:] if strict else ():
        same = ops.equal(sequences.as_index(lengths[0]), sequences.as_index(other))
        ops.check(same, ValueError, "zip() arguments have different lengths")
    shortest = callee(min)(*lengths) if len(lengths) > 1 else lengths[0]
    return Indexed(shortest, lambda index: tuple(sequence.item(index) for sequence in found), one_shot=True)


def unzip(function: Any, rows: Any) -> Any:
    """`zip(*rows)`, which also works if the number of rows is known only at run time."""
    if function is not zip or not sequences.is_dynamic(rows):
        return callee(function)(*iteration.iterate(rows))
    return objects.born(iter(callee(prelude.columns)(rows)))


@models(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if type(iterable) in (list, tuple):
        items = sequences.items_of(iterable)
        if all(type(item) in (int, float) for item in (*items, start)):
            return sum(items, start)  # which, from Python 3.12, compensates for rounding
    return callee(prelude.sum_)(iterable, start)


@models(map)
def _map(function: Any, *iterables: Any) -> Any:
    if function is next:  # its StopIteration ends the map, and could not pass through a generator
        return objects.born(map(callee(next), *map(iteration.iterate, iterables)))
    return callee(prelude.map_)(function, *iterables)


@models(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    start = start if type(start) is int else _index(start)
    found = _staged_sequences((iterable,))
    if found is None and sequences.is_staged_index(start):
        return objects.born((start + index, item) for index, item in _enumerate(iterable))
    if found is None:
        return objects.born(enumerate(iteration.iterate(iterable), concrete(start)))
    return Indexed(found[0].length, lambda i: (iteration.affine(i, start, 1), found[0].item(i)), one_shot=True)


@models(reversed)
def _reversed(sequence: Any) -> Any:
    if override := special(sequence, "__reversed__"):
        return override()
    found = _staged_sequences((sequence,), iteration.backwards)
    if found is not None:
        return Indexed(found[0].length, lambda index: found[0].item(found[0].length - 1 - index), one_shot=True)
    if held := current().containers.views.get(id(sequence)):
        return objects.born(iteration.view_items(held, reversed(list(iteration.plain_iterator(held.owner)))))
    if not isinstance(sequence, Tensor | dict) and (getter := special(sequence, "__getitem__")):
        return objects.born(map(getter, reversed(range(concrete(length(sequence))))))
    listed = list(iteration.iterate(sequence))
    if type(sequence) in (list, collections.deque):  # the loop's body may replace or remove its items
        places = itertools.takewhile(lambda place: place < plain_length(sequence), reversed(range(len(listed))))
        return objects.born(map(functools.partial(items.get_item, sequence), places))
    return objects.born(reversed(listed))


@models(next)
def _next(iterator: Any, *default: Any) -> Any:
    if type(iterator) is Indexed:
        refuse("`next` is applied to a zip or enumeration of tensors")
    if step := special(iterator, "__next__"):
        try:
            return step()
        except StopIteration:
            if not default:
                raise
            return default[0]
    iteration.advance(iterator)
    return next(iterator, *default)


@models(list)
def _list(iterable: Any = ()) -> list[Any]:
    if type(iterable) in (list, tuple):
        return objects.born(sequences.items_of(iterable))
    if type(iterable) is Indexed or (
        type(iterable) is types.GeneratorType and iterable in current().iterators.generators
    ):
        return callee(prelude.listed)(iterable)  # type: ignore[no-any-return]
    return objects.born(list(iteration.iterate(iterable)))


models(tuple)(lambda iterable=(): tuple(sequences.items_of(_list(iterable))))


def _set(kind: type, iterable: Any = ()) -> Any:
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
    if hasattr(type(source), "keys") or type(source) is Host:
        return {**iteration.mapping(source), **named}
    return {**{hashable(key): value for key, value in iteration.iterate(source, (None, None))}, **named}


models(dict)(lambda *args, **named: objects.born(pairs(*args, **named)))
models(collections.OrderedDict)(lambda *args, **named: objects.born(collections.OrderedDict(pairs(*args, **named))))
models(collections.defaultdict)(
    lambda factory=None, *args, **named: objects.born(collections.defaultdict(factory, pairs(*args, **named)))
)
models(collections.deque)(lambda of=(), maxlen=None: objects.born(collections.deque(_list(of), concrete(maxlen))))
models(types.SimpleNamespace, takes_staged=True)(lambda **named: objects.born(types.SimpleNamespace(**named)))


_MAX_SORTED = 12


class _Undecided(Exception):
    """Only a run can tell which of two items is less."""


@models(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    rank: Callable[[Any], Any] = callee(key) if key else lambda item: item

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
        callee(prelude.sort_by_rank)(objects.born(ranked), bool(reverse))
    return objects.born([items.get_item(pair, 1) for pair in ranked])


def _over_iterables(function: Any, count: int | None) -> None:
    """Register a function whose first `count` arguments are iterables whose items it only passes on."""

    def replacement(*args: Any, **options: Any) -> Any:
        rest = [] if count is None else map(concrete, args[count:])
        return objects.born(function(*map(iteration.iterate, args[:count]), *rest, **options))

    models(function)(replacement)


for _original in (itertools.chain, itertools.product, itertools.zip_longest):
    _over_iterables(_original, None)
for _original in (
    itertools.islice,
    itertools.pairwise,
    itertools.cycle,
    itertools.combinations,
    itertools.permutations,
):
    _over_iterables(_original, 1)
_over_iterables(itertools.repeat, 0)


@models(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    counter = objects.born(itertools.count(concrete(start), step := concrete(step)))
    current().iterators.strides[counter] = step
    return counter


models(itertools.accumulate)(
    lambda iterable, func=operator.add, *, initial=None: objects.born(
        itertools.accumulate(iteration.iterate(iterable), callee(func), initial=initial)
    )
)
