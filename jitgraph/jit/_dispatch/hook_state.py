"""A hook or PyLayer that runs after the call holds the outside objects of the call that was traced."""

from __future__ import annotations

import functools
import gc
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from jitgraph._core.gradients import Hook
from jitgraph._core.scalar import Scalar
from jitgraph._core.storage import root_of
from jitgraph._core.tensor import Tensor
from jitgraph.autograd._context import Loan, PackedContext
from jitgraph.autograd._py_layer import context_of
from jitgraph.ir.graph import Region, Value
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._dispatch.replay import expose
from jitgraph.jit._dispatch.results import Results
from jitgraph.jit._dispatch.user_backward import Exposed, Hooks, runs_user_code
from jitgraph.jit._host.rebuild import Rebuilder
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.emitter import Namespace
from jitgraph.jit._trace.sources import Source
from jitgraph.jit._trace.stand_ins import StandIn
from jitgraph.jit._trace.state import Trace
from jitgraph.jit._trace.sweeps import is_live


def pin_hook_state(trace: Trace, program: Region, results: Results) -> None:
    """Let `program` serve only calls on those very objects, and refuse it if one of them is another on each call."""
    nodes = list(program.walk())
    hooks = [_hooks_on(trace, value) for node in nodes for value in node.outputs]
    made = [value for value, _ in results.built.values()]
    kept = {id(x) for value in made for x in (value, *trace.aliases.origins_of(value))}
    _expose_loans(trace, program, results)
    _settle_loans(trace, program, hooks, kept)
    for value in _made_and_first_outside(trace, [node.op for node in nodes if node.op.calls_user] + hooks):
        if isinstance(value, Scalar | StandIn):
            results.refuse("a gradient hook or PyLayer holds a Python value that is known only when the program runs")
        trace.outside.pin(value)
        if isinstance(value, Iterator) and not trace.outside.source(value):
            results.refuse("a gradient hook or PyLayer holds an iterator that the function makes")
        is_kept = id(value) in (results.built if type(value) is tuple or trace.outside.source(value) else kept)
        if is_kept and not isinstance(value, Tensor | str):
            results.refuse(
                f"a gradient hook or PyLayer holds a {type(value).__name__} that the function makes and returns"
            )


def _expose_loans(trace: Trace, program: Region, results: Results) -> None:
    """Let `backward` find out whether the caller has written to a tensor that is an attribute of a `ctx`."""

    def memories(tensor: Tensor) -> dict[int, Tensor]:
        root = root_of(tensor)
        return {id(x): x for x in (root, *trace.aliases.origins_of(root)) if isinstance(x, Tensor)}

    holders = defaultdict[int, list[Tensor]](list)
    for tensor in results.tensors:
        for key in memories(tensor):
            holders[key].append(tensor)
    located = {loan: node.location for node in program.walk() if (ctx := context_of(node)) for loan in ctx.loans}
    pairs = []
    for loan, location in located.items():
        if isinstance(loan.item, Tensor):
            found = memories(loan.item)
            held = [x for x in found.values() if trace.outside.source(x)] + [x for key in found for x in holders[key]]
            is_itself = bool(trace.outside.source(loan.item)) or any(x is loan.item for x in held)
            listed = "".join(f"*{group}, " for x, group in results.listed if found.keys() & memories(x).keys())
            if held or listed:
                arguments = (
                    f"({results.items([loan.item] if is_itself else held)}{listed})",
                    str(is_itself),
                    repr(str(location)),
                )
                pairs.append(f"{id(loan)}: {results.call(Exposed, *arguments)}")
    if pairs:
        live = "".join(f"r{index}, " for index, value in enumerate(program.results) if is_live(value))
        results.statements.append(results.call(expose, f"({live})", f"{{{', '.join(pairs)}}}"))


def _settle_loans(trace: Trace, program: Region, hooks: Sequence[object], kept: set[int]) -> None:
    """Leave each loan with its form if no other code can tell a copy from its item, and else with the item."""
    contexts = reversed(list(_contexts(trace, program, None)))  # the call counts, and not its replays, which come later
    loans = {loan: loop for ctx, loop in contexts for loan in ctx.loans}
    freed = {loan for node in program.nodes if node.released and (ctx := context_of(node)) for loan in ctx.loans}
    users = Counter(id(loan.item) for loan in loans)

    def is_shared(loan: Loan) -> bool:
        if loan.form is None or (loan not in freed and loan.has_changed()):
            return True
        spans_trips = trace.containers.was_born(loan.item) and _loop_of(trace, loan.item) is not loans[loan]
        return not isinstance(loan.item, Tensor) and (spans_trips or users[id(loan.item)] > 1 or id(loan.item) in kept)

    shared = set(filter(is_shared, loans))
    reached = _made_and_first_outside(trace, [*hooks, *(loan.item for loan in shared)])
    held = {id(value) for value in reached if not isinstance(value, Tensor)}
    for loan in loans:
        loan.content = None
        if loan in shared or id(loan.item) in held:
            loan.form = None
        else:
            loan.item = None


def _contexts(trace: Trace, region: Region, loop: Value | None) -> Iterator[tuple[PackedContext, Value | None]]:
    """Each with the index of the innermost loop of the function that it is in."""
    for node in region.nodes:
        if ctx := context_of(node):
            yield ctx, loop
        for inner in node.op.regions:
            is_trip = isinstance(node.op, Loop) and inner.params[0] in trace.paths.trips.values()
            yield from _contexts(trace, inner, inner.params[0] if is_trip else loop)


def _loop_of(trace: Trace, value: object) -> Value | None:
    """The index of the loop that makes `value` on each trip."""
    return trace.paths.bodies.get(id(value), (None, None))[1]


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
        contexts = [ctx for node in region.nodes if (ctx := context_of(node)) and ctx.loans]
        lent = [loan.item for ctx in contexts for loan in ctx.loans if loan.form is None]
        pairs = [f"{id(item)}: {self.rebuild(item)}" for item in (*hooks, *lent)]
        pairs += [f"{id(ctx)}: {{}}" for ctx in contexts]
        for node in region.nodes:
            for inner in filter(runs_user_code, node.op.regions):
                pairs.append(self._per_trip(inner) if isinstance(node.op, Loop) else f"**{self.table(inner)}")
        return f"{{{', '.join(pairs)}}}"

    def _per_trip(self, body: Region) -> str:
        with self.block() as lines:
            self._scopes[body.params[0]] = lines
            table = self.table(body)
            del self._scopes[body.params[0]]
        local = {line.partition(" = ")[0] for line in lines}  # a replay of this loop may need the same objects
        self.built = {key: (value, name) for key, (value, name) in self.built.items() if name not in local}
        self.statements += [f"def trip{id(body)}(index):", *(f" {line}" for line in lines), f" return {table}"]
        trips = self.call(functools.cache, f"trip{id(body)}")  # a second sweep finds what the first has left
        return f"{id(body)}: {trips}"

    def rebuild(self, value: Any) -> str:
        """An object is made as often as eager code makes it: once, or on each trip of its loop."""
        inner, loop = self.statements, _loop_of(self.trace, value)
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


def _made_and_first_outside(trace: Trace, roots: list[Any]) -> Iterator[Any]:
    """What `roots` hold of the trace's objects, and the outside ones where those end.

    These are what each call must make or pin. `reach.reachable` asks what code may touch, so it goes on through
    outside objects, globals and classes.
    """
    seen, pending = set(), roots
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, Value | Region | type | types.ModuleType):
            continue
        seen.add(id(value))
        yield value
        if trace.outside.source(value):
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
