"""Python's builtins, written in Python. These are rewritten like user code, so they work on staged values too."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any


def text_of(fault: Callable[..., object], *args: object) -> str:
    """Python's own words for an error, which differ between versions."""
    try:
        fault(*args)
    except Exception as error:
        return str(error.args[0])
    raise AssertionError


_EMPTY = text_of(max, ()).removeprefix("max")


def sum_(iterable: Any, /, start: Any = 0) -> Any:
    lost = 0.0
    for item in iterable:
        start, lost = add_to_sum(start, lost, item)
    return end_sum(start, lost)


def add_to_sum(total: Any, lost: float, item: Any) -> tuple[Any, float]:
    """From Python 3.12, a sum of plain floats keeps what it has `lost` to rounding; from 3.14, also for an int."""
    if type(total) is int or sys.version_info < (3, 12):
        return total + item, lost
    if type(total) is not float or type(item) not in (float, int, bool):
        new = end_sum(total, lost) + item
        return new, math.nan if type(new) is float else 0.0  # after another type, nothing more is kept
    new = total + item
    if type(item) is float or sys.version_info >= (3, 14):
        added = new - total
        lost = lost + ((total - (new - added)) + (item - added))
    return new, lost


def end_sum(total: Any, lost: float) -> Any:
    return total + lost if lost and math.isfinite(lost) else total


def call_layer(layer: Any, inputs: Any, kwargs: Any) -> Any:
    """`Layer.__call__` without its handler, under which any fault of the program would start the call again."""
    return layer._call_with_hooks(inputs, kwargs) if layer._hook_chain else layer.forward(*inputs, **kwargs)


def product(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def any_(iterable: Any) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all_(iterable: Any) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def _extreme(largest: bool, args: tuple[Any, ...], key: Any, default: tuple[Any, ...]) -> Any:
    best = best_key = None
    first = True
    for item in args[0] if len(args) == 1 else args:
        rank = item if key is None else key(item)
        if first or (rank > best_key if largest else rank < best_key):
            best, best_key = item, rank
        first = False
    if first:
        if not default:
            raise ValueError(("max" if largest else "min") + _EMPTY)
        return default[0]
    return best


def max_(*args: Any, key: Any = None, **default: Any) -> Any:
    return _extreme(True, args, key, tuple(default.values()))


def min_(*args: Any, key: Any = None, **default: Any) -> Any:
    return _extreme(False, args, key, tuple(default.values()))


def reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    first = not initial
    total = None if first else initial[0]
    for item in iterable:
        total = item if first else function(total, item)
        first = False
    if first:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


def sort_by_rank(ranked: list[tuple[Any, Any]], reverse: bool) -> None:
    for end in range(len(ranked), 1, -1):
        for place in range(1, end):
            left, right = ranked[place - 1], ranked[place]
            if left[0] < right[0] if reverse else right[0] < left[0]:
                ranked[place - 1], ranked[place] = right, left


def listed(iterable: Any) -> list[Any]:
    return [item for item in iterable]


def append_each(owner: Any, iterable: Any) -> None:
    for item in iterable:
        list.append(owner, item)


def map_(function: Any, rows: Any) -> Any:
    for items in rows:
        yield function(*items)


def filter_(function: Any, iterable: Any) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def is_one(a: Any, b: Any) -> bool:
    return a is b


def _equal(a: Any, b: Any) -> Any:
    """As containers compare their items. A tuple is equal to itself, so which tuple a path chose does not matter."""
    return (not isinstance(a, tuple) and is_one(a, b)) or a == b


def contains(container: Any, wanted: Any) -> bool:
    for item in container:
        if _equal(item, wanted):
            return True
    return False


def index(container: Any, wanted: Any, problem: str) -> int:
    for position, item in enumerate(container):
        if _equal(item, wanted):
            return position
    raise ValueError(problem.replace("None", "%r") % (wanted,) if "None" in problem else problem)


def count(container: Any, wanted: Any) -> int:
    return sum([1 for item in container if _equal(item, wanted)])


def sequences_equal(left: Any, right: Any) -> bool:
    if len(left) != len(right):
        return False
    for a, b in zip(left, right):
        if not _equal(a, b):
            return False
    return True


def mappings_equal(left: Any, right: Any) -> bool:
    """As `dict` compares them, which ignores the methods of a subclass."""
    if dict.__len__(left) != dict.__len__(right):
        return False
    for key, value in dict.items(left):
        if not dict.__contains__(right, key) or not _equal(value, dict.__getitem__(right, key)):
            return False
    return True


def set_default(mapping: Any, key: Any, default: Any = None) -> Any:
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


def add_note(error: Any, note: str) -> None:
    error.__notes__ = [*getattr(error, "__notes__", ()), note]


def from_keys(kind: Any, iterable: Any, value: Any = None) -> Any:
    mapping = kind()
    for key in iterable:
        mapping[key] = value
    return mapping


def look_up(mapping: Any, wanted: Any, *default: Any) -> Any:
    for key, value in mapping.items():
        if key == wanted:
            return value
    if not default:
        raise KeyError(wanted)
    return default[0]


def position(index: Any, length: Any) -> Any:
    if not -length <= index < length:
        raise IndexError("range object index out of range")
    return index + length if index < 0 else index


def call_method(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], owner: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def dotted(owner: Any, path: str) -> Any:
    for name in path.split("."):
        owner = getattr(owner, name)
    return owner


def pick(getter: Any, keys: tuple[Any, ...], owner: Any) -> Any:
    found = tuple([getter(owner, key) for key in keys])
    return found if len(keys) > 1 else found[0]


def columns(rows: Any) -> list[tuple[Any, ...]]:
    return [tuple([row[index] for row in rows]) for index in range(len(rows[0]))]


def count_elements(counts: Any, iterable: Any) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1
