"""The per-thread mode that ops run in: eager, or recording into a region."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Self, TypeAlias

from jitgraph.ir.graph import OPS, Location, Mode, Node, Op, Region, Value, mode
from jitgraph.ir.types import CompileError, TensorType

# How a pass's rules see each op as it is added, here and in inner builders: it gives the results, by `append` or not.
Rewrite: TypeAlias = Callable[["Builder", Op, Sequence[Value]], Sequence[Value]]


context: Mode[Builder] = mode


@contextmanager
def setting(**fields: object) -> Iterator[None]:
    """Change these fields of `context` for a while."""
    before = {name: getattr(context, name) for name in fields}
    vars(context).update(fields)
    try:
        yield
    finally:
        vars(context).update(before)


@contextmanager
def grad_mode(enabled: bool) -> Iterator[None]:
    with setting(grad_enabled=enabled):
        yield


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Attribute new nodes to `location`, or with None to the user's current line."""
    with setting(location=location):
        yield


@contextmanager
def eagerly() -> Iterator[None]:
    """Suspend any open builder: ops evaluate at once, and a new builder starts a program of its own."""
    with setting(builder=None, location=None, is_rerun=False):
        yield


@contextmanager
def apart(location: Location | None = None) -> Iterator[None]:
    """For building a program or region of its own, whatever this thread is doing."""
    with setting(builder=None, location=location or Location("", 0), is_rerun=False, grad_enabled=True):
        yield


def user_location() -> Location | None:
    """The innermost line on the stack that is not jitgraph's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("jitgraph", "contextlib", "functools"):
            return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_qualname, context.layer)
        frame = frame.f_back
    return None


class Builder:
    """Records the ops called inside `with builder:`, which may be entered more than once.

    A builder made inside another may use the outer one's values; `close` turns them into parameters.
    One that `is_partial` records only what depends on a parameter. The rest runs eagerly, and is captured likewise.
    """

    def __init__(self, rewrite: Rewrite | None = None, is_partial: bool = False) -> None:
        self.parent = context.builder
        self.is_partial: bool = is_partial or (self.parent is not None and self.parent.is_partial)
        self.rewrite: Rewrite | None = rewrite or (self.parent.rewrite if self.parent else None)
        # What the program may raise where a slope is not finite, to be traced again without this.
        self.singular: type[Exception] | None = self.parent.singular if self.parent else None
        self.depth: int = self.parent.depth + 1 if self.parent else 1
        self.params: list[Value] = []
        self.nodes: list[Node] = []
        self._suspended: list[Builder | None] = []

    def __enter__(self) -> Self:
        self._suspended.append(context.builder)
        context.builder = self
        return self

    def __exit__(self, *exception: object) -> None:
        context.builder = self._suspended.pop()

    def param(self, type: TensorType, name: str | None = None, requires_grad: bool = False) -> Value:
        value = Value(type)
        value.depth, value.name, value.requires_grad = self.depth, name, requires_grad
        self.params.append(value)
        return value

    def lift(self, value: Value) -> Value:
        """`value` if it is symbolic, else a constant equal to it."""
        if value.data is None or self.is_partial:
            return value
        if value.requires_grad:
            raise CompileError(f"a {value.type} tensor that needs a gradient entered the program as a constant")
        return self.emit(OPS["constant"](value=value.data), ())[0]

    def emit(self, op: Op, inputs: Sequence[Value]) -> Sequence[Value]:
        if self.is_partial and all(x.data is not None for x in inputs) and not (op.regions or op.symbols()):
            with setting(builder=None):
                return op.apply(*inputs)
        inputs = [value if value.data is None else self.lift(value) for value in inputs]
        return self.append(op, inputs) if self.rewrite is None else self.rewrite(self, op, inputs)

    def append(self, op: Op, inputs: Sequence[Value], types: Sequence[TensorType] | None = None) -> tuple[Value, ...]:
        """Add exactly this node. A copy of another may be given that one's result `types`."""
        if types is None:
            types = op.result_types([value.type for value in inputs])
        node = Node(op, inputs)
        node.location = context.location or user_location()
        node.frozen = not context.grad_enabled
        if context.is_rerun:
            node.is_rerun = True
        attach_outputs(node, types, self.depth)
        self.nodes.append(node)
        return node.outputs

    def substitute(self, replacements: Mapping[Value, Value], start: int = 0) -> None:
        """Redirect the uses recorded so far, from the node at `start` on."""
        for node in self.nodes[start:] if replacements else ():
            node.inputs = [replacements.get(value, value) for value in node.inputs]
            if node.overwrites:
                node.overwrites = replacements.get(node.overwrites, node.overwrites)

    def captures(self, results: Sequence[Value]) -> list[Value]:
        """The values of outer builders that the nodes or `results` use."""
        own = {*self.params, *(value for node in self.nodes for value in node.outputs)}
        used = [*(value for node in self.nodes for value in node.inputs), *results]
        used += [node.overwrites for node in self.nodes if node.overwrites]
        return [value for value in dict.fromkeys(used) if value not in own and (value.data is None or self.is_partial)]

    def close(self, results: Sequence[Value], captures: Sequence[Value] = ()) -> Region:
        """The finished region. Its parameters are the declared ones, then one for each of `captures`."""
        results = [self.lift(value) for value in results]
        inner = {value: self.param(value.type, value.name) for value in captures}
        if inner:
            self.substitute(inner)
            results = [inner.get(value, value) for value in results]
        if strays := self.captures(results):
            stray = strays[0]
            where = f" at {stray.node.location}" if stray.node else ""
            raise CompileError(f"a {stray.type} tensor{where} is used outside the branch, loop or call that made it")
        return Region(self.params, self.nodes, results)


def extend(node: Node, op: Op) -> None:
    """Give a node of a program that is still being built an op with the same results, and maybe more after them.

    A gradient asks this of the branch or loop that it differentiates, so that the program still runs that once.
    """
    node.op, types = op, op.result_types([value.type for value in node.inputs])
    # Inference makes new symbols for sizes that the older results already bind.
    older = {new: old for type, out in zip(types, node.outputs) for new, old in zip(type.shape, out.shape)}
    depth = max((value.depth for value in (*node.outputs, *node.inputs)), default=1)
    attach_outputs(node, [type.with_shape(older.get(size, size) for size in type.shape) for type in types], depth)


def attach_outputs(node: Node, types: Sequence[TensorType], depth: int) -> None:
    """Give `node` a symbolic output for each of `types` that it lacks."""
    added = [Value(type) for type in types[len(node.outputs) :]]
    for index, value in enumerate(added, len(node.outputs)):
        value.node, value.index, value.depth = node, index, depth
    flags = [value.requires_grad for value in node.inputs]
    if any(flags) and not node.frozen:
        flow = node.op.flow(flags, len(types))
        for value in added:
            value.requires_grad = flow[value.index]
    node.outputs = (*node.outputs, *added)
