"""Replacements for the builtins that look inside their arguments, or that can work on staged values."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import itertools
import math
import operator
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jitgraph._core.scalar import Scalar, from_dim
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import (
    arithmetic,
    attributes,
    calls,
    conditions,
    items,
    iteration,
    prelude,
    scalars,
    sequences,
    text,
)
from jitgraph.jit._python.using import concrete, foreign, hashable, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.slots import entries
from jitgraph.jit._trace.stand_ins import Either, Indexed, Text
from jitgraph.jit._trace.state import current

F = TypeVar("F", bound=Callable[..., Any])

REPLACEMENTS: dict[int, Callable[..., Any]] = {}
"""By the id of the function or class that each replaces."""


def replaces(*originals: Any) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(map(id, originals), replacement))
        return replacement

    return register


def bind(replacement: Callable[..., Any]) -> Callable[..., Any]:
    if getattr(replacement, "__module__", None) == prelude.__name__:
        return calls.callee(replacement)
    if replacement in (_set_attribute, _cast):  # these only pass their last argument on
        return replacement
    return lambda *args, **kwargs: splitting(replacement, args, kwargs)


for _original, _name in {any: "any_", all: "all_", map: "map_", filter: "filter_", functools.reduce: "reduce"}.items():
    replaces(_original)(getattr(prelude, _name))
replaces(sum)(prelude.sum_)
replaces(math.prod)(prelude.product)
replaces(callable)(lambda value: callable(value) and not isinstance(value, Text | Indexed))
replaces(super)(super)
for _original in (slice, staticmethod, classmethod, property, functools.wraps, functools.partial, types.MethodType):
    replaces(_original)(_original)
replaces(print)(lambda *args, **kwargs: text.print_(*args, **kwargs))
replaces(iter)(lambda value: objects.born(iteration.iterate(value)))
replaces(operator.getitem)(lambda owner, key: items.get_item(owner, key))
replaces(operator.index)(
    lambda value: scalars.convert(int, value) if isinstance(value, Tensor | Scalar) else range(value).stop
)
replaces(bool)(lambda value=False: conditions.truth(value))
for _name in "add sub mul matmul truediv floordiv mod pow eq ne lt le gt ge".split():
    replaces(getattr(operator, _name))(lambda a, b, name=_name: arithmetic.binary(name, a, b))
replaces(operator.neg)(lambda value: arithmetic.unary("neg", value))
replaces(abs, operator.abs)(lambda value: arithmetic.unary("abs", value))


@replaces(np.prod)
def _numpy_product(factors: Any, *args: Any, **options: Any) -> Any:
    """The product of a shape with open sizes stays open."""
    if isinstance(factors, list | tuple) and not args and not options:
        sizes = sequences.items_of(factors)
        if Scalar in map(type, sizes) and all(_python_type(size) is int for size in sizes):
            return calls.callee(prelude.product)(sizes)
    return calls.foreign_call(np.prod, factors, *args, **options)


@replaces(pow)
def _power(base: Any, exponent: Any, *modulus: Any) -> Any:
    return calls.foreign_call(pow, base, exponent, *modulus) if modulus else arithmetic.binary("pow", base, exponent)


@replaces(divmod)
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return arithmetic.binary("floordiv", a, b), arithmetic.binary("mod", a, b)


@replaces(typing.cast)
def _cast(kind: Any, value: Any) -> Any:
    return value


@replaces(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: int = 1) -> None:
    if current().journal.depth:
        refuse("a warning is given under a condition or in a loop that depends on a tensor")
    current().warnings.append((foreign(message, "warn") if not isinstance(message, Warning) else message, category))


@replaces(len)
def length(value: Any) -> Any:
    if isinstance(value, Tensor) and (shape := value_of(value).shape):
        return from_dim(shape[0])
    if type(value) is Indexed and not value.one_shot:
        return value.length
    if override := attributes.special(value, "__len__"):
        return override()
    return plain_length(value)


def plain_length(value: Any) -> Any:
    trace = current()
    if isinstance(value, list):
        if (source := trace.outside.source(value)) and (
            unread := trace.original_lengths.get(id(value), len(value))
        ) is not None:
            before = trace.outside.admit(unread, trace.guards.derive(f"len({source})", f"len({source.label})"))
            added = sequences.length(list.copy(value)[unread:])
            return before if added == 0 else arithmetic.binary("add", before, from_dim(added))
        return from_dim(sequences.length(sequences.items_of(value)))
    if isinstance(value, dict):
        return calls.callee(len)(keys) if type(keys := iteration.view(value, "keys")) is Either else len(keys)
    if held := trace.dict_views.get(id(value)):
        return plain_length(held.owner)
    if type(value) is collections.deque:
        return len(iteration.deque_items(value))
    if isinstance(value, tuple):
        return from_dim(sequences.length(sequences.items_of(value)))
    if isinstance(value, np.ndarray) and value.shape:
        return attributes.attribute(value, "shape")[0]
    return len(
        use(value) if isinstance(value, Tensor | set) or not trace.outside.source(value) else foreign(value, "len")
    )


def _python_type(value: Any) -> type:
    if isinstance(value, Scalar):
        return value.kind
    if type(value) is Indexed and not value.one_shot:
        return range
    return str if type(value) is Text else type(value)


@replaces(isinstance)
def _is_instance(value: Any, kinds: Any) -> bool:
    kind = _python_type(value)
    return isinstance(value, kinds) if kind is type(value) else issubclass(kind, kinds)


@replaces(type)
def _type(value: Any, *definition: Any) -> type:
    if definition:
        refuse("a class is made with `type`")
    return _python_type(value)


@replaces(id)
def _identity(value: Any) -> int:
    current().outside.pin(value)
    return id(value)


replaces(hash)(lambda value: hash(hashable(value)))


@replaces(getattr)
def _get_attribute(owner: Any, name: Any, *default: Any) -> Any:
    try:
        return attributes.attribute(owner, _name_of(name))
    except AttributeError:
        if not default:
            raise
        attributes.guard_absence(owner if isinstance(owner, type) else type(owner), _name_of(name))
        return default[0]


def _name_of(name: Any) -> str:
    return text.settled(name) if type(name) is Text else name


replaces(hasattr)(lambda owner, name: _get_attribute(owner, name, UNBOUND) is not UNBOUND)
replaces(delattr)(lambda owner, name: attributes.set_attribute(owner, _name_of(name), UNBOUND))
replaces(vars)(lambda owner: attributes.attribute(owner, "__dict__"))


@replaces(setattr)
def _set_attribute(owner: Any, name: Any, value: Any) -> None:
    attributes.set_attribute(owner, _name_of(name), value)


replaces(int)(lambda *args: scalars.convert(int, *args))
replaces(float)(lambda *args: scalars.convert(float, *args))
replaces(str)(lambda value="": text.combine(str, value))
replaces(repr)(lambda value: text.format_value(value, "r", ""))
replaces(format)(lambda value, spec="": text.format_value(value, "", spec))


def _extreme(original: Any, replacement: Any, *args: Any, **options: Any) -> Any:
    if not options and len(args) > 1 and (result := current().numbers.extreme(original, args)) is not None:
        return result
    return calls.callee(replacement)(*args, **options)


replaces(max)(functools.partial(_extreme, max, prelude.max_))
replaces(min)(functools.partial(_extreme, min, prelude.min_))


@replaces(range)
def _range(*bounds: Any) -> Any:
    if not any(isinstance(bound, Tensor | Scalar) for bound in bounds) or len(bounds) > 3:
        return range(*bounds)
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
        if numbers.is_outside(count)
        else from_dim(numbers.as_size(sequences.as_index(count)))
    )
    return Indexed(trips, lambda index: iteration.affine(index, start, step))


def _index(bound: Any) -> Any:
    """An int, or a staged one."""
    value = sequences.as_index(bound)
    if isinstance(bound, Scalar) and bound.kind is int:
        return bound
    known = ops.known_dim(value)
    return Scalar(value) if known is None else from_dim(known)


def _staged_sequences(iterables: tuple[Any, ...]) -> list[Indexed] | None:
    """The iterables by index, if all can be and a loop over them might be staged."""
    staged = list(map(iteration.indexed, iterables))
    if any(s is not None and sequences.is_staged_index(s.length) for s in staged):  # Python cannot tell where it ends
        staged = [_by_position(iterable) if s is None else s for s, iterable in zip(staged, iterables)]
    found = [sequence for sequence in staged if sequence is not None]
    if not found or len(found) < len(iterables) or all(type(s.length) is int and s.length < 8 for s in found):
        return None
    for sequence in found:
        sequence.begin()
    return found


def _by_position(iterable: Any) -> Indexed | None:
    if not hasattr(type(iterable), "__len__"):
        return None
    listed = objects.born(list(iteration.iterate(iterable)))
    return Indexed(len(listed), functools.partial(items.get_item, listed))


@replaces(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    found = _staged_sequences(iterables)
    if found is None:
        return objects.born(zip(*map(iteration.iterate, iterables), strict=strict))
    lengths = [sequence.length for sequence in found]
    for other in lengths[1:] if strict else ():
        same = ops.equal(sequences.as_index(lengths[0]), sequences.as_index(other))
        ops.check(same, ValueError, "zip() arguments have different lengths")
    shortest = calls.callee(min)(*lengths) if len(lengths) > 1 else lengths[0]
    return Indexed(shortest, lambda index: tuple(sequence.item(index) for sequence in found), one_shot=True)


def unzip(function: Any, rows: Any) -> Any:
    """`zip(*rows)`, which also works if the number of rows is known only at run time."""
    if function is not zip or not sequences.has_run(rows):
        return calls.callee(function)(*iteration.iterate(rows))
    return objects.born(iter(calls.callee(prelude.columns)(rows)))


@replaces(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    found = _staged_sequences((iterable,))
    if found is None:
        return objects.born(enumerate(iteration.iterate(iterable), concrete(start)))
    return Indexed(found[0].length, lambda i: (iteration.affine(i, start, 1), found[0].item(i)), one_shot=True)


@replaces(reversed)
def _reversed(sequence: Any) -> Any:
    if override := attributes.special(sequence, "__reversed__"):
        return override()
    found = _staged_sequences((sequence,))
    if found is not None:
        return Indexed(found[0].length, lambda index: found[0].item(found[0].length - 1 - index), one_shot=True)
    return objects.born(reversed(list(iteration.iterate(sequence))))


@replaces(next)
def _next(iterator: Any, *default: Any) -> Any:
    if type(iterator) is Indexed:
        refuse("`next` is applied to a zip or enumeration of tensors")
    if step := attributes.special(iterator, "__next__"):
        return next(iter(step, UNBOUND), *default)
    iteration.advance(iterator)
    return next(iterator, *default)


@replaces(list)
def _list(iterable: Any = ()) -> list[Any]:
    if type(iterable) in (list, tuple):
        return objects.born(sequences.items_of(iterable))
    if type(iterable) is Indexed or (type(iterable) is types.GeneratorType and iterable in current().generators):
        return calls.callee(prelude.listed)(iterable)  # type: ignore[no-any-return]
    return objects.born(list(iteration.iterate(iterable)))


replaces(tuple)(lambda iterable=(): tuple(_list(iterable)))
for _original in (set, frozenset):
    replaces(_original)(lambda of=(), kind=_original: objects.born(kind(map(hashable, iteration.iterate(of)))))


def pairs(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    """What `dict` and `dict.update` make of their arguments."""
    if hasattr(type(source), "keys"):
        return {**iteration.mapping(source), **named}
    return {**{hashable(key): value for key, value in iteration.iterate(source, (None, None))}, **named}


replaces(dict)(lambda *args, **named: objects.born(pairs(*args, **named)))
replaces(collections.OrderedDict)(lambda *args, **named: objects.born(collections.OrderedDict(pairs(*args, **named))))
replaces(collections.defaultdict)(
    lambda factory=None, *args, **named: objects.born(collections.defaultdict(factory, pairs(*args, **named)))
)
replaces(collections.deque)(lambda of=(), maxlen=None: objects.born(collections.deque(_list(of), concrete(maxlen))))
replaces(types.SimpleNamespace)(lambda **named: objects.born(types.SimpleNamespace(**named)))


_MAX_SORTED = 12


class _Undecided(Exception):
    """Only a run can tell which of two items is less."""


@replaces(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    rank: Callable[[Any], Any] = calls.callee(key) if key else lambda item: item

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
        calls.callee(prelude.sort_by_rank)(objects.born(ranked), bool(reverse))
    return objects.born([items.get_item(pair, 1) for pair in ranked])


def _over_iterables(function: Any, count: int | None) -> None:
    """Register a function whose first `count` arguments are iterables whose items it only passes on."""

    def replacement(*args: Any, **options: Any) -> Any:
        rest = [] if count is None else map(concrete, args[count:])
        return objects.born(function(*map(iteration.iterate, args[:count]), *rest, **options))

    replaces(function)(replacement)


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
_over_iterables(itertools.count, 0)
replaces(itertools.accumulate)(
    lambda iterable, func=operator.add, *, initial=None: objects.born(
        itertools.accumulate(iteration.iterate(iterable), calls.callee(func), initial=initial)
    )
)
replaces(operator.itemgetter)(
    lambda *keys: functools.partial(prelude.pick, operator.getitem, keys),
)
replaces(operator.attrgetter)(lambda *names: functools.partial(prelude.pick, getattr, names))


@replaces(functools.update_wrapper)
def _update_wrapper(wrapper: Any, wrapped: Any, *args: Any, **options: Any) -> Any:
    if current().outside.source(wrapper):
        refuse("`update_wrapper` changes a function from outside")
    return functools.update_wrapper(wrapper, wrapped, *args, **options)


@replaces(copy.copy)
def _copy(value: Any, deep: Callable[[Any], Any] | None = None) -> Any:
    inner = deep or (lambda item: item)
    if isinstance(value, Tensor):
        return copy.deepcopy(value) if deep else copy.copy(value)
    if type(value) in (list, tuple):
        return objects.born(type(value)(map(inner, sequences.items_of(value))))
    if type(value) in (dict, collections.OrderedDict):
        return objects.born(type(value)((key, inner(item)) for key, item in entries(value).items()))
    custom = ("__copy__", "__deepcopy__", "__setstate__")
    if objects.is_record(value) and not any(hasattr(type(value), name) for name in custom):
        content = objects.fields(value)
        return objects.born(objects.assemble(type(value), list(content), list(map(inner, content.values()))))
    return value if callable(value) and not objects.is_record(value) else copy.copy(foreign(value, "copy"))


@replaces(copy.deepcopy)
def _deep_copy(value: Any) -> Any:
    copies: dict[int, tuple[Any, Any]] = {}

    def visit(item: Any) -> Any:
        if type(item) in (Scalar, Either):
            return item if isinstance(item, Scalar) else item.explain()
        if id(item) not in copies:
            copies[id(item)] = item, _copy(item, visit)
        return copies[id(item)][1]

    return visit(value)


@replaces(dataclasses.replace)
def _replace(instance: Any, /, **changes: Any) -> Any:
    names = [field.name for field in dataclasses.fields(instance) if field.init and field.name not in changes]
    return calls.construct(type(instance), **{name: attributes.attribute(instance, name) for name in names}, **changes)


replaces(dataclasses.fields)(dataclasses.fields)
replaces(dataclasses.is_dataclass)(dataclasses.is_dataclass)
