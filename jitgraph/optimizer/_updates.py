"""A step, from gradients to new values. A trace calls these functions as they are, so they add no guards.

A complex parameter is stepped as its real and imaginary parts, and its buffers are real, with a last axis of 2.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jitgraph._arguments import Number
from jitgraph._core import gradients, nan_check
from jitgraph._core.arithmetic import number_as
from jitgraph._core.state import expect
from jitgraph._core.storage import set_data, set_data_if
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.op import Maybe
from jitgraph.ir.ops.complex import as_parts, from_parts
from jitgraph.ir.ops.maybe import dense, presence
from jitgraph.ir.types import FLOAT32, FLOAT64, DType, real_dtype
from jitgraph.optimizer import _rules

# A parameter, its buffers, its gradient if that was clipped, its multiple of the rate, and its decay's (order, coeff).
Entry: TypeAlias = tuple[Tensor, Sequence[Tensor], Tensor | None, Number, tuple[int, float] | None]
_Rule: TypeAlias = Callable[..., list[Any]]


def buffer_dtype(parameter: Tensor) -> DType:
    return real_dtype(value_of(parameter).dtype)


def blank_buffers(parameter: Tensor, count: int) -> list[Tensor]:
    """Zeros like `parameter`, which take no memory until they are first written."""
    return [wrap(ops.zeros_like(as_parts(value_of(parameter)))) for _ in range(count)]


def filled_buffers(parameter: Tensor, starts: Sequence[Number], is_single: Sequence[bool]) -> list[Tensor]:
    """For each of `starts`, a tensor that holds it: like `parameter`, or where `is_single` says so of one element."""
    value = as_parts(value_of(parameter))
    fills = [ops.stop_gradient(ops.cast(_number(start), value.dtype)) for start in starts]
    return [wrap(ops.Broadcast((1,) if single else value.shape)(fill)) for fill, single in zip(fills, is_single)]


def with_gradients(parameters: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """The pairs that gradient clipping takes. Where only the run can tell, an absent gradient is zeros."""
    grads = [(p, gradients.stored_gradient(p)) for p in parameters if value_of(p).requires_grad]
    return [(p, wrap(ops.stop_gradient(dense(grad)))) for p, grad in grads if grad is not None]


def expect_known_gradients(parameters: Sequence[Tensor], clipper: type) -> None:
    """Zeros for an absent gradient change nothing in our clippers. With any other, such a run is made eagerly."""
    for parameter in () if clipper.__module__.startswith("jitgraph.") else parameters:
        if value_of(parameter).requires_grad and isinstance(grad := gradients.stored_gradient(parameter), Maybe):
            expect(grad.present, "a `grad_clip` of your own is called, and a tensor condition has left a gradient None")


def stepped_pairs(parameters: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """The pairs that `minimize` returns. A trace lets them be used only if it knows which have a gradient."""
    return with_gradients(parameters)


def take_gradients(parameters: Sequence[Tensor]) -> list[tuple[Tensor, Value | Maybe]]:
    """Remove the gradients of `parameters`, until `put_gradients` is given the result."""
    grads = [(p, gradients.stored_gradient(p)) for p in parameters if value_of(p).requires_grad]
    clear_gradients(parameters, set_to_zero=False)
    return [(p, grad) for p, grad in grads if grad is not None]


def put_gradients(taken: Sequence[tuple[Tensor, Value | Maybe]]) -> None:
    for parameter, grad in taken:
        gradients.slot_of(parameter).write(grad)


def aligned(parameters: Sequence[Tensor], pairs: Sequence[tuple[Tensor, Tensor | None]]) -> list[Tensor | None]:
    """For each of `parameters`, its gradient among `pairs`."""
    grads = {id(parameter): grad for parameter, grad in pairs}
    return [grads.get(id(parameter)) for parameter in parameters]


def clear_gradients(parameters: Sequence[Tensor], set_to_zero: bool) -> None:
    for parameter in parameters:
        if value_of(parameter).requires_grad:
            gradients.clear_gradient(parameter, set_to_zero)


def _number(number: Number) -> Value:
    """A hyperparameter, which may be a tensor of one element, as a float64 scalar."""
    return ops.reshape(number_as(number, FLOAT64), ())


def _by_dtype(*numbers: Value) -> Callable[[DType], list[Value]]:
    """`numbers` in whichever dtype a parameter has, cast once."""
    return functools.cache(lambda dtype: [ops.cast(number, dtype) for number in numbers])


def _times(x: Value, factor: Number) -> Value:
    return x if isinstance(factor, int | float) and factor == 1 else x * ops.cast(_number(factor), x.dtype)


class Pending(NamedTuple):
    """A parameter that has a gradient, with clipping and weight decay applied."""

    position: int
    value: Value
    grad: Value
    buffers: list[Value]
    scale: Number
    present: Value | None
    tensors: Sequence[Tensor]

    def apply(self, rule: _Rule, step: Value, *numbers: Value) -> None:
        """Overwrite the parameter and its buffers with what `rule` gives. `step` is before this parameter's scale."""
        numbers = (_times(step, self.scale), *numbers)
        if context.builder is None:
            arrays = rule(self.value.data, self.grad.data, [x.data for x in self.buffers], *[x.data for x in numbers])
            news = [Value(np.asarray(array)) for array in arrays]
            if nan_check.is_on:
                nan_check.watch_update(news)
        else:
            news = rule(self.value, self.grad, self.buffers, *numbers)
        write = set_data if self.present is None else functools.partial(set_data_if, self.present)
        for tensor, new in zip(self.tensors, news):
            write(tensor, from_parts(new, value_of(tensor).dtype))


