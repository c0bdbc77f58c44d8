"""Products of a function's derivatives with vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from jitgraph._core import gradients
from jitgraph._core.gradients import tensor_list
from jitgraph._core.state import call
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.autodiff.reverse import watch
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.ops.maybe import dense

Tensors: TypeAlias = Tensor | Sequence[Tensor]
_Vectors: TypeAlias = Tensor | Sequence[Tensor | None] | None  # None stands for ones


def nested_like(example: object, items: Sequence[Any]) -> Any:
    """`items` as a tuple if `example` is a sequence, and otherwise the only one."""
    return tuple(items) if isinstance(example, list | tuple) else items[0]


def watched(tensors: Tensors, what: str) -> list[Tensor]:
    """Copies that gradients can be taken for, each on its own, and that stay linked to the originals."""
    return [wrap(watch(value_of(tensor))) for tensor in tensor_list(tensors, what)]


def pull(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: _Vectors) -> list[Tensor]:
    """Gradients that are differentiable in grad mode, and zeros where there is no dependence."""
    outputs, inputs = [value_of(y) for y in ys], [value_of(x) for x in xs]
    totals = gradients.total_gradients(outputs, inputs, seeds)
    return [
        wrap(ops.zeros_like(x) if total is None else ops.identity(dense(total))) for x, total in zip(inputs, totals)
    ]


def call_with_grad(func: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    with grad_mode(True):
        return call(func, *inputs)


def vjp(func: Callable[..., Any], xs: Tensors, v: _Vectors = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v`, by default ones, with its Jacobian."""
    inputs = watched(xs, "xs")
    ys = call_with_grad(func, inputs)
    return ys, nested_like(xs, pull(tensor_list(ys, "the results of func"), inputs, v))


def jvp(func: Callable[..., Any], xs: Tensors, v: _Vectors = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of its Jacobian with `v`, by default ones."""
    inputs = watched(xs, "xs")
    ys = call_with_grad(func, inputs)
    outputs = tensor_list(ys, "the results of func")
    results, tangents = gradients.forward_derivatives(list(map(value_of, outputs)), list(map(value_of, inputs)), v)
    rerun = [y if value_of(y) is result else wrap(result) for y, result in zip(outputs, results)]
    if not all(map(operator.is_, rerun, outputs)):
        ys = nested_like(ys, rerun)
    return ys, nested_like(ys, list(map(wrap, tangents)))


def vhp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: _Vectors = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor, list[Any]]:
    """`func(*inputs)`, which is one number, and a list with the product of `v` (ones) and its Hessian for each input.

    An input that the function does not depend on is an error, or gives None with `allow_unused`. With `create_graph`
    the results can be differentiated again.
    """
    xs = watched(inputs, "inputs")
    y = call_with_grad(func, xs)
    if not isinstance(y, Tensor):
        raise TypeError(f"vhp: func must return a tensor, but returned {type(y).__name__}")
    ops.check_equal(value_of(y).type.size, 1, "vhp: func must return one number, but returned {0}")
    vectors = [None] * len(xs) if v is None else tensor_list(v, "v")
    if len(vectors) != len(xs):
        raise ValueError(f"vhp: v must have one tensor for each of the {len(xs)} inputs, but has {len(vectors)}")
    slopes = gradients.grad(y, xs, create_graph=True, allow_unused=allow_unused)
    used = [index for index, slope in enumerate(slopes) if slope is not None]
    with grad_mode(create_graph):
        products = pull([slopes[index] for index in used], xs, [vectors[index] for index in used])
    return y if create_graph else y.detach(), [item if index in used else None for index, item in enumerate(products)]
