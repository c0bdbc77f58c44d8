"""Functions of many parameters at once."""

from __future__ import annotations

from collections.abc import Iterable

from jitgraph._arguments import Number, matching
from jitgraph._core import gradients, storage
from jitgraph._core.arithmetic import number_as, to_value
from jitgraph._core.dtypes import default_float
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.norms import p_norm
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.op import Maybe
from jitgraph.ir.ops.maybe import dense, presence
from jitgraph.ir.types import real_dtype
from jitgraph.nn._clip import limit_values


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[tuple[Tensor, Value | Maybe]]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    return [(tensor, grad) for tensor in tensors if (grad := gradients.stored_gradient(tensor)) is not None]


def _rewrite(tensor: Tensor, old: Value | Maybe, new: Value) -> None:
    gradients.slot_of(tensor).write(old._replace(value=new) if isinstance(old, Maybe) else new)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: Number, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients down in place if their joint norm exceeds `max_norm`. Returns the norm that they had.

    They are those of `parameters`, and `norm_type` is the order of the norm. With `error_if_nonfinite`, one that is NaN
    or infinite is a RuntimeError.
    """
    found = _gradients(parameters)
    if not found:
        return wrap(ops.full((), 0, default_float()))
    values = [ops.stop_gradient(dense(grad)) for _, grad in found]
    widest = max((real_dtype(value.dtype) for value in values), key=lambda dtype: dtype.itemsize)
    norms = ops.stack([ops.cast(p_norm(value, norm_type, tuple(range(value.rank)), False), widest) for value in values])
    if any(isinstance(grad, Maybe) for _, grad in found) and norm_type < 0:  # here the zeros of an absent one would win
        present = ops.stack([presence(grad) for _, grad in found])
        norms = ops.where(present | ops.reduce_all(~present), norms, ops.like(norms, float("inf")))
    total = p_norm(norms, norm_type, (0,), False)
    if error_if_nonfinite:
        ops.check(ops.abs(total) < float("inf"), RuntimeError, "the norm of the gradients is not finite")
    scale = ops.minimum(number_as(max_norm, widest) / (total + 1e-6), ops.like(total, 1))
    for (tensor, grad), value in zip(found, values):
        _rewrite(tensor, grad, value * ops.cast(scale, value.dtype))
    return wrap(total)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients of `parameters` to the range from `-clip_value` to `clip_value`, in place."""
    for tensor, grad in _gradients(parameters):
        _rewrite(tensor, grad, value_of(limit_values(wrap(ops.identity(dense(grad))), -clip_value, clip_value)))


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """The elements of all the parameters in one new leaf vector.

    `name` is only a label.
    """
    tensors = list(parameters)
    if not tensors:
        raise ValueError("parameters_to_vector needs at least one parameter")
    values = [matching(tensor, value_of(tensors[0]), "parameters_to_vector") for tensor in tensors]
    vector = wrap(ops.stop_gradient(ops.concat([ops.reshape(value, [value.type.size]) for value in values], 0)))
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """The inverse of `parameters_to_vector`: overwrite the parameters with the elements of `vec`.

    `name` is only a label.
    """
    tensors, vector = list(parameters), ops.stop_gradient(to_value(vec))
    shapes = [matching(tensor, vector, "vector_to_parameters").shape for tensor in tensors]
    vector = ops.conform(vector, [sum(map(dims.product, shapes))], "vector_to_parameters")
    start: dims.Dim = 0
    for tensor, shape in zip(tensors, shapes):
        storage.set_data(tensor, ops.reshape(ops.slice_axis(vector, 0, start, dims.product(shape)), shape))
        start += dims.product(shape)
