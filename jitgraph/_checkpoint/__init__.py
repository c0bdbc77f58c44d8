"""`save` and `load`: Paddle's pickled checkpoints, and safetensors."""

from __future__ import annotations

import os
import pickle
from contextlib import nullcontext
from typing import IO, Any, TypeAlias

from jitgraph._checkpoint import foreign, layout, safetensors_format
from jitgraph._checkpoint.unpickling import CheckpointError, unpickle
from jitgraph._core.files import replacing

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]


class MissingCheckpointError(FileNotFoundError, ValueError):
    """There is no such file. Paddle raises `ValueError`."""


def _options(function: str, given: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    if unknown := [name for name, value in given.items() if name not in defaults and value is not None]:
        raise ValueError(f"{function} has no option {unknown[0]!r}; it has {', '.join(defaults)}")
    return defaults | {name: value for name, value in given.items() if value is not None}


def _path_of(path: PathOrFile, method: str) -> str | None:
    """None for an open file."""
    if isinstance(path, str | os.PathLike):
        return os.fspath(path)
    if not hasattr(path, method):
        raise ValueError(f"path must be a file name or a binary file object, but got {type(path).__name__}")
    return None


def save(obj: Any, path: PathOrFile, protocol: int = 4, **configs: Any) -> None:
    """Write `obj`: tensors, arrays, numbers and strings in any nest of plain containers. Paddle can read it too.

    `path` is a file name or a binary file object, and `protocol` is pickle's. A name that ends in ".safetensors", or
    `safetensors=True` among the `configs`, selects that format, which holds a flat dict of tensors. A save that fails
    or is killed leaves the previous file whole.

    >>> jitgraph.save({"w": jitgraph.ones([2])}, "state.pdparams")
    >>> jitgraph.load("state.pdparams")["w"].tolist()
    [1.0, 1.0]
    """
    options = _options("save", configs, safetensors=False, pickle_protocol=protocol, use_binary_format=False)
    name, protocol = _path_of(path, "write"), options["pickle_protocol"]
    if options["use_binary_format"]:
        raise ValueError("use_binary_format belongs to Paddle's static-graph mode, which jitgraph does not have")
    if protocol not in (2, 3, 4):
        raise ValueError(f"protocol must be 2, 3 or 4, but got {protocol!r}")
    if name is not None and (not os.path.basename(name) or os.path.isdir(name)):
        raise ValueError(f"cannot save to {name!r}: it names a folder, not a file")
    as_safetensors = options["safetensors"] or (name or "").lower().endswith(".safetensors")
    content = safetensors_format.encode(obj) if as_safetensors else layout.to_stored(obj, protocol)
    file: Any
    with nullcontext(path) if name is None else replacing(name) as file:
        if as_safetensors:
            file.write(content)
        else:
            pickle.dump(content, file, protocol)


def load(path: PathOrFile, **configs: Any) -> Any:
    """Read what `save` or Paddle's `save` wrote, or a safetensors file. No code from the file is ever run.

    `path` is a file name or a binary file object. Of the `configs`, `return_numpy=True` gives arrays in place of
    tensors, and `keep_name_table=True` keeps the entry of a state dict that lists its automatic parameter names. A
    damaged or foreign file is a `ValueError` that names the cause.
    """
    options = _options("load", configs, return_numpy=False, keep_name_table=False, safetensors=False)
    name = _path_of(path, "read")
    if name is not None and not os.path.isfile(name):
        raise MissingCheckpointError(f"cannot load {name!r}: {_absence(name)}")
    file: Any
    with nullcontext(path) if name is None else open(name, "rb") as file:
        try:
            start, head = file.tell(), file.read(foreign.HEAD_BYTES)
            file.seek(start)
            if options["safetensors"] or safetensors_format.matches(head):
                arrays = safetensors_format.decode(file.read(), options["return_numpy"])
                return layout.from_arrays(arrays, options["return_numpy"])
            foreign.require_pickle(head)
            return layout.from_stored(unpickle(file), options["return_numpy"], options["keep_name_table"])
        except CheckpointError as error:
            raise CheckpointError(f"cannot load {name or getattr(file, 'name', 'the buffer')!r}: {error}") from None


def _absence(name: str) -> str:
    if os.path.isdir(name):
        return "it is a folder, not a file"
    near = [name + suffix for suffix in (".pdparams", ".pdopt", ".safetensors") if os.path.isfile(name + suffix)]
    return "there is no such file" + (f"; did you mean {near[0]!r}?" if near else "")
