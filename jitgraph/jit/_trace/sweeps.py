"""Gradients taken inside a trace see only what was traced. This refuses those that eager code would take further."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.autodiff.overwrites import Overwrites
from jitgraph.ir.autodiff.tape import TapeOp, intact
from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.ops.cond import Cond
from jitgraph.ir.ops.loop import Loop
from jitgraph.jit._errors import Line, Refusal, refuse, user_line
from jitgraph.jit._trace.aliases import Aliases, Write
from jitgraph.jit._trace.guards import Guards, Truth
from jitgraph.jit._trace.sources import Source, as_tuple, computed, fixed
from jitgraph.jit._trace.tensors import Tensors


@dataclass(frozen=True)
class InnerSweep:
    """A call of `grad`, or of `backward` if there are no `targets`, inside the body that `loop` records."""

    loop: Builder
    roots: Sequence[Value]
    targets: Sequence[Value] | None
    line: Line


def is_live(value: Value) -> bool:
    """Whether a gradient can still be taken from `value`."""
    return value.requires_grad and not (value.node and value.node.released)


def upstream(roots: Iterable[Value], stop: Container[Value] = ()) -> set[Value]:
    """The values that a gradient of `roots` flows into, those included, without passing one in `stop`."""
    seen = {root for root in roots if root.requires_grad}
    pending = list(seen)
    while pending:
        value = pending.pop()
        node = None if value.is_leaf or value in stop else value.node
        if node is not None and not node.frozen and node.op.differentiable:
            sources = [source for source in node.inputs if source.requires_grad and source not in seen]
            seen.update(sources)
            pending += sources
    return seen


class Sweeps:
    def __init__(self, guards: Guards, tensors: Tensors, aliases: Aliases) -> None:
        self._guards, self._tensors, self._aliases = guards, tensors, aliases
        self.has_run = False
        self.overwrites = Overwrites()
        self.loops: list[Builder] = []  # the bodies that are open
        self.merged: dict[Value, Tensor] = {}  # the tensors that came out of regions
        self.copies: set[Value] = set()  # the items that were read from a list that a loop filled
        self.stale_reads: dict[Value, Write] = {}  # what was read from stale tensors
        self.false_leaves: dict[Value, Write] = {}  # behind those, where the real leaves may be in use
        self._inner: list[InnerSweep] = []
        self._swept: dict[Value, Builder | None] = {}  # of the `merged`, with where `backward` last passed them

    def check(self, roots: Sequence[Value], targets: Sequence[Value] | None) -> list[Node]:
        """Gives the nodes outside the open region that this sweep will free."""
        self.has_run, lifted, reached = True, self._tensors.lifted, upstream(roots)
        for value in reached & self.false_leaves.keys():
            self.false_leaves[value].refuse()
        for value in reached & self.merged.keys():
            is_kept = value.owner is not None if targets is None else value in targets
            if is_kept and not value.is_leaf and value.node and _has_hooked_result(value.node):
                refuse("a gradient is taken for a tensor that may have got a hook in a branch or loop", "Hook it later")
        entered = {value: known.source for value, known in lifted.items() if value in reached and not value.is_leaf}
        self._inner += [InnerSweep(loop, roots, targets, user_line()) for loop in self.loops]
        self._check_overwrites(context.builder, roots, targets)
        if targets is not None:
            self._check_targets(roots, targets)
            self._guard_independence(entered, [x for x in targets if x in lifted], any(x.is_leaf for x in targets))
            return []
        for holder, source in self._tensors.inputs.values():
            if self._tensors.is_switched(holder) and self._tensors.field(holder, "_value").peek() in reached:
                refuse(f"`backward` reaches `{source.label}`, whose `stop_gradient` a tensor condition has set")
        for source in entered.values():
            refuse(
                f"`backward` reaches `{source.label}`, which was computed outside this function with a gradient",
                "Detach it, or call `backward` outside",
            )
        assert context.builder
        outer = (value.node for value in reached if value.depth < context.builder.depth and not value.is_leaf)
        return [node for node in outer if node and not node.released]

    def _check_overwrites(
        self,
        builder: Builder | None,
        roots: Sequence[Value],
        targets: Sequence[Value] | None,
        changed: Collection[Value] = (),
        line: Line | None = None,
    ) -> None:
        """Without branches and loops, the sweep itself raises what eager code does."""
        nodes, is_nested = list[Node](), builder is not None and builder.parent is not None
        while builder is not None:
            nodes, builder = builder.nodes + nodes, builder.parent
        regions = [region for node in nodes for region in node.op.regions]
        if not (changed or any(node.overwrites for node in nodes) or any(map(self.overwrites.has_any, regions))):
            return
        if regions or is_nested or changed:
            active = upstream(roots) if targets is None else Region([], nodes, []).reached(targets)
            if reader := self.overwrites.stale_read(nodes, active, roots, changed):
                problem = f"the gradient of `{reader.op.name}` needs a tensor that may have been changed in place"
                raise Refusal(f"{problem}\nit was read at {reader.location}", "Change a copy", line)

    def frees_on_every_trip(self, loop: Builder, freed: Sequence[Node]) -> bool:
        """Whether each run of that body sweeps one of the outer nodes that it has `freed`, whatever the path."""
        if not (sure := {node for node in freed if not node.freed_note and node.op is not ops.identity}):
            return False
        roots = [root for sweep in self._inner if sweep.loop is loop and sweep.targets is None for root in sweep.roots]
        chosen = {x for x in upstream(roots) if x in self.merged or x in self.copies or (x.node and x.node.op.regions)}
        return any(value.node in sure for value in upstream(roots, chosen) - chosen)

    def freed_inside(self, roots: Sequence[Value]) -> Iterator[Value]:
        """For each tensor from a region that `backward` passes once more: whether what made it in there is freed."""
        for value in upstream(roots, self.merged):
            if value in self.merged and value.node and not value.is_leaf:
                was_swept, self._swept[value] = self._swept.get(value) is context.builder, context.builder
                if not (was_swept and value.node.released):
                    continue
                if isinstance(op := value.node.op, Cond):
                    sides = zip(op.regions, (value.node.inputs[0], ~value.node.inputs[0]))
                    yield from (is_taken for side, is_taken in sides if self._computes(side, value.index))
                elif isinstance(op, Loop) and self._computes(op.body, value.index - op.first_result):
                    yield ops.dim_value(value.node.outputs[0].shape[0]) > 0

    def _computes(self, region: Region, result: int) -> bool:
        """Whether that result surely has a graph of its own in `region`, and is not only handed on."""
        value = region.results[result]
        if value.node is None or value.is_leaf or not value.requires_grad or value in self.copies:
            return False
        return not value.node.op.regions and value.node.op is not ops.identity

    def bypassed_marks(self, roots: Sequence[Value]) -> Iterator[tuple[Tensor, set[Value]]]:
        """Each tensor from a region that is hooked or retains its gradient, and what a sweep reaches around it."""
        for value, tensor in self.merged.items():
            if not value.is_leaf and (value.hooks or value.owner is not None) and value.node:
                if not value.node.released and value in (others := upstream(roots, [value])):
                    yield tensor, others

    def _check_targets(self, roots: Sequence[Value], targets: Sequence[Value]) -> None:
        if not self.copies.isdisjoint(targets):
            refuse("a gradient is taken for an item of a list that a loop on tensors filled")
        for target in targets:
            if target in self.stale_reads:
                self.stale_reads[target].refuse()
            origins = self._aliases.origins_of(self.merged.get(target))
            values = [self._tensors.peek(origin) for origin in origins if isinstance(origin, Tensor)]
            if values and not upstream(roots, [target]).isdisjoint(values):
                refuse("a gradient is taken for a tensor that a condition or loop chose among others that are used")

    def _guard_independence(self, entered: dict[Value, Source], targets: Sequence[Value], by_leaf: bool) -> None:
        """No input that the gradient reaches may be computed, outside, from an input that it is taken for."""
        if not (entered and (targets or by_leaf)):
            return
        groups = [[self._tensors.lifted[value] for value in group] for group in (entered, targets)]
        holds = independent(by_leaf, *([known.example for known in group] for group in groups))
        tuples = (computed(as_tuple, *(known.source for known in group)) for group in groups)
        label = next(iter(entered.values())).label
        test = computed(independent, fixed(by_leaf), *tuples, label=label)
        self._guards.require(Truth(test, "related to the other inputs in another way", holds))
        if not holds:
            refuse(
                f"this gradient must flow through `{label}` into what was computed before the call",
                "Compute it inside the function",
            )

    def check_loop(
        self, builder: Builder, params: Sequence[Value], initial: Sequence[Value], results: Sequence[Value]
    ) -> None:
        sweeps = [sweep for sweep in self._inner if sweep.loop is builder]
        written = self.overwrites.changed_by(builder.nodes) if sweeps else set()
        for sweep in sweeps:
            if changed := [start for start, param in zip(initial, params) if param in written]:  # by an earlier trip
                outer = [value for value in upstream(sweep.roots) if value.depth < builder.depth]
                self._check_overwrites(builder.parent, outer, sweep.targets, changed, sweep.line)
            if _crosses_trips(sweep, builder, params, initial, results):
                raise Refusal(
                    "this gradient is taken inside a loop on tensors, and would have to flow through its earlier trips",
                    "Detach what the loop carries",
                    sweep.line,
                )


def _has_hooked_result(node: Node) -> bool:
    results = (value for region in node.op.regions for value in region.results)
    return any(value.hooks or (value.node and _has_hooked_result(value.node)) for value in results)


def _may_be_freed(value: Value) -> bool:
    node = value.node
    return bool(node and (node.released or (isinstance(node.op, TapeOp) and node.op.may_be_freed(node, value.index))))


def independent(by_leaf: bool, results: Sequence[Value], targets: Sequence[Value]) -> bool:
    if any(target.hooks for target in targets):
        return False
    if by_leaf:  # eager code looks for a leaf in the whole graph, and raises where that is freed
        if any(map(_may_be_freed, upstream(results, intact))):
            return False
        intact.update(results)  # or each step of a rollout would go through all the earlier ones
    if not targets:
        return True
    behind = upstream(source for value in results if value.node for source in value.node.inputs)
    owners = {value.owner for value in behind if value.is_leaf}
    # Results of one compiled call may be computed from each other.
    siblings = {value.node: value for value in results if value.node}
    return not any(
        target.owner in owners
        if target.is_leaf
        else target in behind or siblings.get(target.node, target) is not target  # type: ignore[arg-type]
        for target in targets
    )


def _crosses_trips(
    sweep: InnerSweep, builder: Builder, params: Sequence[Value], initial: Sequence[Value], results: Sequence[Value]
) -> bool:
    reached = upstream(sweep.roots)
    entered = {index for index, param in enumerate(params) if param in reached and not param.is_leaf}
    if sweep.targets is None:
        return bool(entered)
    for target in sweep.targets:
        if target in params and not target.is_leaf:
            # On each trip the target is a value from the trip before, which other carries may be computed from.
            own = params.index(target)
            before = upstream(value for index in entered - {own} for value in (initial[index], results[index]))
            if initial[own] in before | reached or results[own] in before | (
                reached if results[own].depth < builder.depth else set()
            ):
                return True
        elif target.depth < builder.depth or target.is_leaf:
            seen: set[int] = set()
            while pending := entered - seen:
                seen |= pending
                before = upstream(value for index in pending for value in (initial[index], results[index]))
                if target in before or (target.is_leaf and any(value.owner is target.owner for value in before)):
                    return True
                entered = entered | {
                    index for index, param in enumerate(params) if param in before and not param.is_leaf
                }
    return False
