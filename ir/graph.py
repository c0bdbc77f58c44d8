"""Values, nodes, regions and ops, each defined in terms of the others: the SSA graph, which is also the eager tape.

Calling an op evaluates it with NumPy, or adds a node if a builder is open.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import itertools
import operator
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.dims import Shape
from jitgraph.ir.types import Array, DType, TensorType

# Every op by name: calling the entry with the op's attributes as keywords makes it.
OPS: dict[str, Callable[..., Op]] = {}

next_order = itertools.count().__next__

# NumPy keeps its error state in a context variable; running in a copy of this is far cheaper than np.errstate.
quiet = contextvars.Context()
quiet.run(np.seterr, all="ignore")
quiet.run(np.setbufsize, 512)  # with a larger buffer, NumPy copies long rows into it to broadcast against them
_as_array = np.asarray
_ELEMENT_COST, _HOST_COST = 4, 100

# Each is called with that context whenever an eager op has made a large array.
large_result_listeners: list[Callable[[contextvars.Context], None]] = []
_LARGE_BYTES = 32 << 10


class Location(NamedTuple):
    file: str
    line: int
    function: str = ""
    layer: str = ""  # the path of the layer that was running
    is_backward: bool = False  # the node is part of the gradient of what that line computed

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def part(self) -> str:
        """What follows the line where it is shown, such as " in encoder.0, backward"."""
        return (f" in {self.layer}" if self.layer else "") + ", backward" * self.is_backward

    @property
    def backward(self) -> Location:
        return self if self.is_backward else self._replace(is_backward=True)


def _operator(name: str, reflected: bool = False) -> Callable[[Value, ValueOrNumber], Value]:
    def apply(self: Value, other: ValueOrNumber) -> Value:
        if not isinstance(other, Value):
            other = scalar(other, self.dtype)
        return OPS[name]()(other, self) if reflected else OPS[name]()(self, other)

    return apply


class GradInfo(NamedTuple):
    """What the user's tensors have asked of the tape for one value. Few values have any of it."""

    owner: Any = None  # where `backward` puts the gradient
    hooks: tuple[Callable[[Value], Value], ...] = ()  # applied to the summed gradient of a non-leaf
    overwritten: tuple[int, int] | None = None  # (node order, tensor version) when its tensor was mutated
    unlinked: Sequence[float] = ()  # the orders of nodes that depend on it in a way that the tape does not show


NO_GRAD_INFO = GradInfo()


def _grad_field(name: str) -> Any:
    place = GradInfo._fields.index(name)

    def write(self: Value, item: Any) -> None:
        fields = list(self.grad_info)
        fields[place] = item
        self.grad_info = tuple.__new__(GradInfo, fields)  # a fifth of the cost of `_replace`

    return property(operator.attrgetter(f"grad_info.{name}"), write)


class Value:
    """A tensor whose contents never change: concrete if it has `data`, else symbolic.

    The operators need equal dtypes; a Python number takes the dtype of the other side. `==` is identity.
    """

    data: Array | None = None
    node: Node | None = None  # for a concrete value, set only while it is on the tape
    index = 0  # among the node's outputs
    depth = 0  # of the builder that made a symbolic value, from 1
    name: str | None = None  # the user's variable
    # What the tape knows. Every op and guard reads the two flags, so they are not behind `grad_info`.
    requires_grad = False
    is_leaf = False  # needs a gradient, which goes no further
    grad_info = NO_GRAD_INFO
    shape: Shape
    dtype: DType

    owner, hooks, overwritten, unlinked = map(_grad_field, GradInfo._fields)

    __array_ufunc__ = None  # so that NumPy scalars on the left defer to the operators below

    def __init__(self, source: Array | TensorType) -> None:
        self.shape = source.shape
        self.dtype = source.dtype
        if not isinstance(source, TensorType):
            self.data = source

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array:
        """The data of a concrete value. Never write to it."""
        if self.data is None:
            raise TypeError(f"this {self.type} is symbolic and has no data")
        return self.data

    def succeed(self, leaf: Value) -> None:
        """Become the value of the tensor that `leaf` was the value of."""
        info = leaf.grad_info
        self.requires_grad = self.is_leaf = True
        self.grad_info = info if info.overwritten is None else GradInfo(info.owner)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __neg__(self) -> Value:
        return OPS["neg"]()(self)

    def __invert__(self) -> Value:
        return OPS["not"]()(self)

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


