"""What an op is. Calling one evaluates it with NumPy, or adds a node if a builder is open."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.builder import context
from jitgraph.ir.graph import OPS, Node, Region, Value
from jitgraph.ir.types import Array, TensorType

if TYPE_CHECKING:
    from jitgraph.ir.replay import Replay

T = TypeVar("T")

# NumPy keeps its error state in a context variable; running in a copy of this is far cheaper than np.errstate.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
_quiet.run(np.setbufsize, 512)  # with a larger buffer, NumPy copies long rows into it to broadcast against them
_as_array = np.asarray
_ELEMENT_COST, _HOST_COST = 4, 100

# Each is called with that context whenever an eager op has made a large array.
large_result_listeners: list[Callable[[contextvars.Context], None]] = []
_LARGE_BYTES = 32 << 10


class Maybe(NamedTuple):
    """A gradient that exists only if `present` holds at run time. Otherwise `value` is garbage, unless `zeroed`."""

    value: Value
    present: Value
    zeroed: bool = False


Grad: TypeAlias = Value | Maybe | None
Tangents: TypeAlias = Sequence[Value | None]  # by operand or result; None stands for zeros


class VjpRequest(NamedTuple):
    """What the reverse sweep hands to a `MultiOp`."""

    node: Node
    grads: dict[int, Value | Maybe]  # by result index; a result without a gradient is left out
    needs: Sequence[bool]  # by operand
    taps: Sequence[int]  # results whose total gradient is wanted, and which other results are computed from
    totals: dict[Value, Value | Maybe]  # the gradients so far; a rule may take an operand's out, and add to it


class AxisGroup(NamedTuple):
    """Axes that run together: the op on a part of each operand's axis gives that part of the results' axis."""

    result: int | None  # None if the parts' results add up instead
    operands: tuple[int | None, ...]  # None for an operand that every part needs whole


Order: TypeAlias = Sequence[int | None]  # for each axis, which old axis it is; None for a new one


class Op:
    """An op with one result. Subclasses are frozen dataclasses whose fields are the op's attributes."""

    name: str = ""
    differentiable: bool = True
    has_effect: bool = False  # kept, and kept in order, even if unused
    may_raise: bool = False  # on some operands of the right types, so it is kept even if unused
    is_host: ClassVar[bool] = False  # native code calls back to `evaluate_all`; results may bind new symbols
    calls_user: ClassVar[bool] = False  # its derivative runs the user's Python
    is_expensive: ClassVar[bool] = False  # worth storing for the backward pass rather than recomputing
    selects: ClassVar[bool] = False  # its derivative finds its result in its operand, so both must come from one run
    is_elementwise: ClassVar[bool] = False
    is_view: ClassVar[bool] = False  # its result is its operand's elements, where they lie
    is_linear: bool = False  # in its operands together, apart from indices and conditions
    reads_part: ClassVar[bool] = False  # it costs as much as its result, however large its first operand is
    writes_part: ClassVar[bool] = False  # its result is its first operand with a part changed, if possible in place

    def __init_subclass__(cls) -> None:
        if vars(cls).get("name"):
            OPS[cls.name] = cls

    def infer(self, *types: Any, **_: Any) -> TensorType:
        """The result's type, given the operands'. Raises if the op does not accept them."""
        raise NotImplementedError

    def evaluate(self, *arrays: Any, **_: Any) -> Any:
        """The result as an array, which may share memory with an operand. Never writes to one."""
        raise NotImplementedError

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        """The gradient of each operand that `needs` one, written in other ops."""
        raise NotImplementedError(f"{self.name} has no derivative")

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        """The values that `vjp` reads; mutating their tensors before the backward pass is an error."""
        return inputs

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        """The result's tangent. An op needs this rule only to be quicker than the transpose of its `vjp`."""
        return NotImplemented  # type: ignore[no-any-return]

    def is_linear_in(self, inputs: Sequence[Value], moving: Sequence[bool]) -> bool:
        """Whether it is linear in the `moving` operands together, with no constant term."""
        return self.is_linear and all(flag == (x.dtype.kind in "fc") for x, flag in zip(inputs, moving))

    def has_finite_slopes(self, types: Sequence[TensorType], moving: Sequence[bool]) -> bool:
        """Whether finite operands surely give it finite derivatives by the `moving` ones."""
        return self.is_linear

    def sources(self, masks: Sequence[int], results: int, surely: bool = False) -> Sequence[int]:
        """For each result, the union of the `masks` of the operands that its gradient may reach, or `surely` does."""
        return [functools.reduce(operator.or_, masks) if self.differentiable else 0] * results

    def flow(self, active: Sequence[bool], results: int) -> Sequence[bool]:
        """Which results are differentiable functions of the `active` operands, of which there is at least one."""
        return [bool(mask) for mask in self.sources(active, results)]

    def axis_groups(self, *types: Any, **_: Any) -> Sequence[AxisGroup]:
        """The axes along which the op can be done in parts. Tiling, batching and forward mode build on these."""
        return ()

    def resized(self, group: AxisGroup, size: dims.Dim) -> Op:
        """This op for operands whose axes in `group` have another size."""
        return self

    def rearranged(self, order: Order, size: dims.Dim = 1) -> Op | None:
        """This op for operands that all have their axes in another `order`, with any new axis of `size`."""
        return None

    def batch(self, inputs: Sequence[Value], mapped: Sequence[bool], size: dims.Dim) -> Sequence[Value] | None:
        """The results for `size` samples, which lie along a new first axis of them and of the `mapped` inputs.

        With None, batching goes by `axis_groups` and `rearranged`, and failing those by a loop.
        """
        return None

    def by_index(self, inputs: Sequence[Value], position: Callable[[dims.Dim], Value | None]) -> Value | None:
        """The result, with those attributes taken as values for which `position` gives one; None if it cannot be."""
        return None

    def cost(self, operands: Sequence[TensorType], results: Sequence[TensorType]) -> int:
        """Roughly its time, in the floating-point operations that a matrix product does meanwhile."""
        if self.is_view or not operands:
            return 0
        touched = results if self.reads_part else operands[1:] if self.writes_part else [*operands, *results]
        return (_HOST_COST if self.is_host else _ELEMENT_COST) * max(
            (dims.estimate(x.size) for x in touched), default=0
        )

    def prepare(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """When tracing, emit the checks that make symbolic sizes agree, and return the adapted operands."""
        return inputs

    def expand(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value] | None:
        """For the prim pass: the same results computed by simpler ops, or None if this op is a primitive."""
        return None

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return (self.infer(*types),)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return (np.asarray(_quiet.copy().run(self.evaluate, *arrays)),)

    @property
    def regions(self) -> Sequence[Region]:
        return ()

    @property
    def attributes(self) -> dict[str, Any]:
        """The keywords with which `OPS[self.name]` makes this op."""
        return {name: getattr(self, name) for name in _field_names(cast(type, type(self)))}

    def symbols(self) -> set[dims.Symbol]:
        """The symbols that the attributes name."""
        return dims.symbols(_sizes_in(tuple(self.attributes.values())))

    def sized(self, replay: Replay) -> Op:
        """This op, which has no regions, with the sizes that `replay` knows."""
        if replay.sizes and self.symbols():
            return OPS[self.name](**{key: _substitute(item, replay) for key, item in self.attributes.items()})
        return self

    def replay(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value]:
        """Apply this op again."""
        return self.sized(replay).apply(*inputs)

    def apply(self, *inputs: Value) -> Sequence[Value]:
        """Like a call, but gives a sequence for every op."""
        return (self(*inputs),)

    def __call__(self, *inputs: Value) -> Value:
        builder = context.builder
        if builder is not None:
            return builder.emit(self, self.prepare(inputs))[0]
        if inputs and inputs[0].dtype.kind == "c":  # NumPy would also compare or round these
            self.result_types([value.type for value in inputs])
        try:
            # Eager mode spends its time here, and a comprehension costs as much as a small op.
            if len(inputs) == 2:
                data = _quiet.copy().run(self.evaluate, inputs[0].data, inputs[1].data)
            elif len(inputs) == 1:
                data = _quiet.copy().run(self.evaluate, inputs[0].data)
            else:
                data = _quiet.copy().run(self.evaluate, *[value.data for value in inputs])
        except (ValueError, TypeError, IndexError) as error:
            raise self._explain(error, inputs) from None
        out = Value(data := _as_array(data))
        if data.nbytes >= _LARGE_BYTES:
            for listener in large_result_listeners:
                listener(_quiet)
        for value in inputs:
            if value.requires_grad:
                if self.differentiable and context.grad_enabled:
                    out.node = Node(self, inputs)
                    out.requires_grad = True
                break
        return out

    def _explain(self, error: Exception, inputs: Sequence[Value]) -> Exception:
        """Eager mode skips type inference until NumPy objects, then prefers its message to NumPy's."""
        if any(value.data is None for value in inputs):
            return RuntimeError("a tensor made while compiling was used after its compiled function returned")
        try:
            self.result_types([value.type for value in inputs])
        except (ValueError, TypeError, IndexError) as clearer:
            return clearer
        return error


class LinearOp(Op):
    """Linear in its one operand, so it is its own forward derivative."""

    is_linear = True

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        raise NotImplementedError

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (self.adjoint(grad, inputs[0].type),)

    def jvp(self, tangents: Tangents, out: Value, inputs: Sequence[Value]) -> Value | None:
        return None if tangents[0] is None else self(tangents[0])

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()


class MultiOp(Op):
    """An op with any number of results: it overrides `result_types`, `evaluate_all` and `backward`."""

    def backward(self, request: VjpRequest) -> Sequence[Grad]:
        """The gradient of each operand, then the total gradient of each tapped result."""
        raise NotImplementedError(f"{self.name} has no derivative")

    def feeds(self, result: int) -> set[int]:
        """The other results that are computed from this one inside the op."""
        return set()

    def apply(self, *inputs: Value) -> Sequence[Value]:
        if context.builder is not None:
            return context.builder.emit(self, self.prepare(inputs))
        if inputs and inputs[0].dtype.kind == "c":
            self.result_types([value.type for value in inputs])
        arrays = _quiet.copy().run(self.evaluate_all, [value.array for value in inputs])
        return self.record(inputs, [Value(np.asarray(array)) for array in arrays])

    def record(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sequence[Value]:
        """Put new concrete `outputs` on the eager tape as the results of this op."""
        flags = [value.requires_grad for value in inputs]
        if context.grad_enabled and any(flags):
            node = Node(self, inputs)
            for index, (value, flows) in enumerate(zip(outputs, self.flow(flags, len(outputs)))):
                if flows:
                    value.node, value.index, value.requires_grad = node, index, True
        return outputs


def aligned_axes(rank: int, types: Sequence[TensorType], skip: Sequence[int] = ()) -> list[AxisGroup]:
    """A group for each axis of a result of `rank` that is not in `skip`, where the operands broadcast to it."""

    def own(x: TensorType, axis: int) -> int | None:
        axis += x.rank - rank
        return axis if axis >= 0 and x.shape[axis] != 1 else None

    return [AxisGroup(axis, tuple(own(x, axis) for x in types)) for axis in range(rank) if axis not in skip]


def leading_axes(count: int, types: Sequence[TensorType]) -> list[AxisGroup]:
    """A group for each of the first `count` axes, which all operands and results share."""
    return [AxisGroup(axis, (axis,) * len(types)) for axis in range(count)]


def reordered(entries: Sequence[T], order: Order, new: T) -> tuple[T, ...]:
    """An attribute with an entry for each axis, for `Op.rearranged`."""
    return tuple(new if axis is None else entries[axis] for axis in order)


def keeps_matrices(order: Order) -> bool:
    """Whether the last two axes stay the last two."""
    rank = sum(axis is not None for axis in order)
    return list(order[-2:]) == [rank - 2, rank - 1]


@functools.cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def _sizes_in(item: object) -> list[dims.Dim]:
    if isinstance(item, tuple):
        return [size for part in item for size in _sizes_in(part)]
    return [item] if isinstance(item, dims.SymDim) else []


def _substitute(item: object, replay: Replay) -> object:
    if isinstance(item, TensorType):
        return item.with_shape(map(replay.size, item.shape))
    if isinstance(item, tuple):
        return tuple(_substitute(part, replay) for part in item)
    return replay.size(item) if isinstance(item, dims.SymDim) else item