@contextmanager
def _unobserved() -> Iterator[None]:
    with grad_mode(False), np.errstate(all="ignore"):
        yield


def pending(entries: Sequence[Entry], rescale: Number = 1) -> Iterator[Pending]:
    """What there is to update. `rescale` multiplies each gradient before the decay is added."""
    for parameter, *_ in entries:
        value = value_of(parameter)
        if value.requires_grad and real_dtype(value.dtype) not in (FLOAT32, FLOAT64):
            raise TypeError(f"only float32, float64 and complex parameters can be trained, but one is {value.type}")
    for position, (parameter, tensors, clipped, scale, decay) in enumerate(entries):
        value, stored = value_of(parameter), gradients.stored_gradient(parameter)
        if stored is None or not value.requires_grad:
            continue
        grad, present = (stored.value, stored.present) if isinstance(stored, Maybe) else (stored, None)
        grad = _times(as_parts(ops.cast(grad if clipped is None else value_of(clipped), value.dtype)), rescale)
        value = as_parts(value)
        if decay is not None:
            grad = grad + _times(ops.sign(value) if decay[0] == 1 else value, decay[1])
        buffers = [ops.cast(value_of(tensor), value.dtype) for tensor in tensors]
        yield Pending(position, value, grad, buffers, scale, present, (parameter, *tensors))


def _run(rule: _Rule, entries: Sequence[Entry], numbers: Sequence[Number], rescale: Number = 1) -> None:
    with _unobserved():
        typed = _by_dtype(*map(_number, numbers))
        for item in pending(entries, rescale):
            item.apply(rule, *typed(item.value.dtype))


def run(rule: str, entries: Sequence[Entry], numbers: Sequence[Number]) -> None:
    """Step by the function of that name in `_rules`, which takes `numbers`, the rate first."""
    _run(getattr(_rules, rule), entries, numbers)


def momentum(entries: Sequence[Entry], rate: Tensor, keep: Number, nesterov: bool, rescale: Number) -> None:
    _run(_rules.nesterov if nesterov else _rules.momentum, entries, [rate, keep], rescale)


def rms_prop(
    entries: Sequence[Entry], rate: Tensor, rho: Number, epsilon: Number, keep: Number, centered: bool
) -> None:
    _run(functools.partial(_rules.rms_prop, centered=bool(centered)), entries, [rate, rho, 1 - rho, epsilon, keep])


def first_powers(count: int, beta1: Number, beta2: Number) -> Tensor:
    """Adam's powers of its betas for `count` parameters: float64[2, count], holding beta ** (steps + 1)."""
    with grad_mode(False):
        return wrap(ops.identity(ops.broadcast_to(_column(_number(beta1), _number(beta2)), (2, count))))


def _column(first: Value, second: Value) -> Value:
    return ops.reshape(ops.stack([first, second]), (2, 1))


def _element(vector: Value, index: int) -> Value:
    return ops.row(vector, index) if context.builder else Value(vector.array[index, ...])


def adam(
    entries: Sequence[Entry],
    rate: Tensor,
    powers: Tensor,
    beta1: Number,
    beta2: Number,
    epsilon: Number,
    shrinkage: Sequence[Number | None] | None,
) -> None:
    """`shrinkage` is AdamW's weight decay, for each entry."""
    with _unobserved():
        # The powers are rounded as a checkpoint rounds them, so that resuming from one is exact.
        dtype = FLOAT64 if any(buffer_dtype(entry[0]) == FLOAT64 for entry in entries) else FLOAT32
        step, keep1, keep2, floor = (ops.cast(_number(number), dtype) for number in (rate, beta1, beta2, epsilon))
        before = ops.cast(value_of(powers), dtype)
        # Both bias corrections are folded into two numbers, which leaves one root and one division per element.
        root = ops.sqrt(1 - ops.row(before, 1))
        corrected = step * root / (1 - ops.row(before, 0)), floor * root
        numbers = _by_dtype(*corrected, keep1, 1 - keep1, keep2, 1 - keep2)
        stepped: list[Value | Maybe | None] = [None] * len(entries)
        for item in pending(entries):
            index, (steps, floors, *weights) = item.position, numbers(item.value.dtype)
            if shrinkage is not None and (decay := shrinkage[index]) is not None:
                weights.append(ops.cast(1 - _times(_times(step, item.scale), decay), item.value.dtype))
            item.apply(_rules.adam, _element(steps, index), _element(floors, index), *weights)
            stepped[index] = item.grad if item.present is None else Maybe(item.grad, item.present)
        after = before * _column(keep1, keep2)
        if any(isinstance(grad, Maybe) for grad in stepped):
            after = ops.where(ops.stack([presence(grad) for grad in stepped]), after, before)
        elif None in stepped:
            after = ops.where(ops.constant(np.array([grad is not None for grad in stepped])), after, before)
        set_data(powers, ops.cast(after, FLOAT64))
