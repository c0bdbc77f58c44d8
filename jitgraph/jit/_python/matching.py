"""The tests that the patterns of a `match` are lowered to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jitgraph.jit._python.conditions import and_, negated
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.journal import UNBOUND

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def is_sequence(subject: Any) -> Any:
    test = callee(isinstance)
    return and_(test(subject, Sequence), lambda: negated(test(subject, (str, bytes, bytearray))))


def is_mapping(subject: Any) -> Any:
    return callee(isinstance)(subject, Mapping)


def other_entries(subject: Any, *keys: Any) -> Any:
    rest = callee(dict)(subject)
    for key in keys:
        del rest[key]
    return rest


def positional_field(subject: Any, kind: type, index: int, count: int) -> Any:
    """What the positional pattern at `index` of `count` is matched against; UNBOUND if the attribute is missing."""
    names = callee(getattr)(kind, "__match_args__", None)
    if names is None and issubclass(kind, _MATCH_THEMSELVES) and count == 1:
        return subject
    if count > len(names or ()):
        raise TypeError(f"{kind.__name__}() accepts {len(names or ())} positional sub-patterns ({count} given)")
    return callee(getattr)(subject, names[index], UNBOUND)
