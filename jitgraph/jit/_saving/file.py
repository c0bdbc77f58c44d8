"""The file that holds a saved program. docs/saving-and-export.md describes the format."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core.alignment import dense_copy
from jitgraph._core.files import replacing
from jitgraph.ir.graph import Region
from jitgraph.ir.text.parser import ParseError, parse
from jitgraph.ir.text.printer import Printer
from jitgraph.ir.types import DTYPES, INT64, Array, TensorType
from jitgraph.jit._saving import structure
from jitgraph.nn._layer import Layer

SUFFIX = ".jitgraph"
MAGIC = b"jitgraph program "
VERSION = 3

_PREAMBLE = re.compile(rb"jitgraph program [123]\n([0-9]{1,18}) ([0-9a-f]{64})\n")
_DESCRIPTION = ("name", "arguments", "outputs", "reads", "draws")
_DTYPES = {dtype.name: dtype for dtype in DTYPES}
_KINDS = ("parameter", "frozen parameter", "buffer", "constant", "random counter")


class Weight(NamedTuple):
    """A tensor that the program keeps. A shared one has several `names`, which are dotted paths."""

    names: list[str]
    kind: str  # one of _KINDS; the last two are in no state dict
    array: Array


@dataclass
class Saved:
    """`program` takes the tensors of `arguments`, then the `weights` that it `reads`, by their positions.

    If it `draws`, its last result is the random generator's new position.
    """

    name: str
    program: Region
    arguments: dict[str, Any]  # by name; these and the outputs are as `structure.encode` gives them
    outputs: Any
    weights: list[Weight]
    reads: list[int]
    draws: bool


def program_text(program: Region, arrays: list[Array]) -> str:
    """Its large constants are appended to `arrays`. Raises ValueError if the text could not be loaded."""
    text = Printer(program, arrays=arrays).text(locations=True)
    parse(text, arrays)
    return text


def write(methods: Mapping[str, Saved], path: str) -> None:
    """The weights of each method start with those of the method before it."""
    weights = list(methods.values())[-1].weights
    arrays = [weight.array for weight in weights]
    texts = [program_text(saved.program, arrays) for saved in methods.values()]
    header = {
        "methods": {key: {name: getattr(saved, name) for name in _DESCRIPTION} for key, saved in methods.items()},
        "weights": [{"names": weight.names, "kind": weight.kind} for weight in weights],
        "arrays": [{"dtype": array.dtype.name, "shape": array.shape} for array in arrays],
    }
    parts: list[Any] = [f"{json.dumps(header)}\n".encode(), *(f"{text}\0".encode() for text in texts)]
    parts += [array.astype(array.dtype.newbyteorder("<"), order="C", copy=False).reshape(-1).data for array in arrays]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    size = sum(memoryview(part).nbytes for part in parts)
    with replacing(path) as file:
        file.writelines([MAGIC, f"{VERSION}\n{size} {digest.hexdigest()}\n".encode(), *parts])


def read(path: str) -> dict[str, Saved]:
    """The verified methods in the file `path`, or of `path` with our suffix. Raises ValueError if it is not sound."""
    path = locate(path)
    with open(path, "rb") as file:
        content = file.read()
    try:
        return _decode(content, _verified_start(content))
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def locate(path: str) -> str:
    """The file that a path prefix stands for. Paddle's own are found too, so that the error can say what they are."""
    found = (path + suffix for suffix in (SUFFIX, "", ".pdmodel", ".json") if os.path.isfile(path + suffix))
    return next(found, path if path.endswith(SUFFIX) else path + SUFFIX)


def is_paddle_program(start: bytes) -> bool:
    """Whether a file that starts so is the JSON of Paddle 3, or the protocol buffer of earlier versions."""
    return (
        start.startswith(b'{"base_code"') or re.match(rb"\n[\x80-\xff]{0,4}.\x08\x00\x10", start, re.DOTALL) is not None
    )


