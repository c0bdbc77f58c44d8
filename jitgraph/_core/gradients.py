"""`backward` and `grad` on tensors: leaves, their accumulated gradients, and hooks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from jitgraph._core import storage
from jitgraph._core.state import call, current, load, optional, store
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.forward import needs_reverse_rules, pushforward
from jitgraph.ir.autodiff.reverse import gradients, sweep, through_hooks, watch
from jitgraph.ir.autodiff.tape import earliest, search
from jitgraph.ir.builder import context, grad_mode
from jitgraph.ir.graph import GradInfo, Node, Value
from jitgraph.ir.op import Grad, Maybe
from jitgraph.ir.ops.maybe import accumulate, dense, guarded
from jitgraph.ir.types import Array, CompileError, TensorType
from jitgraph.passes import sweeps


class NoGradientError(ValueError, RuntimeError):
    """`grad` was asked for a gradient that does not exist. Paddle's releases raise either base."""


@functools.lru_cache(maxsize=4096)
def zeros(type: TensorType) -> Array:
    """A cleared gradient, which takes no memory."""
    shape: Any = type.shape
    return np.broadcast_to(np.zeros((), type.dtype), shape)


def is_zeros(value: Value) -> bool:
    """Whether `value` is a cleared gradient, or is otherwise known to be zeros without looking at each element."""
    match value.node:
        case Node(ops.Broadcast(), [source]) if value.data is None:
            fill = ops.known_array(source)
            return fill is not None and not fill.any()
        case Node(ops.stop_gradient, [source]) if value.data is None:
            return is_zeros(source)
        case Node(ops.Constant(number)) if not number.ndim:
            return not number
    array = value.data
    return array is not None and not any(array.strides) and not (array.size and array.flat[0])


class GradSlot:
    """Where a tensor's gradient accumulates. It is apart from the tensor so that the tape holds no tensor."""

    # Reach these through `load` and `store`.
    grad: Tensor | None = None
    present: Value | None = None  # in a trace: whether `grad` exists, if only the run can tell
    hooks: tuple[Hook, ...] = ()  # of a leaf
    reducer: Callable[[], None] | None = None  # DataParallel's; runs once after each backward pass that comes here

    @property
    def is_blank(self) -> bool:
        """Whether the gradient is None or zeros. A trace that asks only this serves both."""
        return self.grad is None or is_zeros(value_of(self.grad))

    def read(self) -> Grad:
        grad = load(self, "grad")
        return None if grad is None else guarded(value_of(grad), load(self, "present"))

    def write(self, grad: Value | Maybe) -> None:
        tensor, value = load(self, "grad"), grad if isinstance(grad, Value) else grad.value
        if tensor is None:
            tensor = wrap(ops.stop_gradient(value))
            tensor._is_gradient = True
            store(self, "grad", tensor)
        else:
            storage.set_data(tensor, value)
        store(self, "present", grad.present if isinstance(grad, Maybe) else None)

    def receive(self, grad: Value | Maybe) -> None:
        """Add what one backward pass brought."""
        if isinstance(grad, Value) and load(self, "is_blank"):
            return self.write(grad)
        total = self.read()
        self.write(dense(grad) if isinstance(total, Value) and is_zeros(total) else accumulate(total, grad))


class Hook:
    """The handle that `register_hook` returns."""

    def __init__(self, function: Callable[[Tensor], object]) -> None:
        self._function: Callable[[Tensor], object] | None = function
        if current.capture is not None:
            current.capture.born(self)

    def remove(self) -> bool:
        """Stop calling the hook. Returns whether it was still registered."""
        registered = load(self, "_function") is not None
        store(self, "_function", None)
        return registered

    def __call__(self, grad: Value) -> Value:
        if (function := load(self, "_function")) is None:
            return grad
        given = wrap(ops.identity(grad))
        result = call(function, given)
        if not isinstance(result, Tensor | None):
            raise TypeError(f"a gradient hook must return a tensor or None, but returned {type(result).__name__}")
        value = value_of(given if result is None else result)
        return ops.conform(ops.cast(value, grad.dtype), grad.shape, "a gradient hook")


def slot_of(tensor: Tensor) -> GradSlot:
    slot: GradSlot | None = load(tensor, "_slot")
    if slot is None:
        slot = GradSlot()
        if current.capture is not None:
            current.capture.born(slot)
        store(tensor, "_slot", slot)
    return slot


def set_requires_grad(tensor: Tensor, required: bool) -> None:
    value = value_of(tensor)
    if load(tensor, "_is_gradient"):
        store(tensor, "_is_gradient", False)
    if value.requires_grad != required:
        value = ops.stop_gradient(value)
        if required:
            value.requires_grad, value.is_leaf, value.grad_info = True, True, GradInfo(slot_of(tensor))
        store(tensor, "_value", value)
        storage.untrack(tensor)


def stored_gradient(tensor: Tensor) -> Grad:
    """The accumulated gradient as optimizers need it: None, a value, or in a trace maybe a `Maybe`."""
    slot: GradSlot | None = load(tensor, "_slot")
    return None if slot is None else slot.read()


