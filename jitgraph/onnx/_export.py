"""`onnx.export`."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

_LARGEST_MODEL = 2**31 - 1  # bytes in one protocol buffer


def export(
    layer: Callable[..., Any],
    path: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    opset_version: int | None = None,
    **configs: Any,
) -> None:
    """Write `layer`, a Layer or function, with its weights, to `path + ".onnx"`.

    `input_spec` is as for `jit.save`. Dynamic sizes, branches, loops and `grad` inside the function are all kept. The
    opset is 18 unless `opset_version` is later. An op that ONNX lacks raises NotImplementedError with its line.
    """
    try:
        import onnx
    except ImportError as error:
        raise ImportError("onnx.export needs the onnx library: pip install 'jitgraph[onnx]'") from error
    from jitgraph._core.files import replacing
    from jitgraph.jit._saving import snapshot
    from jitgraph.onnx._model import LOWEST_OPSET, from_snapshot

    snapshot.reject_options("onnx.export", configs)
    target = snapshot.with_suffix(path, ".onnx")
    opset = LOWEST_OPSET if opset_version is None else operator.index(opset_version)
    highest = onnx.defs.onnx_opset_version()
    if not LOWEST_OPSET <= opset <= highest:
        raise ValueError(f"onnx.export writes the opsets {LOWEST_OPSET} to {highest}, but opset_version is {opset}")
    saved = snapshot.take(layer, input_spec, may_draw=False)
    if sum(saved.weights[index].array.nbytes for index in saved.reads) > _LARGEST_MODEL:
        raise ValueError("the weights are over 2 GiB, which one ONNX file cannot hold")
    content = from_snapshot(saved, opset).SerializeToString()
    onnx.checker.check_model(content)
    with replacing(target) as file:
        file.write(content)
