"""Jacobians and Hessians, whose parts are computed when they are asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from jitgraph._core.gradients import tensor_list
from jitgraph._core.scalar import from_dim
from jitgraph._core.tensor import Size, Tensor, value_of, wrap
from jitgraph.autograd._blocks import Blocks
from jitgraph.autograd._products import Tensors, call_with_grad, nested_like, pull, watched
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.types import ShapeError


class Jacobian:
    """The derivatives of `ys` by `xs`: [M, N], or [batch, M, N]. Index it to get a differentiable tensor.

    Anything else that a tensor can do, such as `J + 1` or `J.numpy()`, is done to `J[:]`.
    """

    __array_priority__ = Tensor.__array_priority__

    def __init__(self, ys: Tensors, xs: Tensors, is_batched: bool = False) -> None:
        # Copies of the boxes, so that a later in-place write does not change what is differentiated.
        self._ys, self._xs = ([wrap(value_of(t)) for t in tensor_list(*group)] for group in ((ys, "ys"), (xs, "xs")))
        values = [value_of(tensor) for tensor in (*self._ys, *self._xs)]
        if any(y.is_complex() for y in self._ys):  # each row would be the gradient of the real part alone
            raise TypeError("the Jacobian of a complex tensor is not defined; pass as_real(ys)")
        if is_batched and not all(value.rank for value in values):
            raise ShapeError("with a batch axis, ys and xs must have at least one axis")
        self._batch = values[0].shape[:1] if is_batched else ()
        for value in values if is_batched else ():
            ops.check_equal(self._batch[0], value.shape[0], "ys has a batch of {0}, but xs has one of {1}")
        self._blocks = Blocks(self._ys, self._xs, self._batch)
        self._has_rows = self._has_columns = True  # a 0-d `ys` or `xs` leaves its axis out

    @property
    def shape(self) -> Size:
        """The shape of `J[:]`."""
        rows, columns = [self._blocks.rows] * self._has_rows, [self._blocks.columns] * self._has_columns
        return Size(map(from_dim, (*self._batch, *rows, *columns)))

    def __getitem__(self, key: Any) -> Tensor:
        items, axis = list(key) if isinstance(key, tuple) else [key], len(self._batch)
        if any(item is ... or item is None for item in items):
            raise IndexError("a Jacobian cannot be indexed by `...` or None; use `[:]` for all of it")
        if not self._has_rows:
            return wrap(ops.identity(self._blocks.row(0)))[key]
        items += [slice(None)] * (axis + 1 - len(items))
        items += [] if self._has_columns else [0]
        items += [slice(None)] * (axis + 2 - len(items))
        rows, items[axis] = _narrowed(operator.index(from_dim(self._blocks.rows)), items[axis], "row")
        columns = None
        if isinstance(self._blocks.columns, int):
            columns, items[axis + 1] = _narrowed(self._blocks.columns, items[axis + 1], "column")
        return wrap(ops.identity(self._blocks.take(rows, columns)))[tuple(items)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self[:], name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self[:].__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def _narrowed(count: int, item: Any, what: str) -> tuple[range, Any]:
    """The positions that an index asks for, and the index that then takes them from among themselves."""
    if type(item) is int:
        if not -count <= item < count:
            raise IndexError(f"{what} {item} is out of range for a Jacobian of {count} {what}s")
        return range(count)[item:][:1], 0
    if isinstance(item, slice) and all(isinstance(end, int | None) for end in (item.start, item.stop, item.step)):
        return range(count)[item], slice(None)
    return range(count), item


def _delegate(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self[:], name)(*[x[:] if isinstance(x, Jacobian) else x for x in others])


for _name in "add sub mul truediv floordiv mod pow matmul".split():
    setattr(Jacobian, f"__r{_name}__", _delegate(f"__r{_name}__"))
for _name in "add sub mul truediv floordiv mod pow matmul neg eq ne lt le gt ge".split():
    setattr(Jacobian, f"__{_name}__", _delegate(f"__{_name}__"))


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _is_batched(batch_axis: int | None, tensors: list[Tensor]) -> bool:
    if batch_axis not in (None, 0):
        raise ValueError(f"batch_axis must be None or 0, but got {batch_axis!r}")
    for value in map(value_of, tensors):
        if value.rank > 1 + (batch_axis is not None):
            raise ShapeError(f"ys and xs may have one axis, and another with batch_axis=0, but one is {value.type}")
    return batch_axis is not None


def _block(kind: type[Jacobian], y: Tensor, x: Tensor, is_batched: bool) -> Jacobian:
    block = kind(y, x, is_batched)
    block._has_rows, block._has_columns = y.ndim > 0, x.ndim > 0 or y.ndim == 0
    return block


def _require_one_number(y: object, is_batched: bool) -> Tensor:
    if not isinstance(y, Tensor):
        raise ValueError(f"a Hessian is that of one tensor, but got {type(y).__name__}")
    count = dims.product(value_of(y).shape[is_batched:])
    ops.check_equal(count, 1, f"a Hessian is that of one number{' for each sample' * is_batched}, but got {{0}}")
    return y


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The `Jacobian` of the tensor `ys` by the tensor `xs`, from which it was computed. Lists give nested tuples.

    With `batch_axis=0`, each sample of `ys` must depend on that sample of `xs` only.

    >>> x = jitgraph.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> jitgraph.autograd.jacobian(x * x, x)[:].tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """
    outputs, inputs = tensor_list(ys, "ys"), tensor_list(xs, "xs")
    is_batched = _is_batched(batch_axis, outputs + inputs)
    return nested_like(ys, [nested_like(xs, [_block(Jacobian, y, x, is_batched) for x in inputs]) for y in outputs])


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The `Hessian` by `xs` of `ys`, which is one number, or one for each sample. A list gives nested tuples.

    `batch_axis` is 0 if the first axis is a batch of independent samples, and otherwise None.
    """
    inputs = tensor_list(xs, "xs")
    is_batched = _is_batched(batch_axis, inputs)
    with grad_mode(True):
        slopes = pull([_require_one_number(ys, is_batched)], inputs, None)
    rows = [nested_like(xs, [_block(Hessian, slope, x, is_batched) for x in inputs]) for slope in slopes]
    return nested_like(xs, rows)


class FunctionJacobian(Jacobian):
    """The Jacobian of `func` at `xs`, with all results, and all inputs, flattened and joined.

    With `is_batched`, the first axis is a batch of independent samples.
    """

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        inputs = watched(xs, "xs")
        super().__init__(call_with_grad(func, inputs), inputs, is_batched)


class FunctionHessian(Hessian):
    """The Hessian at `xs`, flattened and joined, of a `func` that gives one number, or one for each sample.

    With `is_batched`, the first axis is a batch of independent samples.
    """

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        inputs = watched(xs, "xs")
        y = _require_one_number(call_with_grad(func, inputs), bool(is_batched))
        with grad_mode(True):
            super().__init__(pull([y], inputs, None), inputs, is_batched)
