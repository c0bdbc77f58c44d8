"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jitgraph._arguments import as_list
from jitgraph._core.grad_mode import no_grad
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import ones
from jitgraph.nn._layer import Layer


def _shapes(item: Any) -> Any:
    if isinstance(item, list | tuple | dict):
        return [_shapes(part) for part in (item.values() if isinstance(item, dict) else item)]
    return list(item.shape) if isinstance(item, Tensor) else []


def _examples(sizes: Any, dtypes: Any) -> list[Tensor]:
    """A tensor for each shape or `InputSpec` in `sizes`. An open size is 1."""
    if hasattr(sizes, "shape"):
        sizes, dtypes = sizes.shape, dtypes or sizes.dtype
    if isinstance(sizes, int) or all(isinstance(size, int | None) for size in sizes):
        shape = [1 if size is None or size < 0 else size for size in as_list(sizes)]
        return [ones(shape, dtype=as_list(dtypes)[0])]
    each = dtypes if isinstance(dtypes, list | tuple) else [dtypes] * len(sizes)
    return [tensor for pair in zip(sizes, each, strict=True) for tensor in _examples(*pair)]


def _count(parameters: Iterable[Tensor]) -> int:
    return sum(int(parameter.size) for parameter in parameters)


def summary(net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Run `net` once in evaluation mode, print each innermost layer's shapes, and count the parameters.

    It gets `input`, a tensor or a list or dict of them; or else ones of `input_size` and `dtypes`, each one or a list.
    Returns "total_params" and "trainable_params".
    """
    if input is None and input_size is None:
        raise ValueError("summary needs input_size or input")
    arguments = _examples(input_size, dtypes) if input is None else [input]
    rows = [("Layer (type)", "Input Shape", "Output Shape", "Param #")]

    def record(layer: Layer, inputs: Any, output: Any) -> None:
        name = f"{type(layer).__name__}-{len(rows)}"
        rows.append((name, str(_shapes(inputs)), str(_shapes(output)), f"{_count(layer.parameters()):,}"))

    layers = net.sublayers(include_self=True)
    modes = [layer.training for layer in layers]
    # A recurrent layer runs its cells without calling them, so it counts as innermost.
    innermost = [layer for layer in layers if not layer._sub_layers or layer._parameters]
    hooks = [layer.register_forward_post_hook(record) for layer in innermost]
    try:
        Layer.eval(net)
        with no_grad():
            net(*arguments)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, mode in zip(layers, modes):
            layer.training = mode
    widths = [max(map(len, column)) for column in zip(*rows)]
    heading, *lines = ("   ".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows)
    total, trainable = _count(net.parameters()), _count(p for p in net.parameters() if p.trainable)
    totals = (
        f"Total params: {total:,}",
        f"Trainable params: {trainable:,}",
        f"Non-trainable params: {total - trainable:,}",
    )
    print(heading, "=" * len(heading), *lines, "=" * len(heading), *totals, sep="\n")
    return {"total_params": total, "trainable_params": trainable}
