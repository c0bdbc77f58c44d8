"""Operations whose gradient the user writes."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from jitgraph._arguments import overwrite
from jitgraph._core import storage
from jitgraph._core.grad_mode import no_grad
from jitgraph._core.state import call, concrete, current, store
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.autograd._context import PackedContext, PyLayerContext, map_items, watch
from jitgraph.ir import ops
from jitgraph.ir.builder import context, grad_mode, user_location
from jitgraph.ir.graph import Node, Value, scalar
from jitgraph.ir.op import Grad, Maybe, VjpRequest
from jitgraph.ir.ops.custom import CustomGradient
from jitgraph.ir.ops.maybe import any_present, dense, guarded
from jitgraph.ir.types import BOOL, CompileError


class PyLayer:
    """Subclass it with the static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` takes a gradient for each tensor that `forward` returned, and returns one, or None, for each tensor
    argument in the order of the call. A list of tensors is one argument, and takes a list.

    >>> class Reversed(jitgraph.autograd.PyLayer):
    ...     forward = staticmethod(lambda ctx, x: x * 1)
    ...     backward = staticmethod(lambda ctx, grad: -grad)
    >>> x = jitgraph.to_tensor(1.0, stop_gradient=False)
    >>> jitgraph.grad(Reversed.apply(x), x)[0].item()
    -1.0
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. No gradients are recorded in here."""
        raise NotImplementedError("a PyLayer must define the static method forward(ctx, ...)")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        """Compute the gradients of the tensor arguments from those of the tensor outputs."""
        raise NotImplementedError("a PyLayer must define the static method backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its gradient."""
        return _apply(cls, args, kwargs)


def once_differentiable(backward: Callable[..., Any]) -> Any:
    """Decorates a `backward` to run under `no_grad`, so that higher derivatives do not pass through it."""
    return no_grad(backward)


class _Argument(NamedTuple):
    is_list: bool
    needs: tuple[bool, ...]  # for each of its tensors: whether it needed a gradient at the call
    is_unwanted: int | None = None  # the operand that says on which paths it must be given no gradient


def tensors_in(item: Any) -> list[Tensor]:
    return [part for part in (item if isinstance(item, list | tuple) else [item]) if isinstance(part, Tensor)]


def _is_among(tensor: Tensor, others: Sequence[Tensor]) -> bool:
    return any(tensor is other for other in others)


def _apply(layer: type[PyLayer], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    groups = [(item, tensors) for item in (*args, *kwargs.values()) if (tensors := tensors_in(item))]
    given = [tensor for _, tensors in groups for tensor in tensors]
    inputs = [value_of(tensor) for tensor in given]
    arguments = [
        _Argument(not isinstance(item, Tensor), tuple(value_of(tensor).requires_grad for tensor in tensors))
        for item, tensors in groups
    ]
    ctx = PyLayerContext()
    with grad_mode(False):
        result = call(layer.forward, ctx, *args, **kwargs)
    items = list(result) if isinstance(result, list | tuple) else [result]
    outputs = [tensor for item in items for tensor in tensors_in(item)]
    if not outputs:
        raise ValueError(f"{layer.__name__}.forward must return at least one tensor")
    # A program may be differentiated later, for inputs that need no gradient now.
    if not context.grad_enabled or not (context.builder is not None or any(value.requires_grad for value in inputs)):
        return result

    computed = [value_of(tensor) for tensor in outputs]
    differentiated = tuple(not _is_among(tensor, ctx._not_differentiable) for tensor in outputs)
    shared = ctx._not_in_place
    operands = [*inputs, *(ops.stop_gradient(value) if value.requires_grad else value for value in computed)]
    arguments = _with_flags(arguments, inputs, operands)
    packed = PackedContext(ctx, operands, context.builder is not None)
    rule = _Backward(layer, arguments, items, packed)
    values = CustomGradient(layer.__name__, len(inputs), differentiated, rule).apply(*operands)
    rule.results = [weakref.ref(value) for value in values]

    tensors = []
    for tensor, value in zip(outputs, values):
        if not _is_among(tensor, given):
            tensors.append(wrap(value))
            packed.adopt(tensor, tensors[-1])
        elif _is_among(tensor, shared):
            tensors.append(storage.detach(tensor))
            store(tensors[-1], "_value", value)
        elif value.requires_grad:
            tensors.append(overwrite(tensor, value, f"{layer.__name__}.forward"))
        else:
            tensors.append(tensor)
    return _with_tensors(result, iter(tensors), depth=2)


def _with_flags(arguments: list[_Argument], inputs: Sequence[Value], operands: list[Value]) -> list[_Argument]:
    """In a trace, an argument may need a gradient on some paths only, as the first state of a recurrence does."""
    capture = current.capture
    if capture is None or not any(flags := [capture.needs_gradient(value) for value in inputs]):
        return arguments
    needs = [flag or scalar(value.requires_grad, BOOL) for flag, value in zip(flags, inputs)]
    is_recorded, flagged = functools.reduce(operator.or_, needs), []
    for argument, place in zip(arguments, itertools.accumulate((len(x.needs) for x in arguments), initial=0)):
        if flags[place] and not argument.is_list:
            argument = argument._replace(is_unwanted=len(operands))
            operands.append(is_recorded & ~needs[place])
        flagged.append(argument)
    return flagged


def _with_tensors(item: Any, tensors: Iterator[Tensor], depth: int) -> Any:
    """What `forward` returned, with each of its tensors replaced by the next of `tensors`."""
    if isinstance(item, Tensor):
        return next(tensors)
    if depth and isinstance(item, list | tuple):
        return map_items(lambda part: _with_tensors(part, tensors, depth - 1), item)
    return item


def context_of(node: Node) -> PackedContext | None:
    return node.op.rule.ctx if isinstance(node.op, CustomGradient) and isinstance(node.op.rule, _Backward) else None


class _Backward:
    """The rule of one call. It runs when a reverse sweep reaches the call's node, or a replay of it."""

    def __init__(self, layer: type[PyLayer], arguments: list[_Argument], items: list[Any], ctx: PackedContext) -> None:
        self._layer, self._arguments, self.ctx = layer, arguments, ctx
        self._outputs = [(not isinstance(item, Tensor), len(found)) for item in items if (found := tensors_in(item))]
        self._location = context.builder and (context.location or user_location())
        self.what = f"{layer.__name__}.backward"
        self.results: list[weakref.ref[Value]] = []

    def __call__(self, request: VjpRequest) -> list[Grad]:
        node, count = request.node, sum(len(argument.needs) for argument in self._arguments)
        operands, end = list(node.inputs), count + len(self.results)
        alive = [value for result in self.results if (value := result()) is not None and value.node is node]
        if context.grad_enabled:  # saved outputs must be differentiable, and the eager tape does not keep them
            operands[count:end] = node.outputs or (alive if len(alive) == end - count else node.op.apply(*operands))
        ctx, copies = self.ctx.unpack(operands, is_replay=not alive)
        has_changed = watch(copies)
        grads = iter([self._incoming(request.grads.get(at), out, ctx) for at, out in enumerate(operands[count:end])])
        args = [[next(grads) for _ in range(size)] if is_list else next(grads) for is_list, size in self._outputs]
        try:
            returned = call(self._layer.backward, ctx, *args)
        except CompileError:
            raise
        except Exception as error:
            raise OSError(f"{self.what} raised {type(error).__name__}: {error}") from error
        if context.builder is None:
            if any(isinstance(item, Tensor) and item.inplace_version for item in copies.values()):
                raise CompileError(f"{self.what} writes in place to a tensor that is an attribute of `ctx`")
        elif has_changed():  # no other code, nor a second sweep, would see that
            raise CompileError(f"{self.what} changes a container on `ctx`\nat {self._location}")
        present = any_present(request.grads.values())
        return [
            None
            if grad is None
            else guarded(ops.conform(ops.cast(value_of(grad), x.dtype), x.shape, self.what), present)
            for grad, x in zip(self._flatten(returned, operands, present), operands)
        ]

    @staticmethod
    def _incoming(grad: Grad, output: Value, ctx: PyLayerContext) -> Tensor | None:
        if isinstance(grad, Maybe) and not ctx._materialize:
            grad = grad if concrete(grad.present, "whether a gradient is None") else None
        if grad is None:
            return wrap(ops.zeros_like(output)) if ctx._materialize else None
        return wrap(ops.identity(dense(grad)))

    def _flatten(self, returned: Any, operands: Sequence[Value], present: Value | None) -> list[Tensor | None]:
        """A gradient or None for each input tensor."""
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        if [argument.is_list for argument in self._arguments] == [True] and tensors_in(results):
            results = [results]
        if len(results) > len(self._arguments) or any(any(left.needs) for left in self._arguments[len(results) :]):
            raise ValueError(
                f"{self.what} must return one gradient for each of its {len(self._arguments)} tensor arguments, "
                f"but returned {len(results)}"
            )
        grads: list[Tensor | None] = []
        for position, (is_list, needs, is_unwanted) in enumerate(self._arguments):
            result = results[position] if position < len(results) else None
            parts = [None] * len(needs) if result is None else result if is_list else [result]
            if not isinstance(parts, list | tuple) or len(parts) != len(needs):
                raise ValueError(f"{self.what}: result {position} must be a list of {len(needs)} gradients, or None")
            for part, needed in zip(parts, needs):
                if not isinstance(part, Tensor | None):
                    raise ValueError(f"{self.what}: result {position} is {type(part).__name__}, not a tensor or None")
                problem = f"{self.what}: result {position} must be None, as its argument has stop_gradient"
                if part is not None and not needed and not is_list and any(any(a.needs) for a in self._arguments):
                    raise ValueError(problem)
                if part is not None and is_unwanted is not None:
                    ops.check(~(operands[is_unwanted] & (present or True)), ValueError, problem)
            grads += parts
        return grads
