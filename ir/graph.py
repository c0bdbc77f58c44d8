"""Values, nodes and regions: the SSA graph, which is also the eager tape."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from jitgraph.ir.dims import Shape
from jitgraph.ir.types import Array, DType, TensorType

if TYPE_CHECKING:
    from jitgraph.ir.op import Op

# Every op by name: calling the entry with the op's attributes as keywords makes it.
OPS: dict[str, Callable[..., Op]] = {}

next_order = itertools.count().__next__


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
