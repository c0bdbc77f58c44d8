"""A traced program as a function of values: one native call, and one node on the eager tape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from jitgraph._core import nan_check
from jitgraph.codegen.system.process import can_run_native_code, compiling
from jitgraph.ir import ops
from jitgraph.ir.builder import context
from jitgraph.ir.caching import cached_property
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Grad, Tangents, VjpRequest
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.ops.regions import fed_results
from jitgraph.ir.replay import interpret, replay
from jitgraph.ir.types import Array
from jitgraph.jit._dispatch.gradient_paths import made_leaves, may_read_stale, path_of
from jitgraph.jit._dispatch.tape import RecordedCall
from jitgraph.jit._dispatch.user_backward import Hooks, runs_user_code, user_backward
from jitgraph.passes import autodiff
from jitgraph.passes.cse import cse
from jitgraph.passes.sweeps import choose_sweeps

Native = Callable[..., Sequence[Array]]


def _stand_in(freed: Sequence[Node]) -> Node:
    """Stands for the graph that `backward()` freed inside a program."""
    node = Node(ops.identity, ())
    node.released, node.freed_note = True, max(old.freed_note for old in freed)
    return node


@functools.cache
def back_end() -> Callable[[Region, Mapping[int, int]], Native]:
    """LLVM takes as long to import as the rest of the package, and eager programs never need it."""
    with compiling:
        from jitgraph.codegen.versions import optimize_and_compile

    return optimize_and_compile


def prefetcher(objects: Iterable[object]) -> Callable[[], None]:
    with compiling:
        from jitgraph.codegen.runtime import runtime

    return runtime().prefetcher(objects)


@nan_check.suspended()
def _compile(program: Region, donate: Mapping[int, int] | None = None) -> Native:
    return back_end()(program, donate or {}) if can_run_native_code() else functools.partial(interpret, program)


class CompiledProgram:
    """Each native variant is compiled when it is first needed. `donate` maps results to parameters."""

    def __init__(
        self, region: Region, donate: Mapping[int, int] | None = None, make_hooks: Callable[[], Hooks] = dict
    ) -> None:
        self.region, self._donate, self.make_hooks = region, donate, make_hooks
        freed = [node for node in region.nodes if node.released]
        for node in freed:
            node.frozen = True
        flows = region.flow([param.requires_grad for param in region.params])
        # Results that needed a gradient in the trace, but not by way of the parameters.
        loose = [index for index, value in enumerate(region.results) if value.requires_grad and not flows[index]]
        # Those whose graph begins at leaves that the program makes go on the tape. The rest have none, or a freed one.
        from_leaves = region.reached(made_leaves(region)) if loose else ()
        self.detached = [index for index in loose if region.results[index] in from_leaves]
        self.dangling = [index for index in loose if index not in self.detached]
        self._is_detached = bool(self.detached) and not any(flows)
        self._dangling_node = _stand_in(freed) if freed else None
        self._has_freed = bool(freed)
        self.records = any(flows) or self._is_detached  # with the traced parameters' `requires_grad`
        self.flow = functools.cache(region.flow)
        self.feeds = functools.cache(functools.partial(fed_results, region))
        self.path = functools.cache(functools.partial(path_of, region))
        self.may_read_stale = functools.cache(functools.partial(may_read_stale, region))
        self._backwards: dict[object, tuple[autodiff.Backward, CompiledProgram]] = {}
        self._tangents: dict[tuple[bool, ...], tuple[CompiledProgram, list[bool]]] = {}

    @cached_property
    def native(self) -> Native:
        """Arrays to arrays. Unless the program `records`, this and `mark_dangling` are a whole call."""
        return _compile(self.region, self._donate)

    @cached_property
    def loops(self) -> bool:
        return any(isinstance(node.op, Loop) for node in self.region.walk())

    @cached_property
    def interprets_backward(self) -> bool:
        return runs_user_code(self.region)

    @cached_property
    def unfolds_to_leaves(self) -> bool:
        return not self._has_freed and bool(made_leaves(self.region))  # unfolded, it would forget what it has freed

    @cached_property
    def effects(self) -> list[Value]:
        """The results of the ops that never run twice. A recorded call keeps them, first among its residuals."""
        return autodiff.effects(self.region)

    @cached_property
    @nan_check.suspended()
    def _cheapest(self) -> Region:
        """The same function, perhaps by other sweeps. Only `region` says which results are computed from others."""
        return (
            self.region if self.effects or self._has_freed or self.interprets_backward else choose_sweeps(self.region)
        )

    @cached_property
    def _residuals(self) -> list[Value]:
        return self.effects if self.interprets_backward or self._is_detached else autodiff.residuals(self._cheapest)

    @cached_property
    def _native_with_residuals(self) -> Native:
        region = self._cheapest
        if not self._residuals and not self._donate:
            return self.native
        return _compile(Region(region.params, region.nodes, [*region.results, *self._residuals]))

    def mark_dangling(self, value: Value) -> None:
        value.requires_grad, value.node = True, self._dangling_node

    def _record_detached(self, call: RecordedCall, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        # If no gradient reaches the inputs, the node must not keep their graphs alive.
        node = Node(call, [Value(x.array) for x in inputs] if self._is_detached else inputs)
        for index, flows in enumerate(self.flow(tuple([x.requires_grad for x in inputs]))):
            if flows or index in self.detached:
                outputs[index].node, outputs[index].index, outputs[index].requires_grad = node, index, True

    def __call__(self, inputs: Sequence[Value]) -> Sequence[Value]:
        if context.builder is not None:
            return replay(self.region, inputs)
        arrays, count = [value.data for value in inputs], len(self.region.results)
        if context.grad_enabled and (self.detached or any(self.flow(tuple([x.requires_grad for x in inputs])))):
            results = [Value(array) for array in self._native_with_residuals(*arrays)]
            outputs = results[:count]
            call = RecordedCall(self, outputs, results[count:])
            if self.detached:
                self._record_detached(call, inputs, outputs)
            else:
                call.record(inputs, outputs)
            call.keep_unlinked(outputs)
        else:
            outputs = [Value(array) for array in self.native(*arrays)]
        for index in self.dangling:
            if not outputs[index].requires_grad:
                self.mark_dangling(outputs[index])
        return outputs

    def backward(
        self, request: VjpRequest, residuals: Sequence[Value], listed: Mapping[int, Value], hooks: Hooks
    ) -> Sequence[Grad]:
        """`listed` has, for results that hold a list, which of its items have a gradient."""
        inputs = request.node.inputs
        needs = tuple(need or bool(request.taps and value.requires_grad) for value, need in zip(inputs, request.needs))
        if self.interprets_backward:
            return user_backward(self.region, dict(zip(self.effects, residuals)), hooks, request, needs)
        # To a higher derivative most residuals would be constants, so there the inputs and effects must serve.
        again = context.grad_enabled
        region = self.region if request.taps else self._cheapest
        stored = self.effects if again or region is not self._cheapest else self._residuals
        seeded = sorted(request.grads)
        key = needs, tuple(seeded), tuple(request.taps), again, tuple(listed), nan_check.is_on
        if key not in self._backwards:
            try:
                built = autodiff.backward(region, needs, seeded, request.taps, stored, list(listed))
            except ValueError:  # an op has no derivative, which matters only if the path taken has it
                return user_backward(self.region, dict(zip(self.effects, residuals)), hooks, request, needs)
            self._backwards[key] = built, CompiledProgram(_unmarked(cse(built.program) if again else built.program))
        built, program = self._backwards[key]
        grads = [dense(request.grads[index]) for index in seeded]
        return built.gradients(program([*inputs, *residuals[: len(stored)], *grads, *listed.values()]))

    @nan_check.suspended()
    def push(self, inputs: Sequence[Value], residuals: Sequence[Value], tangents: Tangents) -> Tangents:
        if (moving := tuple(tangent is not None for tangent in tangents)) not in self._tangents:
            region, flags = autodiff.tangent(self._cheapest, moving)
            self._tangents[moving] = CompiledProgram(_unmarked(region)), flags
        program, flags = self._tangents[moving]
        results = iter(program([*inputs, *residuals[: len(self.effects)], *filter(None, tangents)]))
        return [next(results) if flag else None for flag in flags]


def _unmarked(program: Region) -> Region:
    for value in program.results:
        value.requires_grad = False
    return program
