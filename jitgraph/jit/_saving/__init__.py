"""Programs that outlive their process: `jit.save` and `jit.load`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitgraph.jit._saving.layer import TranslatedLayer


def save(
    layer: Callable[..., Any], path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None, **configs: Any
) -> None:
    """Write a Layer or function, with its weights, to the one file `path + ".jitgraph"`.

    `input_spec` has an `InputSpec`, an example tensor or a Python value for each argument; a size of None stays
    dynamic, and so does the first size of an example. It may be left out if `to_static` was given one, or has been
    called. A Layer is saved as in `eval()` mode, with its other `to_static` methods; `skip_forward=True` keeps only
    those. `layer` is what is saved, and `configs` are `skip_forward` and Paddle's options, which change no result.

    >>> jitgraph.jit.save(jitgraph.nn.Linear(3, 2), "net", [jitgraph.static.InputSpec([None, 3])])
    >>> jitgraph.jit.load("net")(jitgraph.ones([5, 3])).shape
    [5, 2]
    """
    from jitgraph.jit._saving import file, methods, snapshot

    skips_forward = bool(configs.pop("skip_forward", False))
    snapshot.reject_options("jit.save", configs)
    target = snapshot.with_suffix(path, file.SUFFIX)
    file.write(methods.take_all(layer, input_spec, skips_forward), target)


def load(path: str | os.PathLike[str], **configs: Any) -> TranslatedLayer:
    """The program that `jit.save` wrote to `path`, as a Layer that can be run, fine-tuned and differentiated.

    It needs no source, and runs no code from the file. A file that is not sound raises a ValueError that says why.
    `configs` are Paddle's options, which change no result.
    """
    from jitgraph.jit._saving import file, layer, snapshot

    snapshot.reject_options("jit.load", configs)
    return layer.TranslatedLayer(file.read(os.fspath(path)))
