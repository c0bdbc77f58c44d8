"""InputSpec, and matching specs against the arguments of a call."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from jitgraph._core.dtypes import PUBLIC, to_numpy_dtype
from jitgraph._core.tensor import Tensor


class InputSpec:
    """The shape and dtype of a tensor argument. A size of None or -1 is left open: one program serves every size.

    `name` is the argument's in a saved or exported program. With `stop_gradient`, it is traced as needing no gradient.
    """

    __module__ = "jitgraph.static"

    def __init__(
        self, shape: Sequence[int | None], dtype: Any = "float32", name: str | None = None, stop_gradient: bool = False
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"InputSpec: shape must be a list or tuple, but got {type(shape).__name__}")
        self.shape = tuple(-1 if size is None else operator.index(size) for size in shape)
        if min(self.shape, default=0) < -1:
            raise ValueError(f"InputSpec: each size must be None, -1 or at least 0, but got {list(shape)}")
        self.dtype = PUBLIC[to_numpy_dtype("float32" if dtype is None else dtype)]
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """The spec of `tensor`."""
        if not isinstance(tensor, Tensor):
            raise ValueError(f"InputSpec.from_tensor takes a tensor, but got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name, tensor.stop_gradient)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray[Any, Any], name: str | None = None) -> InputSpec:
        """The spec of a tensor made from `ndarray`."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Put `batch_size` in front of the shape, in place."""
        sizes: list[Any] = list(batch_size) if isinstance(batch_size, list | tuple) else [batch_size]
        if len(sizes) != 1:
            raise ValueError(f"InputSpec.batch takes one size, but got {sizes}")
        self.shape = InputSpec([*sizes, *self.shape]).shape
        return self

    def unbatch(self) -> InputSpec:
        """Remove the first size, in place."""
        if not self.shape:
            raise ValueError("InputSpec.unbatch: the shape has no axis to remove")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return (
            f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name}, stop_gradient={self.stop_gradient})"
        )


def match_specs(
    specs: Sequence[Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[int, Collection[int]]:
    """The open axes of each tensor argument, by its id. Raises if one does not fit its spec."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    names, values = list(bound.arguments), [*bound.args, *bound.kwargs.values()]
    if len(specs) > len(values):
        raise ValueError(f"input_spec has {len(specs)} entries, but the function was given {len(values)} arguments")
    if names[:1] in (["self"], ["cls"]) and not inspect.ismethod(function) and len(specs) < len(values):
        names, values = names[1:], values[1:]
    open_axes: dict[int, Collection[int]] = {}
    for index, (entry, value) in enumerate(zip(specs, values)):
        for spec, tensor in _pairs(entry, value):
            actual = tensor._value
            fits = len(spec.shape) == actual.rank and all(a in (-1, b) for a, b in zip(spec.shape, actual.shape))
            if not fits or PUBLIC[actual.dtype] != spec.dtype:
                wanted = ", ".join("None" if size < 0 else str(size) for size in spec.shape)
                raise ValueError(
                    f"`{names[min(index, len(names) - 1)]}` is {actual.type}, "
                    f"but its InputSpec says {spec.dtype.name.lower()}[{wanted}]"
                )
            open_axes[id(tensor)] = {axis for axis, size in enumerate(spec.shape) if size < 0}
    return open_axes


def _pairs(spec: Any, value: Any) -> Iterator[tuple[InputSpec, Tensor]]:
    if isinstance(spec, InputSpec) and isinstance(value, Tensor):
        yield spec, value
    elif isinstance(spec, list | tuple) and isinstance(value, list | tuple):
        for pair in zip(spec, value):
            yield from _pairs(*pair)
    elif isinstance(spec, dict) and isinstance(value, dict):
        for key in spec.keys() & value.keys():
            yield from _pairs(spec[key], value[key])


def map_leaves(value: Any, leaf: Any) -> Any:
    """`value` with `leaf` applied to whatever is not a tuple, list or dict."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [map_leaves(item, leaf) for item in value])
    if type(value) is list:
        return [map_leaves(item, leaf) for item in value]
    if isinstance(value, dict):
        return {key: map_leaves(item, leaf) for key, item in value.items()}
    return leaf(value)


def as_specs(arguments: Any) -> Any:
    """The arguments with an InputSpec for each tensor. Other objects are left out, so as not to keep them alive."""

    def spec(item: Any) -> Any:
        if isinstance(item, Tensor):
            return InputSpec(item.shape, item.dtype, stop_gradient=item.stop_gradient)
        return item if isinstance(item, int | float | str | None) else NotImplemented

    return map_leaves(arguments, spec)