def gradient_of(tensor: Tensor) -> Tensor | None:
    grad = stored_gradient(tensor)
    result: Tensor | None = None if grad is None else load(slot_of(tensor), "grad")
    return optional(grad.present, result, "`.grad`") if isinstance(grad, Maybe) else result


def set_gradient(tensor: Tensor, grad: Tensor | None) -> None:
    if grad is None:
        clear_gradient(tensor, set_to_zero=False)
    elif not isinstance(grad, Tensor):
        raise TypeError(f"grad must be a tensor or None, but got {type(grad).__name__}")
    else:
        value = value_of(tensor)
        slot_of(tensor).write(ops.conform(ops.cast(value_of(grad), value.dtype), value.shape, "setting grad"))


def clear_gradient(tensor: Tensor, set_to_zero: bool = True) -> None:
    slot: GradSlot | None = load(tensor, "_slot")
    if slot is None or (grad := slot.read()) is None:
        return
    if not set_to_zero:
        store(slot, "grad", None)
        store(slot, "present", None)
    elif isinstance(grad, Maybe):
        slot.write(Maybe(ops.zeros_like(grad.value), grad.present))
    else:
        slot.write(ops.zeros_like(grad) if context.builder else Value(zeros(grad.type)))


def _markable(value: Value, what: str) -> Value:
    """A mark on a value holds on every path and every call, so in a trace the value must be made right here."""
    if context.builder is not None and (value.node is None or value.depth != context.builder.depth):
        raise CompileError(f"{what} on a tensor that was computed outside this function, branch or loop")
    return value


def retain_gradient(tensor: Tensor) -> None:
    value = value_of(tensor)
    if value.requires_grad and not value.is_leaf:
        _markable(value, "`retain_grads`").owner = slot_of(tensor)


def register_hook(tensor: Tensor, function: Callable[[Tensor], object]) -> Hook:
    value, hook = value_of(tensor), Hook(function)
    if not value.requires_grad:
        raise RuntimeError("cannot register a hook on a tensor with stop_gradient=True")
    if current.capture is not None and (needs := current.capture.needs_gradient(value)):
        current.capture.expect(needs, "a hook is registered on a tensor with stop_gradient=True")
    if value.is_leaf:
        slot = slot_of(tensor)
        store(slot, "hooks", (*load(slot, "hooks"), hook))
    else:
        _markable(value, "`register_hook`").hooks += (hook,)
    return hook


def tensor_list(items: Any, what: str, with_none: bool = False) -> list[Any]:
    found = list(items) if isinstance(items, list | tuple) else [items]
    for item in found:
        if not isinstance(item, Tensor) and not (with_none and item is None):
            raise TypeError(f"{what} must be tensors, but one is {type(item).__name__}")
    return found


def _seeds(outputs: Sequence[Value], given: Any, what: str) -> list[tuple[Value, Value]]:
    seeds = (
        [None] * len(outputs) if given is None else tensor_list(given, what, with_none=True) or [None] * len(outputs)
    )
    if len(seeds) != len(outputs):
        raise ValueError(f"{what} must have one entry for each of the {len(outputs)} outputs, but has {len(seeds)}")
    pairs: list[tuple[Value, Value]] = []
    for output, seed in zip(outputs, seeds):
        value = ops.ones_like(output) if seed is None else value_of(seed)
        if value.rank != output.rank or any(map(dims.differ, value.shape, output.shape)):
            raise AssertionError(f"{what}: the output is {output.type}, but its gradient is {value.type}")
        for size, wanted in zip(value.shape, output.shape) if value.shape != output.shape else ():
            ops.check_equal(wanted, size, f"{what}: the output has size {{0}}, its gradient {{1}}", AssertionError)
        pairs.append((output, ops.conform(ops.cast(value, output.dtype), output.shape, what)))
    return pairs


def _has_owner(value: Value) -> bool:
    return value.grad_info.owner is not None


def _cheapest(
    seeds: list[tuple[Value, Value]], is_target: Callable[[Value], bool], only_weights: bool
) -> list[tuple[Value, Value]]:
    if context.builder is None:
        return seeds
    return list(zip(sweeps.cheapest([y for y, _ in seeds], is_target, only_weights), [seed for _, seed in seeds]))


def backward(tensors: Any, grad_tensors: Any = None, retain_graph: bool = False) -> None:
    """Add the gradient of `tensors`, weighted by `grad_tensors` or ones, to the `grad` of each leaf.

    The graph is then freed, unless `retain_graph`.
    """
    outputs = [value_of(tensor) for tensor in tensor_list(tensors, "tensors")]
    seeds = _seeds(outputs, grad_tensors, "grad_tensors")
    if current.capture is not None:
        current.capture.differentiate(outputs, None)
    with grad_mode(False):
        totals: dict[Any, Value | Maybe] = {}
        copies = _cheapest(seeds, _has_owner, False)
        found = sweep(copies, _has_owner, release=not retain_graph)
        for node in search(outputs) if copies != seeds and not retain_graph else ():
            node.released = True
        for value, grad in found.items():
            totals[value.grad_info.owner] = accumulate(totals.get(value.grad_info.owner), grad)
        for slot, total in totals.items():
            slot.receive(through_hooks(total, load(slot, "hooks")))
        for reducer in dict.fromkeys(load(slot, "reducer") for slot in totals):
            if reducer is not None:
                reducer()


