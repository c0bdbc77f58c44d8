"""Models of the builtins that make and advance iterators, and of `itertools`."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import has_effects
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import Deopt, refuse
from jitgraph.jit._python import (
    items,
    iteration,
    prelude,
    scalars,
    sequences,
)
from jitgraph.jit._python.builtins import length, plain_length
from jitgraph.jit._python.classes import defines, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import concrete, constant, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.registry import ATOMS, models
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed, StandIn
from jitgraph.jit._trace.state import current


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
        if current().sizes.are_examples:
            ops.check(same, ValueError, "zip() arguments have different lengths")
        else:  # Python raises only once the loop has got to the end
            ops.check(same, Deopt, "")
    shortest = callee(min)(*lengths) if len(lengths) > 1 else lengths[0]
    return Indexed(shortest, lambda index: tuple(sequence.item(index) for sequence in found), one_shot=zip)


def unzip(function: Any, rows: Any) -> Any:
    """`zip(*rows)`, which also works if the number of rows is known only at run time."""
    if function is not zip or not sequences.is_dynamic(rows):
        return callee(function)(*iteration.iterate(rows))
    return objects.born(iter(callee(prelude.columns)(rows)))


@models(map)
def _map(function: Any, *iterables: Any) -> Any:
    if function is next:  # its StopIteration ends the map, and could not pass through a generator
        current().handlers.cover_a_fault = True
        return objects.born(map(callee(next), *map(iteration.iterate, iterables)))
    return callee(prelude.map_)(function, callee(zip)(*iterables))


@models(filter, takes_staged=True)
def _filter(function: Any, iterable: Any) -> Any:
    if function is None and type(iterable) is Host:
        return foreign_call(filter, None, iterable)
    if type(iterable) in ATOMS or special(iterable, "__iter__"):  # Python asks for the iterator at once
        iterable = objects.born(iteration.iterate(iterable))
    return callee(prelude.filter_)(function, iterable)


@models(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    start = start if type(start) is int else _index(start)
    found = _staged_sequences((iterable,))
    if found is None and sequences.is_staged_index(start):
        return objects.born((start + index, item) for index, item in _enumerate(iterable))
    if found is None:
        return objects.born(enumerate(iteration.iterate(iterable), concrete(start)))
    return Indexed(found[0].length, lambda i: (iteration.affine(i, start, 1), found[0].item(i)), one_shot=enumerate)


@models(reversed)
def _reversed(sequence: Any) -> Any:
    if override := special(sequence, "__reversed__"):
        return override()
    if type(sequence) is Indexed and sequence.one_shot:
        raise TypeError(f"{sequence.one_shot.__name__!r} object is not reversible")
    if not (defines(sequence, "__reversed__") or defines(sequence, "__getitem__")):
        raise TypeError(f"{scalars.type_of(sequence).__name__!r} object is not reversible")
    sequence = iteration.stored(sequence) if isinstance(sequence, list) else sequence
    found = _staged_sequences((sequence,), iteration.backwards)
    if found is not None:
        return Indexed(found[0].length, lambda index: found[0].item(found[0].length - 1 - index), one_shot=reversed)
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


def _over_iterables(function: Any, count: int | None) -> None:
    """Register a function whose first `count` arguments are iterables whose items it only passes on."""

    def replacement(*args: Any, **options: Any) -> Any:
        if count and "iterable" in options:
            args = options.pop("iterable"), *args
        rest = [] if count is None else map(concrete, args[count:])
        return objects.born(function(*map(iteration.iterate, args[:count]), *rest, **options))

    models(function)(replacement)


# These two ask an iterable for its iterator only when they have used up the one before.
models(itertools.chain)(lambda *parts: callee(itertools.chain.from_iterable)(parts))
models(itertools.product)(
    lambda *parts, **options: objects.born(itertools.product(*(list(iteration.iterate(x)) for x in parts), **options))
)
_over_iterables(itertools.zip_longest, None)
for _name in ("islice", "pairwise", "cycle", "combinations", "permutations"):
    _over_iterables(getattr(itertools, _name), 1)
_over_iterables(itertools.repeat, 0)


@models(np.fromiter)
def _from_iterator(iter: Any, dtype: Any, count: Any = -1, **options: Any) -> Any:
    if hasattr(type(iter), "__next__") and type(iter) is not np.flatiter and (count := constant(count)) >= 0:
        iter = callee(itertools.islice)(iter, count)  # the other items stay in it
    return foreign_call(np.fromiter, iter, dtype, count, **options)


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
