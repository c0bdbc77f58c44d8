"""Reading a pickle without running anything that it names.

Not even NumPy's own constructors are handed to the file: given an object dtype and raw bytes they would follow
pointers of the file's choosing. The file fills in inert records, and arrays are built from those after checking.
"""

from __future__ import annotations

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from jitgraph._checkpoint.containers import ARRAY_KINDS, rebuild
from jitgraph.ir.types import Array, DType


class CheckpointError(ValueError):
    """A file cannot be loaded."""


class _Record:
    """The arguments and the state that the file gives to one of NumPy's constructors."""

    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DTypeRecord(_Record):
    def build(self) -> DType:
        code, (_, byte_order, *_) = self.arguments[0], self.state
        if not re.fullmatch(rf"[<>|=][{ARRAY_KINDS}]\d+", byte_order + code):
            raise CheckpointError(f"it holds an array of dtype {code!r}, but only numbers and strings are admitted")
        result: DType = np.dtype(byte_order + code)
        return result


class _ArrayRecord(_Record):
    def build(self) -> Array:
        _, shape, dtype, is_fortran, data = self.state
        return _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: Any, record: _DTypeRecord, shape: Any, order: Any) -> Array:
    dtype = _DTypeRecord.build(record)
    data = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise CheckpointError(f"the file is damaged: a {dtype.name}{list(shape)} array has {len(data)} bytes")
    array = np.frombuffer(data, dtype).reshape(shape, order=order)
    return np.asarray(array != 0) if dtype.kind == "b" else array.astype(dtype.newbyteorder("="), order="C")


def _never_called(*_: Any) -> None:
    raise CheckpointError("it calls numpy.ndarray directly, which NumPy's own pickles never do")


_NUMPY: dict[str, Callable[..., Any]] = {
    "multiarray._reconstruct": _ArrayRecord,
    "multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, (), "C")[()],
    "numeric._frombuffer": _from_buffer,
}
_BUILTINS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind for kind in (tuple, list, dict, set, frozenset, complex)},
    "bytes": lambda: b"",
}
_ADMITTED: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": _never_called,
    "numpy.dtype": _DTypeRecord,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),  # how protocol 2 spells bytes
    **{f"numpy.{core}.{name}": make for core in ("core", "_core") for name, make in _NUMPY.items()},
    **{f"{module}.{name}": make for module in ("builtins", "__builtin__") for name, make in _BUILTINS.items()},
}


class _Source:
    """A file whose short reads are errors, so that truncation is reported as such wherever it falls."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, start = file, file.tell()
        self._end = file.seek(0, 2)
        file.seek(start)

    def read(self, count: int) -> bytes:
        if count > self._end - self._file.tell():
            raise EOFError
        return self._file.read(count)

    def readline(self) -> bytes:
        if not (line := self._file.readline()).endswith(b"\n"):
            raise EOFError
        return line


# The Python unpickler, since one wrong byte can make the C one allocate gigabytes for its memo.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (make := _ADMITTED.get(f"{module}.{name}")) is None:
            raise CheckpointError(
                f"it refers to {f'{module}.{name}'[:80]!r}, but only arrays and plain containers are admitted, "
                "since anything else could run code"
            )
        return lambda *arguments: make(*arguments)  # a new function, as a pickle can set attributes on what it gets


def unpickle(file: IO[bytes]) -> Any:
    """The arrays and plain containers that `file` holds."""
    try:
        records = _Unpickler(_Source(file), encoding="latin1").load()
        return rebuild(records, lambda item: item.build() if isinstance(item, _ArrayRecord) else NotImplemented)
    except (CheckpointError, OSError):
        raise
    except EOFError:
        raise CheckpointError("the file is truncated: it ends before its contents do") from None
    except RecursionError:
        raise CheckpointError("its containers are nested too deeply, or hold themselves") from None
    except Exception as error:  # a damaged pickle can fail in any way
        raise CheckpointError(f"the file is damaged ({type(error).__name__}: {str(error)[:120]})") from None