def _identity(value: Value) -> object:
    """A leaf stays the same leaf when its data is replaced."""
    return value.grad_info.owner if value.is_leaf else value


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
) -> list[Any]:
    """The gradient of `outputs`, weighted by `grad_outputs` or ones, for each of `inputs`; `.grad` is left alone.

    With `create_graph` the results can be differentiated again. An input that the outputs do not depend on is an error,
    or gives None with `allow_unused`. No gradient flows through `no_grad_vars`. The graph is always kept, whatever
    `retain_graph` says. `only_inputs` must be True.

    >>> x = jitgraph.to_tensor(3.0, stop_gradient=False)
    >>> (slope,) = jitgraph.grad(x**3, x, create_graph=True)
    >>> slope.item(), jitgraph.grad(slope, x)[0].item()
    (27.0, 18.0)
    """
    if not only_inputs:
        raise AssertionError("grad supports only only_inputs=True")
    ys, xs = ([value_of(t) for t in tensor_list(*group)] for group in ((outputs, "outputs"), (inputs, "inputs")))
    if len(set(ys)) < len(ys) or len(set(map(_identity, xs))) < len(xs):
        raise RuntimeError("grad was given the same tensor twice among its inputs or its outputs")
    skipped = () if no_grad_vars is None else list(no_grad_vars) if isinstance(no_grad_vars, set) else no_grad_vars
    blocked = {_identity(value_of(tensor)) for tensor in tensor_list(skipped, "no_grad_vars")}
    with grad_mode(create_graph):
        totals = total_gradients(ys, xs, grad_outputs, blocked)
        return [_grad_result(total, index, create_graph, allow_unused) for index, total in enumerate(totals)]


def total_gradients(
    ys: list[Value], xs: list[Value], grad_outputs: Any, blocked: Collection[object] = ()
) -> Sequence[Grad]:
    """What `grad` computes, in the current grad mode and before absent gradients are dealt with."""
    if current.capture is not None:
        current.capture.differentiate(ys, xs)
    seeds = _seeds(ys, grad_outputs, "grad_outputs")

    totals: dict[object, Grad] = dict.fromkeys(map(_identity, xs))

    def is_target(value: Value) -> bool:
        return _identity(value) in totals

    def reverse() -> list[Grad]:
        found = sweep(
            seeds if blocked else _cheapest(seeds, is_target, True),
            is_target,
            since=earliest(xs),
            blocked=(lambda value: _identity(value) in blocked) if blocked else None,
        )
        for value, part in found.items():
            totals[_identity(value)] = accumulate(totals[_identity(value)], part)
        return [totals[_identity(x)] for x in xs]

    return reverse() if blocked else sweeps.marked(seeds, xs, reverse)


def forward_derivatives(ys: list[Value], xs: list[Value], vectors: Any) -> tuple[Sequence[Value], list[Value]]:
    """`ys`, perhaps computed anew, and their derivatives along `vectors`: zeros where there is no dependence."""
    if current.capture is not None:
        current.capture.differentiate(ys, xs)
    seeds = _seeds(xs, vectors, "v")
    if needs_reverse_rules(search([y for y in ys if y.requires_grad], earliest(xs))):
        # The reverse product is linear in its seeds, so differentiating it by them gives the forward one.
        probes = [watch(ops.zeros_like(y)) for y in ys]
        with grad_mode(True):
            pulled = [None if grad is None else dense(grad) for grad in gradients(zip(ys, probes), xs)]
        found = gradients([(grad, seed) for grad, (_, seed) in zip(pulled, seeds) if grad is not None], probes)
        results, tangents = ys, [None if grad is None else dense(grad) for grad in found]
    else:
        results, pushed = pushforward(dict(seeds), ys)
        tangents = list(pushed)
    return results, [ops.identity(tangent) for tangent in ops.or_zeros(tangents, ys)]


def _grad_result(total: Grad, index: int, create_graph: bool, allow_unused: bool) -> Any:
    message = f"input {index} has no gradient: the outputs do not depend on it; set allow_unused=True to get None"
    if isinstance(total, Maybe):
        result = _grad_result(total.value, index, create_graph, allow_unused)
        if allow_unused:
            return optional(total.present, result, f"the gradient of input {index}")
        ops.check(total.present, NoGradientError, message)
        return result
    if total is None:
        if not allow_unused:
            raise NoGradientError(message)
        return None
    value = ops.identity(total)
    value.requires_grad = value.requires_grad or create_graph  # as in Paddle, even if it is a constant
    return wrap(value)
