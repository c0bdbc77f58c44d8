"""What an op is. Calling one evaluates it with NumPy, or adds a node if a builder is open."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias, cast

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.builder import context
from jitgraph.ir.graph import OPS, Node, Region, Value
from jitgraph.ir.types import Array, TensorType

if TYPE_CHECKING:
    from jitgraph.ir.replay import Replay

# NumPy keeps its error state in a context variable; running in a copy of this is far cheaper than np.errstate.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
_quiet.run(np.setbufsize, 512)  # with a larger buffer, NumPy copies long rows into it to broadcast against them
_as_array = np.asarray

# Each is called with that context whenever an eager op has made a large array.
large_result_listeners: list[Callable[[contextvars.Context], None]] = []
_LARGE_BYTES = 32 << 10


class Maybe(NamedTuple):
    """A gradient that exists only if `present` holds at run time; otherwise `value` is garbage."""

    value: Value
    present: Value


Grad: TypeAlias = Value | Maybe | None


class Step(NamedTuple):
    """What the reverse sweep hands to a `MultiOp`."""

    node: Node
    grads: dict[int, Value | Maybe]  # by result index; a result without a gradient is left out
    needs: Sequence[bool]  # by operand
    taps: Sequence[int]  # results whose total gradient is wanted, and which other results are computed from


class Op:
    """An op with one result. Subclasses are frozen dataclasses whose fields are the op's attributes."""

    name: str = ""
    differentiable: bool = True
    has_effect: bool = False  # kept, and kept in order, even if unused
    may_raise: bool = False  # on some operands of the right types, so it is kept even if unused
    is_host: ClassVar[bool] = False  # native code calls back to `evaluate_all`; results may bind new symbols
    calls_user: ClassVar[bool] = False  # its derivative runs the user's Python
    is_expensive: ClassVar[bool] = False  # worth storing for the backward pass rather than recomputing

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

    def flow(self, active: Sequence[bool], results: int) -> Sequence[bool]:
        """Which results are differentiable functions of the `active` operands, of which there is at least one."""
        return [self.differentiable] * results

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

    def replay(self, inputs: Sequence[Value], replay: Replay) -> Sequence[Value]:
        """Apply this op again, with the sizes that `replay` knows."""
        op = self
        if replay.sizes and self.symbols():
            op = OPS[self.name](**{key: _substitute(item, replay) for key, item in self.attributes.items()})
        return replay.apply(op, inputs)

    def apply(self, *inputs: Value) -> Sequence[Value]:
        """Like a call, but gives a sequence for every op."""
        return (self(*inputs),)

    def __call__(self, *inputs: Value) -> Value:
        builder = context.builder
        if builder is not None:
            return builder.emit(self, self.prepare(inputs))[0]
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

    def adjoint(self, grad: Value, x: TensorType) -> Value:
        raise NotImplementedError

    def vjp(self, grad: Value, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value | None]:
        return (self.adjoint(grad, inputs[0].type),)

    def saved(self, out: Value, inputs: Sequence[Value], needs: Sequence[bool]) -> Sequence[Value]:
        return ()


class MultiOp(Op):
    """An op with any number of results: it overrides `result_types`, `evaluate_all` and `backward`."""

    def backward(self, step: Step) -> Sequence[Grad]:
        """The gradient of each operand, then the total gradient of each tapped result."""
        raise NotImplementedError(f"{self.name} has no derivative")

    def results_of(self, node: Node) -> Sequence[Value]:
        """The results of `node` that are still alive, where `feeds` can say anything about them."""
        return node.outputs

    def feeds(self, result: int) -> set[int]:
        """The other results that are computed from this one inside the op."""
        return set()

    def unfold(self, node: Node, taps: Sequence[Value]) -> bool:
        """Replace `node` on the tape by the nodes that it stands for, if `backward` cannot serve these taps."""
        return False

    def release(self, node: Node, results: Collection[int]) -> bool:
        """Free the graph behind `results`. Gives whether that leaves nothing to differentiate."""
        return True

    def apply(self, *inputs: Value) -> Sequence[Value]:
        if context.builder is not None:
            return context.builder.emit(self, self.prepare(inputs))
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