ValueOrNumber: TypeAlias = Value | complex


def scalar(number: complex, dtype: DType) -> Value:
    """A concrete 0-d value; it becomes a constant when a traced op uses it."""
    # The cache cannot tell -0.0 from 0.0, also in a part of a complex number.
    return _scalar(number, dtype) if number and type(number) is not complex else Value(np.array(number, dtype))


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar(number: float, dtype: DType) -> Value:
    with np.errstate(all="ignore"):
        return Value(np.array(number).astype(dtype))


class Node:
    """One application of an op. A node on the eager tape has no `outputs`, which would be a reference cycle."""

    __match_args__ = ("op", "inputs")

    outputs: tuple[Value, ...] = ()
    location: Location | None = None
    frozen = False  # traced under no_grad: no gradient flows through it
    is_rerun = False  # it repeats a node that has run, or is part of a derivative: it need not run just to raise
    released = False  # a backward pass without retain_graph has used it
    is_link = False  # a copy that eager code does not make, so no backward pass frees it
    overwrites: Value | None = None  # at the start of a write in place in a trace: what its tensor held
    freed_note = ""  # for the error, if eager code might not have released it
    # On a rerun made for a gradient: what stands for its residual results, by index.
    stored: Mapping[int, Value] = MappingProxyType({})

    def __init__(self, op: Op, inputs: Sequence[Value]) -> None:
        self.op = op
        self.inputs = inputs
        self.order: float = next_order()

    @property
    def cost(self) -> int:
        return self.op.cost([value.type for value in self.inputs], [value.type for value in self.outputs])

    @property
    def must_run(self) -> bool:
        """Whether it stays in the program even if nothing uses its results."""
        return self.op.has_effect or (self.op.may_raise and not self.is_rerun)

    def __repr__(self) -> str:
        return f"<{self.op.name} at {self.location}>"


@dataclass(eq=False)
class Region:
    """Nodes in execution order, reading only `params` and each other. Sizes may name outer symbols."""

    params: list[Value]
    nodes: list[Node]
    results: list[Value]

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested regions included."""
        for node in self.nodes:
            yield node
            for region in node.op.regions:
                yield from region.walk()

    def users(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, once for each time that they do. Those of nested regions are left out."""
        found: dict[Value, list[Node]] = {}
        for node in self.nodes:
            for value in node.inputs:
                found.setdefault(value, []).append(node)
        return found

    def uses(self) -> dict[Value, list[Node | None]]:
        """`users`, and a None for each time that a value is a result."""
        found: dict[Value, list[Node | None]] = {value: [*nodes] for value, nodes in self.users().items()}
        for value in self.results:
            found.setdefault(value, []).append(None)
        return found

    def use_counts(self) -> Counter[Value]:
        """How many `uses` each value has."""
        return Counter([*(value for node in self.nodes for value in node.inputs), *self.results])

    def flow(self, active: Sequence[bool]) -> list[bool]:
        """Which results are differentiable functions of the `active` parameters."""
        return [bool(mask) for mask in self.sources([int(flag) for flag in active])]

    def reached(self, sources: Sequence[Value]) -> set[Value]:
        """The values from which a gradient can flow to one of `sources`, those included."""
        return set(self._spread(dict.fromkeys(sources, 1), False))

    def sources(self, masks: Sequence[int] | None = None, surely: bool = False) -> list[int]:
        """For each result, the union of the `masks` of the parameters that its gradient may reach, or `surely` does.

        By default, parameter i has the mask `1 << i`.
        """
        masks = [1 << index for index in range(len(self.params))] if masks is None else masks
        found = self._spread({param: mask for param, mask in zip(self.params, masks) if mask}, surely)
        return [found.get(result, 0) for result in self.results]

    def _spread(self, found: dict[Value, int], surely: bool) -> dict[Value, int]:
        for node in self.nodes:
            masks = [found.get(value, 0) for value in node.inputs]
            if any(masks) and not node.frozen:
                for value, mask in zip(node.outputs, node.op.sources(masks, len(node.outputs), surely)):
                    if mask:
                        found[value] = found.get(value, 0) | mask
        return found


