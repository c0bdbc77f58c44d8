"""The safetensors format, through its own library."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jitgraph._checkpoint.layout import array_of, widen_bfloat16
from jitgraph._checkpoint.unpickling import CheckpointError
from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import Array

_DTYPES = {
    "BOOL": "?",
    "C64": "<c8",
    "BF16": "<u2",
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
}


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise ImportError("safetensors files need an extra: pip install 'jitgraph[safetensors]'") from None
    return safetensors


def matches(head: bytes) -> bool:
    """A file starts with the 64-bit length of its JSON header."""
    return head[4:9] == b"\0\0\0\0{"


def encode(state: object) -> bytes:
    if not isinstance(state, Mapping):
        raise TypeError(f"a safetensors file holds a flat dict of tensors, not a {type(state).__name__}")
    arrays = {}
    for key, item in state.items():
        if not isinstance(key, str) or not isinstance(item, Tensor | np.ndarray):
            raise TypeError(
                f"a safetensors file holds only tensors under names, but {key!r} is a {type(item).__name__}"
            )
        # The library reads an array's memory as it lies, whatever its strides.
        arrays[key] = np.asarray(array_of(item) if isinstance(item, Tensor) else item, order="C")
    content: bytes = _library().numpy.save(arrays)
    return content


def _signed(key: str, array: Array) -> Array:
    """No tensor is unsigned beyond 8 bits, so the next wider signed type holds these."""
    if array.dtype.kind != "u" or array.itemsize == 1:
        return array
    if array.itemsize == 8 and array.max(initial=0) > np.iinfo(np.int64).max:
        raise CheckpointError(f"{key!r} has the dtype U64, and numbers too large for int64; pass return_numpy=True")
    return array.astype(np.int32 if array.itemsize == 2 else np.int64)


def decode(content: bytes, as_numpy: bool) -> dict[str, Array]:
    library, arrays = _library(), {}
    try:
        entries = dict(library.deserialize(content))
    except library.SafetensorError as error:
        raise CheckpointError(f"it is a truncated or damaged safetensors file ({error})") from None
    for key, entry in sorted(entries.items()):
        if entry["dtype"] not in _DTYPES:
            raise CheckpointError(f"{key!r} has the dtype {entry['dtype']}, which jitgraph does not have")
        array = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        arrays[key] = widen_bfloat16(array) if entry["dtype"] == "BF16" else array if as_numpy else _signed(key, array)
    return arrays
