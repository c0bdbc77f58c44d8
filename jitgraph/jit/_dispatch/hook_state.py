"""A hook or PyLayer that runs after the call holds the outside objects of the call that was traced."""

from __future__ import annotations

import gc
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from jitgraph._core.gradients import Hook
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.autograd._py_layer import end_trace, spent_context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._dispatch.user_backward import Hooks, runs_user_code
from jitgraph.jit._host.borrowing import Loan
from jitgraph.jit._host.rebuild import Rebuilder
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.emitter import Namespace
from jitgraph.jit._trace.sources import Source
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.sweeps import is_live, nodes_of, upstream


def pin_hook_state(trace: Trace, program: Region, results: Results) -> None:
    """Let `program` serve only calls on those very objects, and refuse it if one of them is another on each call."""
    nodes = list(program.walk())
    hooks = [_hooks_on(trace, value) for node in nodes for value in node.outputs]
    made = [value for value, _ in results.built.values()]
    kept = {id(x) for value in made for x in (value, *trace.aliases.origins_of(value))}
    held = kept.union(map(id, _reachable([*hooks, *_loans(trace, nodes)], trace.outside.source)))
    has_loops = any(isinstance(node.op, Loop) and runs_user_code(node.op.body) for node in nodes)
    end_trace(nodes, lambda key: key in held or (has_loops and key not in trace.paths.bodies))
    for value in _reachable([node.op for node in nodes if node.op.calls_user] + hooks, trace.outside.source):
        if isinstance(value, Scalar | StandIn):
            results.refuse("a gradient hook holds a Python value that is known only when the program runs")
        trace.outside.pin(value)
        if isinstance(value, Iterator) and not trace.outside.source(value):
            results.refuse("a gradient hook holds an iterator that the function makes")
        is_kept = id(value) in (results.built if type(value) is tuple or trace.outside.source(value) else kept)
        if is_kept and not isinstance(value, Tensor | str):
            results.refuse(f"a gradient hook holds a {type(value).__name__} that the function makes and returns")
    if problem := spent_context(nodes_of(upstream(filter(is_live, program.results)))):
        results.refuse(problem)


def hook_maker(trace: Trace, program: Region) -> Callable[[], Hooks]:
    """Eager code makes its hooks on each call, with whatever they change. The result makes them for one call."""
    namespace = Namespace()
    maker = _HookMaker(trace, namespace)
    table = maker.table(program)
    return namespace.define([], [*maker.statements, f"return {table}"])


class _Shared(Exception):
    """An object cannot be made again, so all calls have the trace's."""


class _HookMaker(Rebuilder):
    def __init__(self, trace: Trace, namespace: Namespace) -> None:
        super().__init__(trace, namespace)
        self._scopes: dict[Value | None, list[str]] = {None: self.statements}  # by the index of each open loop

    def table(self, region: Region) -> str:
        """An expression for the `Hooks` of one run of `region`."""
        values = [value for node in region.nodes for value in node.outputs]
        hooks = [hook for value in values for hook in _hooks_on(self.trace, value) if type(hook) is Hook]
        pairs = [f"{id(item)}: {self.rebuild(item)}" for item in (*hooks, *_loans(self.trace, region.nodes))]
        for node in region.nodes:
            for inner in filter(runs_user_code, node.op.regions):
                pairs.append(self._per_trip(inner) if isinstance(node.op, Loop) else f"**{self.table(inner)}")
        return f"{{{', '.join(pairs)}}}"

    def _per_trip(self, body: Region) -> str:
        with self.block() as lines:
            self._scopes[body.params[0]] = lines
            table = self.table(body)
            del self._scopes[body.params[0]]
        self.statements += [f"def trip{id(body)}():", *(f" {line}" for line in lines), f" return {table}"]
        return f"{id(body)}: trip{id(body)}"

    def rebuild(self, value: Any) -> str:
        """An object is made as often as eager code makes it: once, or on each trip of its loop."""
        inner, loop = self.statements, self.trace.paths.bodies.get(id(value), (None, None))[1]
        has_state = isinstance(value, types.CellType | Tensor | Hook) or objects.is_record(value)
        if loop is not None or has_state or self.trace.containers.was_born(value):
            self.statements = self._scopes.get(loop, self._scopes[None])
        try:
            if type(value) is types.FunctionType and self.nesting and not self.trace.outside.source(value):
                self.items(value.__closure__ or ())  # its variables may be older than it is
            return super().rebuild(value)
        except _Shared:
            return self.constant(value)
        finally:
            self.statements = inner

    def cannot_rebuild(self, value: object) -> NoReturn:
        raise _Shared

    def outside(self, value: object, source: Source) -> str:
        return self.constant(value)  # it is pinned

    def tensor(self, tensor: Tensor) -> str:
        if not self.trace.tensors.is_own(tensor):
            return self.constant(tensor)
        name = self.declare(tensor, self.call(object.__new__, self.constant(type(tensor))))
        self.statements.append(f"vars({name}).update({self.constant(vars(tensor))})")
        return name

    def mutable(self, value: Any) -> str:
        if type(value) is not Hook:
            return super().mutable(value)
        name = self.declare(value, self.call(object.__new__, self.constant(Hook)))
        self.statements.append(f"{name}._function = {self.rebuild(value._function)}")
        return name


def _hooks_on(trace: Trace, value: Value) -> Sequence[object]:
    """Those of a leaf that the function makes run if another hook or a PyLayer calls `backward`."""
    hooks: Sequence[object] = value.owner.hooks if value.is_leaf and trace.tensors.is_own(value.owner) else value.hooks
    return hooks


def _loans(trace: Trace, nodes: Sequence[Node]) -> list[object]:
    ops = [node.op for node in nodes if node.op.calls_user]
    return [value.item for value in _reachable(ops, trace.outside.source) if type(value) is Loan]


def _reachable(roots: list[Any], is_outside: Callable[[Any], object]) -> Iterator[Any]:
    """What `roots` hold, as far as the first outside objects."""
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, Value | Region | type | types.ModuleType):
            continue
        seen.add(id(value))
        yield value
        if is_outside(value):
            continue
        if isinstance(value, types.FunctionType):
            pending += [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        elif isinstance(value, types.CellType):
            pending += [value.cell_contents] if value != types.CellType() else []
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            pending += [value.__self__, getattr(value, "__func__", None)]
        elif isinstance(value, Tensor):  # only the trace reads its count of writes
            pending += [item for name, item in vars(value).items() if name != "_version"]
        else:  # items, attributes and slots, and the fields of a built-in such as a `partial`
            pending += gc.get_referents(value)
