"""Values, nodes and regions: the SSA graph, which is also the eager tape."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        if not isinstance(other, Value):
            other = scalar(other, self.dtype)
        return OPS[name]()(other, self) if reflected else OPS[name]()(self, other)

    return apply


class Value:
    """An immutable tensor: concrete if it has `data`, else symbolic.

    The operators need equal dtypes; a Python number takes the dtype of the other side. `==` is identity.
    """

    data: Array | None = None
    node: Node | None = None  # for a concrete value, set only while it is on the tape
    index = 0  # among the node's outputs
    depth = 0  # of the builder that made a symbolic value, from 1
    name: str | None = None  # the user's variable
    requires_grad = False
    is_leaf = False  # needs a gradient, which goes no further
    hooks: tuple[Callable[[Value], Value], ...] = ()  # applied to the summed gradient of a non-leaf
    owner: Any = None  # where `backward` puts the gradient
    overwritten: tuple[int, int] | None = None  # (node order, tensor version) when its tensor was mutated
    unlinked: Sequence[float] = ()  # the orders of nodes that depend on it in a way that the tape does not show
    shape: Shape
    dtype: DType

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


Operand: TypeAlias = Value | float


def scalar(number: float, dtype: DType) -> Value:
    """A concrete 0-d value; it becomes a constant when a traced op uses it."""
    # Zero stays out of the cache, which cannot tell -0.0 from 0.0.
    return _scalar(number, dtype) if number else Value(np.array(number, dtype))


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
    is_rerun = False  # it repeats a node that has run on the same operands, so it cannot raise
    released = False  # a backward pass without retain_graph has used it

    def __init__(self, op: Op, inputs: Sequence[Value]) -> None:
        self.op = op
        self.inputs = inputs
        self.order: float = next_order()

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

    def flow(self, active: Sequence[bool]) -> list[bool]:
        """Which results are differentiable functions of the `active` parameters."""
        reached = self.reached([param for param, flag in zip(self.params, active) if flag])
        return [result in reached for result in self.results]

    def reached(self, sources: Sequence[Value]) -> set[Value]:
        """The values from which a gradient can flow to one of `sources`, those included."""
        reached = set(sources)
        for node in self.nodes:
            flags = [value in reached for value in node.inputs]
            if any(flags) and not node.frozen:
                reached.update(itertools.compress(node.outputs, node.op.flow(flags, len(node.outputs))))
        return reached
