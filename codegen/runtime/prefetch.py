"""Bringing Python objects into the cache before the interpreter reads them.

Kernels evict a model's layers and tensors, and the next call's guards would meet their misses one at a time. A prefetch
cannot fault, so an address that has gone stale, or that another version of Python does not use, costs only time.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.registers import I64, PTR
from jitgraph.codegen.runtime.calls import ARRAY
from jitgraph.codegen.runtime.records import word_at

_LINE = 64
_LONGEST = 1024  # bytes of one table; guards read little of a large one
_HAS_MANAGED_DICT = 1 << 4  # the type's flag
_ATTRIBUTES = -32  # where such an object points to its attributes, or begins
_KEYS, _VALUES = 32, 40  # in a dict, which has values of its own only if it shares its keys


def emit_prefetch(e: Emitter) -> None:
    with e.function("jitgraph_prefetch", [PTR, I64], exported=True) as (lines, count), e.loop(0, count) as index:
        e.prefetch(e.load(PTR, lines, index))


def _extents(item: object) -> Iterator[tuple[int, int]]:
    """The address and the size of an object, and of the tables that it owns."""
    kind, address = type(item), id(item)
    yield address, kind.__basicsize__
    if kind.__flags__ & _HAS_MANAGED_DICT:
        yield address + _ATTRIBUTES, -_ATTRIBUTES
        yield word_at(address + _ATTRIBUTES), 32
    elif type(item) is dict:
        values = word_at(address + _VALUES)
        yield (values, 8 * len(item)) if values else (word_at(address + _KEYS), sys.getsizeof(item) - _LINE)
    elif type(item) is np.ndarray:
        yield word_at(address + ARRAY.fields["shape"][0]), 16 * item.ndim


def cache_lines(objects: Iterable[object]) -> NDArray[np.int64]:
    """The address of each line that holds a part of `objects`, in their order."""
    extents = (extent for item in objects for extent in _extents(item) if extent[0])
    lines = (line for at, size in extents for line in range(at - at % _LINE, at + min(size, _LONGEST), _LINE))
    return np.array(list(dict.fromkeys(lines)), np.int64)
