"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._api import Section
from jitgraph._api.declarations import TENSOR
from jitgraph._core import arithmetic, indexing
from jitgraph._core.arithmetic import is_operand
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops.complex import magnitude
from jitgraph.ir.types import BOOL

api = Section("Operators", TENSOR)


def _operators(
    name: str,
    reflection: str,
    function: Callable[[object, object], Tensor],
    op: Callable[[Value, Value], Value] | None = None,
) -> None:
    """Declare an operator and its reflection. For floats of one dtype, the usual case, `function` is just `op`."""

    def general(a: object, b: object) -> Tensor:
        result: Tensor = function(a, b) if is_operand(a) and is_operand(b) else NotImplemented
        return result

    def forward(self: Tensor, other: Any) -> Tensor:
        if op is not None and isinstance(other, Tensor):
            a, b = value_of(self), value_of(other)
            if a.dtype is b.dtype and a.dtype.kind == "f":
                return wrap(op(a, b))
        elif op is not None and type(other) in (float, int) and (a := value_of(self)).dtype.kind == "f":
            return wrap(op(a, scalar(other, a.dtype)))
        return general(self, other)

    def reflected(self: Tensor, other: Any) -> Tensor:
        if op is not None and type(other) in (float, int) and (b := value_of(self)).dtype.kind == "f":
            return wrap(op(scalar(other, b.dtype), b))
        return general(other, self)

    api.add(**{f"__{name}__": forward})
    if reflection:
        api.add(**{f"__{reflection}__": reflected})


def __neg__(x: Tensor) -> Tensor:
    return wrap(-value_of(x))


def __pos__(x: Tensor) -> Tensor:
    return x


def __abs__(x: Tensor) -> Tensor:
    value = value_of(x)
    return wrap(ops.identity(value) if value.dtype == BOOL else magnitude(value))


def __invert__(x: Tensor) -> Tensor:
    return wrap(~value_of(x))


_operators("add", "radd", arithmetic.add, ops.add)
_operators("sub", "rsub", arithmetic.subtract, ops.sub)
_operators("mul", "rmul", arithmetic.multiply, ops.mul)
_operators("truediv", "rtruediv", arithmetic.divide, ops.div)
_operators("floordiv", "rfloordiv", arithmetic.floor_divide)
_operators("mod", "rmod", arithmetic.remainder)
_operators("pow", "rpow", arithmetic.power)
_operators("matmul", "rmatmul", arithmetic.matmul, ops.matmul)
_operators("and", "rand", arithmetic.bitwise_and)
_operators("or", "ror", arithmetic.bitwise_or)
_operators("xor", "rxor", arithmetic.bitwise_xor)
_operators("lt", "gt", arithmetic.less)
_operators("le", "ge", arithmetic.less_equal)
_operators("eq", "", arithmetic.equal)
_operators("ne", "", arithmetic.not_equal)
api.add(__neg__, __pos__, __abs__, __invert__, __getitem__=indexing.get_item, __setitem__=indexing.set_item)
