"""How Paddle lays tensors out in a pickle.

A flat state dict holds bare arrays and a table of their names. Anywhere else, a tensor is a (name, array) pair.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jitgraph._checkpoint.containers import holds, rebuild
from jitgraph._checkpoint.unpickling import CheckpointError
from jitgraph._core.state import concrete
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir.graph import Value
from jitgraph.ir.types import DTYPES, Array

NAME_TABLE = "StructuredToParameterName@@"
_PIECES = "UnpackBigParamInfor@@"  # under protocols 2 and 3, Paddle cuts up arrays of over a gigabyte
_PIECE_BYTES = (1 << 30) - 1
_OLD_PROTOCOL_BYTES = (1 << 32) - 1  # the longest string of those protocols


def array_of(tensor: Tensor) -> Array:
    return concrete(value_of(tensor), "`save`")


def widen_bfloat16(bits: Array) -> Array:
    """The float32 numbers that uint16 `bits` stand for. Exact."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def _is_tensor(item: object) -> bool:
    return isinstance(item, Tensor)


def _is_pair(item: object) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], np.ndarray)


def _as_pair(item: object) -> object:
    return (item.name, array_of(item)) if isinstance(item, Tensor) else NotImplemented


def to_stored(obj: Any, protocol: int) -> Any:
    """What to pickle for `obj`."""
    stored = _laid_out(obj)
    if protocol < 4:
        if isinstance(stored, dict):
            _cut_into_pieces(stored)
        # Protocol 2 writes bytes as UTF-8 text, which may be twice as long.
        limit = _OLD_PROTOCOL_BYTES // (2 if protocol == 2 else 1)
        if holds(stored, lambda item: isinstance(item, np.ndarray) and item.nbytes > limit):
            raise ValueError(
                f"protocol {protocol} holds an array of over {(limit + 1) >> 30} GiB only in a flat dict of tensors; "
                "pass protocol=4"
            )
    return stored


def _cut_into_pieces(stored: dict[Any, Any]) -> None:
    for key, array in list(stored.items()):
        if isinstance(array, np.ndarray) and array.nbytes > _PIECE_BYTES:
            flat, length = array.reshape(-1), _PIECE_BYTES // array.itemsize
            pieces = {f"{key}@@.{n}": flat[at : at + length] for n, at in enumerate(range(0, flat.size, length))}
            stored.setdefault(_PIECES, {})[key] = {"OriginShape": array.shape, "slices": list(pieces)}
            stored.update({key: None, **pieces})  # the key keeps its place in the order


def _laid_out(obj: Any) -> Any:
    if hasattr(type(obj), "state_dict"):
        raise ValueError(f"cannot save a {type(obj).__name__} itself; save its state_dict(), or use jit.save")
    stored = rebuild(obj, _as_pair)
    if not isinstance(obj, dict) or not all(
        _is_tensor(item) or (isinstance(item, dict) and not holds(item, _is_tensor)) for item in obj.values()
    ):
        return stored
    names = {key: item.name for key, item in obj.items() if _is_tensor(item)}
    return {key: item[1] if key in names else item for key, item in stored.items()} | {NAME_TABLE: names}


def _tensor(array: object, name: str | None = None) -> Tensor:
    if not isinstance(array, np.ndarray):
        raise CheckpointError(f"the file is damaged: it lists {name!r} as a tensor, but holds no array for it")
    if array.dtype == np.uint16:  # Paddle's spelling of bfloat16
        array = widen_bfloat16(array)
    if array.dtype not in DTYPES:
        raise CheckpointError(f"it holds a {array.dtype.name} array, which no tensor can; pass return_numpy=True")
    tensor = wrap(Value(array.view(DTYPES[DTYPES.index(array.dtype)])))
    if name is not None:
        tensor.name = str(name)
    return tensor


def _bare_tensor(item: object) -> object:
    return _tensor(item) if isinstance(item, np.ndarray) and item.dtype.kind not in "SU" else NotImplemented


def from_arrays(stored: Any, as_numpy: bool) -> Any:
    """Without names to tell them apart, every array of numbers is a tensor."""
    return stored if as_numpy else rebuild(stored, _bare_tensor)


def _join_pieces(stored: dict[Any, Any]) -> None:
    try:
        for key, entry in stored.pop(_PIECES, {}).items():
            stored[key] = np.concatenate([stored.pop(piece) for piece in entry["slices"]]).reshape(entry["OriginShape"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CheckpointError("the file is damaged: the pieces of a large array do not fit together") from None


def from_stored(stored: Any, as_numpy: bool, keep_name_table: bool) -> Any:
    """The inverse of `to_stored`."""
    if isinstance(stored, dict):
        _join_pieces(stored)
        if isinstance(names := stored.get(NAME_TABLE), Mapping):
            if not as_numpy:
                stored.update({key: _tensor(stored.get(key), name) for key, name in names.items()})
            if not keep_name_table:
                del stored[NAME_TABLE]
            return stored
    if not holds(stored, _is_pair):
        return from_arrays(stored, as_numpy)
    return rebuild(stored, lambda x: NotImplemented if not _is_pair(x) else x[1] if as_numpy else _tensor(x[1], x[0]))
