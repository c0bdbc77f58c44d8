"""Nested gradients with respect to a narrow input, by forward propagation.

When a network treats each row of an [N, d] input alone, column j of `grad(y, x)` comes from the derivative of y
along coordinate j. For small d that pays from the second order on: every order shares the lower ones, and
mixed derivatives are computed once. A biharmonic residual takes 13 passes over the network instead of 36.

This runs while tracing, since only `grad` knows what is being asked. A first gradient is recorded both ways,
and switches to the forward one if it is ever differentiated by the same input.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import sweep
from jitgraph.ir.builder import Builder, context, grad_mode, located
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.op import Grad, LinearOp
from jitgraph.ir.ops.columns import Columns
from jitgraph.ir.ops.composite import Composite
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.replay import trace
from jitgraph.ir.types import TensorType
from jitgraph.passes.cse import Cse

_MAX_COORDINATES, _MAX_OUTPUT_WIDTH = 4, 16

# Finite inputs give these finite slopes, so the two modes cannot differ by where a 0 * inf arises.
_TAME = {
    *(ops.identity, ops.add, ops.sub, ops.neg, ops.mul, ops.maximum, ops.minimum, ops.abs, ops.where),
    *(ops.exp, ops.expm1, ops.tanh, ops.sigmoid, ops.erf, ops.sin, ops.cos, ops.atan, ops.sinh, ops.cosh, ops.asinh),
}

Direction: TypeAlias = tuple[int, int]  # (which input, which column)
Task: TypeAlias = Generator["Task", Any, Value | None]  # yields the tasks whose results it needs
Seeds: TypeAlias = Sequence[tuple[Value, Grad]]


def _run(task: Task) -> Value | None:
    """Recursion as deep as the network, without Python's limit."""
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result


@functools.lru_cache(maxsize=256)
def _is_activation(op: Composite, type: TensorType) -> bool:
    nodes = trace(lambda x: [op.decompose(x)], [type]).nodes
    return all(isinstance(n.op, ops.Elementwise | Composite | ops.Constant) and _keeps_shape(n) for n in nodes)


def _keeps_shape(node: Node) -> bool:
    return not isinstance(node.op, Composite) or (
        len(node.inputs) == 1 and _is_activation(node.op, node.inputs[0].type)
    )


def _is_tame(node: Node, moving: Sequence[bool]) -> bool:
    op = node.op
    if node.released or any(out.hooks or out.dtype.kind != "f" for out in node.outputs):
        return False
    if op is ops.div or isinstance(op, ops.MatMul):
        return not moving[1]
    if isinstance(op, Composite):
        return _keeps_shape(node)
    return op in _TAME or isinstance(op, LinearOp | ops.Concat) or (isinstance(op, ops.Reduce) and op.kind == "sum")


def _keeps_rows(node: Node, sources: Sequence[Value]) -> bool:
    """Whether each row of the result depends only on that row of the `sources`, which are operands."""
    (out,) = node.outputs
    if not out.rank or any(x.shape[:1] != out.shape[:1] for x in sources):
        return False
    match node.op:
        case ops.Slice() | ops.Embed() as window:
            return window.starts[0] == 0 and window.steps[0] == 1
        case ops.Concat(axis) | ops.CumSum(axis):
            return axis != 0
        case ops.Reduce(_, axes):
            return 0 not in axes
        case ops.Permute(perm):
            return perm[0] == 0
        case ops.Reshape():
            return True
        case ops.Elementwise() | Composite() | ops.MatMul() | ops.Broadcast() | ops.Cast():
            return all(x.rank == out.rank for x in sources)
    return False


def _push(node: Node, tangents: Sequence[Value | None]) -> Value | None:
    """The tangent of a tame node's result."""
    op, inputs, (out,) = node.op, node.inputs, node.outputs
    if isinstance(op, ops.Elementwise):
        terms = [partial(t, out, *inputs) for t, partial in zip(tangents, op.partials) if t is not None and partial]
        return ops.broadcast_to(functools.reduce(ops.add, terms), out.shape) if terms else None
    if isinstance(op, ops.Concat):
        return op(*[ops.zeros_like(x) if t is None else t for x, t in zip(inputs, tangents)])
    assert tangents[0] is not None
    if isinstance(op, Composite):  # its Jacobian is diagonal, so the two modes coincide
        return op.vjp(tangents[0], out, inputs, [True])[0]
    return op(tangents[0], *inputs[1:])


