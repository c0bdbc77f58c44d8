"""Reads `--input`: a tensor type as people write it, a `.npy` file, or a Python value."""

from __future__ import annotations

import argparse
import ast
import math
import re
import unicodedata
import warnings
from typing import NamedTuple

import numpy as np

from jitgraph.cli._errors import UsageError
from jitgraph.ir.types import DTYPES, FLOAT32, Array, DType

_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "int": "int64", "long": "int64", "i1": "bool"}
_DTYPES = {dtype.name: dtype for dtype in DTYPES}
_DTYPES |= {f"{dtype.kind}{dtype.itemsize * 8}": dtype for dtype in DTYPES if dtype.kind != "b"}
_DTYPES |= {f"fp{dtype.itemsize * 8}": dtype for dtype in DTYPES if dtype.kind == "f"}
_DTYPES |= {alias: _DTYPES[name] for alias, name in _ALIASES.items()}

_DYNAMIC = ("none", "-1", "?", "_")
_LEADING_DTYPE = re.compile(r"(?:(?:paddle|jitgraph|np|numpy|torch)\.)?(?!none)([a-z]+[0-9]*)\s*:?\s*(.*)", re.DOTALL)
_TRAILING_DTYPE = re.compile(r"(.*?)\s*[x:]\s*(?!none)([a-wyz][a-z]*[0-9]*)", re.DOTALL)
_MAX_RANK, _MAX_ELEMENTS = 32, 2**48


class Spec(NamedTuple):
    """A tensor of which only the type is given. None is a size known only at run time."""

    dtype: DType
    shape: tuple[int | None, ...]


class Literal(NamedTuple):
    """An argument that is not a tensor."""

    value: object


Input = Spec | Literal | Array


def add_input_option(parser: argparse.ArgumentParser) -> None:
    about = "one argument; repeat it for each. 'float32[8,4]', 'i64[None]', 8x4, x.npy, or '=3' for a Python value"
    parser.add_argument("-i", "--input", action="append", default=[], metavar="SPEC", help=about)


def parse_input(text: str) -> Input:
    """Raises `UsageError`, which quotes `text` and says what is wrong with it."""
    try:
        if text.strip().lower().endswith(".npy"):
            return _read_array(text.strip())
        if text.lstrip().startswith("="):
            return Literal(_read_literal(text.lstrip()[1:].strip()))
        return _read_spec(unicodedata.normalize("NFKC", text).strip().strip("'\"").strip().lower().replace("×", "x"))
    except ValueError as error:
        raise UsageError(f"--input {text!r}: {error}") from None


def _read_spec(text: str) -> Spec:
    name, sizes = None, text
    if match := _LEADING_DTYPE.fullmatch(text):
        name, sizes = match.groups()
    elif match := _TRAILING_DTYPE.fullmatch(text):
        sizes, name = match.groups()
    if name is not None and name not in _DTYPES:
        raise ValueError(f"{name!r} is not a dtype; use one of {', '.join(dtype.name for dtype in DTYPES)}")
    if not text:
        raise ValueError("expected a type such as 'float32[8,4]'")
    if sizes[:1] + sizes[-1:] in ("[]", "()"):
        sizes = sizes[1:-1].strip()
    if set(sizes) & set("[]()"):
        raise ValueError("its brackets do not match; write it as 'float32[8,4]'")
    shape = tuple(map(_read_size, re.split(r"\s*[,x*]\s*|\s+", sizes.removesuffix(",").strip()))) if sizes else ()
    if len(shape) > _MAX_RANK or math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
        raise ValueError("no tensor is that large")
    return Spec(FLOAT32 if name is None else _DTYPES[name], shape)


def _read_size(text: str) -> int | None:
    if text in _DYNAMIC:
        return None
    if not re.fullmatch("[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a size; use a whole number, or None for one that varies")
    return int(text)


def _read_literal(text: str) -> object:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise ValueError("what follows '=' must be a Python literal, such as 3, 0.5, True or 'mean'") from None


def _read_array(path: str) -> Array:
    try:
        with open(path, "rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ValueError(f"cannot read the file: {error.strerror or error}") from None
    except Exception as error:  # NumPy's header parser fails in several ways
        raise ValueError(f"this is not a .npy file of numbers ({error})") from None
    if array.dtype.newbyteorder("=") not in DTYPES:
        raise ValueError(f"tensors cannot have its dtype, {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
