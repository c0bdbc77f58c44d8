"""Nested arguments and results as JSON, with a numbered slot for each tensor.

(x, {"k": 2})   is   {"tuple": [{"tensor": 0}, {"dict": [["k", {"value": 2}]]}]}
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

_PLAIN = (type(None), bool, int, float, str)


def encode(item: Any, slot_of: Callable[[Any], int | None]) -> Any:
    """`slot_of` gives the slot of a tensor, and None for anything else. Named tuples lose their class."""
    if (slot := slot_of(item)) is not None:
        return {"tensor": slot}
    if isinstance(item, _PLAIN):
        return {"value": item}
    if isinstance(item, tuple | list):
        return {"tuple" if isinstance(item, tuple) else "list": [encode(part, slot_of) for part in item]}
    if isinstance(item, Mapping) and all(isinstance(key, _PLAIN) for key in item):
        return {"dict": [[key, encode(part, slot_of)] for key, part in item.items()]}
    raise TypeError(
        f"a {type(item).__name__} cannot be saved; arguments and results must be tensors, numbers, strings and None, "
        "or lists, tuples and dicts of those"
    )


def decode(encoded: Any, tensor_at: Callable[[int], Any]) -> Any:
    match encoded:
        case {"tensor": int(slot)}:
            return tensor_at(slot)
        case {"value": value} if isinstance(value, _PLAIN):
            return value
        case {"tuple": list(parts)}:
            return tuple([decode(part, tensor_at) for part in parts])
        case {"list": list(parts)}:
            return [decode(part, tensor_at) for part in parts]
        case {"dict": list(pairs)}:
            return {key: decode(part, tensor_at) for key, part in pairs}
    raise ValueError("an argument or output has no known structure")


def slots(encoded: Any) -> list[int]:
    found: list[int] = []
    decode(encoded, found.append)
    return found


def paths(encoded: Any, name: str) -> Iterator[tuple[str, int]]:
    """Each slot with a dotted name for it, which starts with `name` unless that is empty."""
    if "tensor" in encoded:
        yield name, encoded["tensor"]
    for key, part in _parts(encoded):
        yield from paths(part, f"{name}.{key}" if name else str(key))


def match(encoded: Any, given: Any, name: str) -> Iterator[Any]:
    """What `given` has in each slot, in order. Raises if the rest of it is not as encoded."""
    if "tensor" in encoded:
        yield given
    elif "value" in encoded:
        if type(given) is not type(encoded["value"]) or given != encoded["value"]:
            raise ValueError(f"the program was saved for {name}={encoded['value']!r}, but got {given!r}")
    else:
        parts = dict(_parts(encoded))
        if isinstance(given, tuple | list) and "dict" not in encoded:
            given = dict(enumerate(given))
        if not isinstance(given, Mapping) or given.keys() != parts.keys():
            wanted = f"a dict with the keys {list(parts)}" if "dict" in encoded else f"a list of {len(parts)}"
            raise TypeError(f"{name} must be {wanted}")
        for key, part in parts.items():
            yield from match(part, given[key], f"{name}[{key!r}]")


def _parts(encoded: Any) -> Sequence[tuple[Any, Any]]:
    return encoded.get("dict") or list(enumerate(encoded.get("tuple") or encoded.get("list") or ()))