class Recorder(Protocol):
    """What an op needs of a `Builder`."""

    def emit(self, op: Op, inputs: Sequence[Value]) -> Sequence[Value]: ...


class Replayer(Protocol):
    """What an op needs of a `Replay`."""

    sizes: dict[dims.Symbol, dims.Dim]

    def size(self, dim: dims.Dim) -> dims.Dim: ...

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]: ...


R = TypeVar("R", bound=Recorder)


class Mode(threading.local, Generic[R]):
    """How this thread's ops run. `builder.context` is this very object."""

    builder: R | None = None
    grad_enabled = True
    is_rerun = False  # given to new nodes
    in_region_gradient = False  # stored values will take the place of some that are being computed again
    location: Location | None = None  # given to new nodes in place of the user's current line
    layer = ""  # the path of the layer that is being traced


mode = Mode[Any]()


Tangents: TypeAlias = Sequence[Value | None]  # by operand or result; None stands for zeros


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

    def expand(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value] | None:
        """For the prim pass: the same results computed by simpler ops, or None if this op is a primitive."""
        return None

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return (self.infer(*types),)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        return (np.asarray(quiet.copy().run(self.evaluate, *arrays)),)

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

    def sized(self, replay: Replayer) -> Op:
        """This op, which has no regions, with the sizes that `replay` knows."""
        if replay.sizes and self.symbols():
            return OPS[self.name](**{key: _substitute(item, replay) for key, item in self.attributes.items()})
        return self

    def replay(self, inputs: Sequence[Value], replay: Replayer) -> Sequence[Value]:
        """Apply this op again."""
        return self.sized(replay).apply(*inputs)

    def apply(self, *inputs: Value) -> Sequence[Value]:
        """Like a call, but gives a sequence for every op."""
        return (self(*inputs),)

    def __call__(self, *inputs: Value) -> Value:
        builder: Recorder | None = mode.builder
        if builder is not None:
            return builder.emit(self, self.prepare(inputs))[0]
        if inputs and inputs[0].dtype.kind == "c":  # NumPy would also compare or round these
            self.result_types([value.type for value in inputs])
        try:
            # Eager mode spends its time here, and a comprehension costs as much as a small op.
            if len(inputs) == 2:
                data = quiet.copy().run(self.evaluate, inputs[0].data, inputs[1].data)
            elif len(inputs) == 1:
                data = quiet.copy().run(self.evaluate, inputs[0].data)
            else:
                data = quiet.copy().run(self.evaluate, *[value.data for value in inputs])
        except (ValueError, TypeError, IndexError) as error:
            raise self._explain(error, inputs) from None
        out = Value(data := _as_array(data))
        if data.nbytes >= _LARGE_BYTES:
            for listener in large_result_listeners:
                listener(quiet)
        for value in inputs:
            if value.requires_grad:
                if self.differentiable and mode.grad_enabled:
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


@functools.cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def _sizes_in(item: object) -> list[dims.Dim]:
    if isinstance(item, tuple):
        return [size for part in item for size in _sizes_in(part)]
    return [item] if isinstance(item, dims.SymDim) else []


def _substitute(item: object, replay: Replayer) -> object:
    if isinstance(item, TensorType):
        return item.with_shape(map(replay.size, item.shape))
    if isinstance(item, tuple):
        return tuple(_substitute(part, replay) for part in item)
    return replay.size(item) if isinstance(item, dims.SymDim) else item