class _Tangents:
    """What one region has computed so far."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.known: dict[tuple[Value, Direction], Value | None] = {}
        self.origins: dict[Value, tuple[Value, tuple[Direction, ...]]] = {}  # derivative: (of what, along what)
        self.twins: dict[Node, Value] = {}  # the node that hands out a gradient: the same, computed forward
        self.nested = False
        self.sharing = Cse()
        self._rerouting: set[tuple[Value, Direction]] = set()

    def sources(self, node: Node) -> Sequence[Value]:
        return [self.twins[node]] if node in self.twins else node.inputs

    def rowwise(self, roots: Sequence[Value], x: Value) -> set[Value] | None:
        """The values between `x` and `roots` that keep its rows apart; None if forward mode does not suit."""
        seen, stack = set(roots), list(roots)
        while stack:
            value = stack.pop()
            if value.is_leaf and value is not x and value.owner is x.owner and x.is_leaf:
                return None
            if value.requires_grad and value.node is not None and not value.is_leaf and value is not x:
                fresh = [source for source in self.sources(value.node) if source not in seen]
                seen.update(fresh)
                stack += fresh
        moving, rows, products = {x}, {x}, 0
        made = [(v.node, v) for v in seen if v.node is not None and v.requires_grad and not v.is_leaf and v is not x]
        for node, value in sorted(made, key=lambda pair: pair[0].order):
            flags = [source in moving for source in self.sources(node)]
            if any(flags):
                if not _is_tame(node, flags) or value.depth != x.depth:
                    return None
                moving.add(value)
                sources = [source for source in self.sources(node) if source in moving]
                if rows.issuperset(sources) and _keeps_rows(node, sources):
                    rows.add(value)
                    products += isinstance(node.op, ops.MatMul)
                elif isinstance(node.op, ops.MatMul):
                    return None
        self.nested = self.nested or bool(products and any(value.node in self.twins for value in moving))
        return rows if products and not x.hooks else None

    def _commute(self, directions: Sequence[Direction]) -> bool:
        """Derivatives by two inputs commute only if neither is computed from the other."""
        inputs = {self.inputs[index] for index, _ in directions}
        return len(inputs) == 1 or all(x.is_leaf for x in inputs)

    def along(self, value: Value, direction: Direction) -> Task:
        key = value, direction
        if key in self.known:
            return self.known[key]
        x, node, result = self.inputs[direction[0]], value.node, None
        base, path = self.origins.get(value, (value, ()))
        if value is x:
            unit = np.eye(1, _width(x), direction[1], dtype=x.dtype).reshape([1, -1][: x.rank])
            result = ops.broadcast_to(ops.constant(unit), x.shape)
        elif path and direction < path[-1] and key not in self._rerouting and self._commute([*path, direction]):
            # Derivatives commute, so take them in one fixed order, and each mixed one is computed once.
            self._rerouting.add(key)
            result = base
            for step in sorted([*path, direction]):
                result = None if result is None else (yield self.along(result, step))
        elif node is not None and value.requires_grad and not value.is_leaf:
            tangents = []
            for source in self.sources(node):
                tangents.append((yield self.along(source, direction)))
            if any(tangent is not None for tangent in tangents):
                with located(node.location):
                    result = _push(node, tangents)
            if result is not None:
                self.origins.setdefault(result, (base, (*path, direction)))
        self.known[key] = result
        return result

    def gradient(self, seeds: Seeds, x: Value, rows: set[Value]) -> Value | None:
        builder = context.builder
        assert builder is not None
        ends = sweep(seeds, rows.__contains__, stop_at_targets=True)
        widths = [dims.product(value.shape[1:]) for value in ends]
        if not ends or not all(isinstance(width, int) and width <= _MAX_OUTPUT_WIDTH for width in widths):
            return None
        if x not in self.inputs:
            self.inputs.append(x)
        columns = []
        for column in range(_width(x)):
            rewrite, builder.rewrite = builder.rewrite, self.sharing
            try:
                with grad_mode(True):
                    tangents = [_run(self.along(value, (self.inputs.index(x), column))) for value in ends]
            finally:
                builder.rewrite = rewrite
            terms = [dense(grad) * tangent for grad, tangent in zip(ends.values(), tangents) if tangent is not None]
            if not terms:
                return None
            sums = [ops.reshape(ops.reduce_sum(t, range(1, t.rank), True), (x.shape[0], 1)) for t in terms]
            columns.append(functools.reduce(ops.add, [ops.cast(total, x.dtype) for total in sums]))
        return Columns()(*columns) if len(columns) > 1 else ops.reshape(columns[0], x.shape)


def _width(x: Value) -> int:
    """How many coordinates each row has, or 0 if `x` is not a batch of points."""
    width = x.shape[1] if x.rank == 2 else int(x.rank == 1)
    return width if isinstance(width, int) and x.requires_grad and x.dtype.kind == "f" else 0


_by_builder: weakref.WeakKeyDictionary[Builder, _Tangents] = weakref.WeakKeyDictionary()


def gradients(seeds: Seeds, inputs: Sequence[Value], reverse: Callable[[], Sequence[Grad]]) -> Sequence[Grad]:
    """What `reverse()` gives, the gradient of each input, computed in the cheaper mode."""
    builder = context.builder
    if builder is None or not all(_width(x) and x.depth == builder.depth for x in inputs):
        return reverse()
    state = _by_builder.setdefault(builder, _Tangents())
    if sum(map(_width, inputs)) > _MAX_COORDINATES or not (context.grad_enabled or state.twins or state.nested):
        return reverse()
    forward = []
    for x in inputs:
        rows = state.rowwise([output for output, _ in seeds], x)
        if rows is None or (result := state.gradient(seeds, x, rows)) is None:
            return reverse()
        forward.append(result)
    if state.nested:
        for node, twin in state.twins.items():
            node.inputs = [twin]
        state.twins.clear()
        return forward
    results = [None if grad is None else ops.identity(dense(grad)) for grad in reverse()]
    state.twins.update((result.node, twin) for result, twin in zip(results, forward) if result and result.node)
    return results