def _verified_start(content: bytes) -> int:
    """Where the body starts, once its length and checksum are right."""
    if is_paddle_program(content[:16]):
        raise ValueError(
            "it is one of Paddle's own program files. Save the model's weights with paddle.save, load them into the "
            "model under jitgraph, and call jitgraph.jit.save"
        )
    version = re.match(re.escape(MAGIC) + rb"([0-9]{1,9})\n", content)
    if version and int(version[1]) > VERSION:
        raise ValueError(f"its format version, {int(version[1])}, is newer than {VERSION}; upgrade jitgraph")
    if content[:1] == b"\x80":
        raise ValueError("it is a pickle, not a saved program; jitgraph.load reads checkpoints")
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise ValueError("it is not a program that jitgraph.jit.save wrote")
    preamble = _PREAMBLE.match(content)
    if preamble is None:
        is_cut = content.count(b"\n", 0, 128) < 2 and len(content) < 128
        raise ValueError("it is truncated within its first lines" if is_cut else "its first lines were altered")
    body, size = memoryview(content)[preamble.end() :], int(preamble[1])
    if len(body) < size:
        raise ValueError(f"it is truncated: it has {len(content)} of its {preamble.end() + size} bytes")
    if len(body) > size or hashlib.sha256(body).hexdigest() != preamble[2].decode():
        raise ValueError("its checksum does not match, so it was altered or damaged")
    return preamble.end()


def _decode(content: bytes, start: int) -> dict[str, Saved]:
    """Anyone can compute a checksum, so nothing in the body is trusted either."""
    try:
        end = content.index(b"\n", start)
        header, texts = json.loads(content[start:end].decode()), []
        # Version 1 holds one program, and describes it at the top of the header.
        entries = {"forward": header} if content.startswith(MAGIC + b"1\n") else header["methods"]
        for _ in entries:
            start, end = end + 1, content.index(b"\0", end + 1)
            texts.append(content[start:end].decode())
        arrays = _arrays(header["arrays"], memoryview(content)[end + 1 :])
        weights = [Weight(item["names"], item["kind"], arrays[index]) for index, item in enumerate(header["weights"])]
        methods = {}
        for (key, item), text in zip(entries.items(), texts):
            described = {name: {"draws": False, **item}[name] for name in _DESCRIPTION}  # version 3 added `draws`
            methods[key] = Saved(program=parse(text, arrays), weights=weights, **described)
        if not methods:
            raise ValueError("it lists no method")
        for key, saved in methods.items():
            require_method_name(key)
            _require_consistent(saved)
    except ParseError as error:
        raise ValueError(f"its program is not valid: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"its header is not valid: {type(error).__name__}: {error}") from None
    return methods


def require_method_name(key: str) -> None:
    """A name from a file must not replace one of the loaded layer's own attributes."""
    if key != "forward" and (key == "_methods" or hasattr(Layer("saved"), key)):
        raise ValueError(f"a loaded layer has a {key!r} of its own")


def _arrays(entries: list[Any], data: memoryview) -> list[Array]:
    arrays = []
    for entry in entries:
        dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
        if not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError(f"{shape} is not a shape")
        stored = np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<"), math.prod(shape))
        arrays.append(dense_copy(stored.astype(dtype, copy=False).reshape(shape)))  # it holds only valid bools
        data = data[stored.nbytes :]
    if data:
        raise ValueError("there is more data than it lists")
    return arrays


def _require_consistent(saved: Saved) -> None:
    slots = [slot for argument in saved.arguments.values() for slot in structure.slots(argument)]
    if slots != list(range(len(slots))) or len(slots) + len(saved.reads) != len(saved.program.params):
        raise ValueError("its arguments and weights are not the program's parameters")
    for index, param in zip(saved.reads, saved.program.params[len(slots) :]):
        if TensorType(saved.weights[index].array.dtype, saved.weights[index].array.shape) != param.type:
            raise ValueError(f"weight {index} is not a {param.type}")
    if not set(structure.slots(saved.outputs)) <= set(range(len(saved.program.results))):
        raise ValueError("its outputs are not the program's results")
    if saved.draws and [value.type for value in saved.program.results[-1:]] != [TensorType(INT64, ())]:
        raise ValueError("its last result is not a position of the random generator")
    names = [name for weight in saved.weights for name in weight.names]
    if not all(isinstance(name, str) for name in [saved.name, *names]) or len(set(names)) < len(names):
        raise ValueError("names must be distinct strings")
    if not all(weight.kind in _KINDS and weight.names and isinstance(weight.names, list) for weight in saved.weights):
        raise ValueError(f"each weight needs a name, and one of the kinds {_KINDS}")
