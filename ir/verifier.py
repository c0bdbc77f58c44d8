"""The invariants of a program, which every pass must keep."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph.ir import dims
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.locations import short_location
from jitgraph.ir.op import Op
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.types import DTYPES, TensorType


class VerifyError(ValueError):
    """A program breaks an invariant of the IR: `problem` says which, and `node` where."""

    def __init__(self, problem: str, node: Node | None = None, after: str | None = None) -> None:
        place = " at ".join(filter(None, [node.op.name, short_location(node.location)])) if node else ""
        super().__init__(
            ": ".join(filter(None, [f"invalid IR after {after}" if after else "invalid IR", place, problem]))
        )
        self.problem, self.node = problem, node


def verify(program: Region, after: str | None = None) -> None:
    """Raise `VerifyError`, naming the pass `after`, unless `program` is well formed.

    Each value is defined once, before its uses and in their region; each symbol is bound where it is named;
    and each result has the type that its op infers.
    """
    try:
        _verify_region(program, set(), None)
    except VerifyError as error:
        raise VerifyError(error.problem, error.node, after) from error.__cause__


def _verify_region(region: Region, outer: set[dims.Symbol], owner: Node | None) -> None:
    scope = outer | {symbol for param in region.params for size in param.shape if (symbol := dims.as_symbol(size))}
    defined: set[Value] = set()
    _define(region.params, defined, scope, owner)
    for node in region.nodes:
        _require_defined(node.inputs, defined, "operand", node)
        inferred = _infer(node)
        _require_bound(Op.symbols(node.op), scope, node)  # those that its regions name are checked inside them
        if isinstance(node.op, Loop) and node.op.varying(node.inputs) & scope:
            raise VerifyError("a carry that changes shape binds a symbol that is already bound", node)
        for inner in node.op.regions:
            _verify_region(inner, scope, node)
        scope |= _new_symbols(node, inferred, scope)
        if any(value.node is not node or value.index != index for index, value in enumerate(node.outputs)):
            raise VerifyError("a result belongs to another node", node)
        _define(node.outputs, defined, scope, node)
    _require_defined(region.results, defined, "returned value", owner)


def _define(values: Sequence[Value], defined: set[Value], scope: set[dims.Symbol], node: Node | None) -> None:
    for value in values:
        if value in defined:
            raise VerifyError(f"{value} is defined twice", node)
        if value.data is not None:
            raise VerifyError(f"{value} is concrete, where a symbolic value is needed", node)
        if value.dtype not in DTYPES or any(isinstance(size, int) and size < 0 for size in value.shape):
            raise VerifyError(f"{value.type} is not a tensor type", node)
        _require_bound(dims.symbols(value.shape), scope, node)
        defined.add(value)


def _require_defined(values: Sequence[Value], defined: set[Value], role: str, node: Node | None) -> None:
    for index, value in enumerate(values):
        if value not in defined:
            raise VerifyError(f"{role} {index}, {value}, is not defined earlier in the same region", node)


def _require_bound(symbols: set[dims.Symbol], scope: set[dims.Symbol], node: Node | None) -> None:
    if not symbols <= scope:
        raise VerifyError("a size names a symbol that no parameter or earlier result binds", node)


def _infer(node: Node) -> Sequence[TensorType]:
    try:
        return node.op.result_types([value.type for value in node.inputs])
    except Exception as error:  # inference may fail in any way on operands that no tracer would give it
        raise VerifyError(str(error) or type(error).__name__, node) from error


def _new_symbols(node: Node, inferred: Sequence[TensorType], scope: set[dims.Symbol]) -> set[dims.Symbol]:
    """The symbols that the results bind. Inference makes fresh ones, which must pair off with those."""
    declared = [value.type for value in node.outputs]
    renamed: dict[dims.Symbol, dims.Dim] = {}
    for wanted, found in zip(inferred, declared):
        for size, actual in zip(wanted.shape, found.shape):
            fresh, bound = dims.as_symbol(size), dims.as_symbol(actual)
            if fresh and bound and fresh not in scope and bound not in scope and actual not in renamed.values():
                renamed.setdefault(fresh, actual)
    if declared != [type.with_shape(dims.substitute(size, renamed) for size in type.shape) for type in inferred]:
        raise VerifyError(f"its results are declared as {declared}, but are {list(inferred)}", node)
    return dims.symbols(renamed.values())
