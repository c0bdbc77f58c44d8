"""A trace takes different objects to be different. That needs a guard once it writes, differentiates or looks up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from jitgraph._core.gradients import GradSlot
from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor
from jitgraph.jit._dispatch.replay import are_distinct, are_not_gradients, base_of, share_no_memory
from jitgraph.jit._errors import Line, Refusal
from jitgraph.jit._trace.guards import NoGradient, Truth
from jitgraph.jit._trace.sources import as_tuple, computed
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.state import Trace


def guard_aliases(trace: Trace, written: Iterable[object], line: Line) -> None:
    changed = {id(value): value for value in written}
    holders = (holder for holder, _ in trace.tensors.inputs.values() if isinstance(holder, Tensor))
    tensors = {id(tensor): tensor for tensor in holders if id(tensor) not in trace.tensors.followed}
    targets = [tensor for key, tensor in tensors.items() if key in changed]
    others = [tensor for key, tensor in tensors.items() if key not in changed]
    if targets and len(tensors) > 1:
        if not share_no_memory(targets, others):
            if trace.speculation.assume(Guess.UNSHARED):
                trace.speculation.fail(Guess.UNSHARED)
            raise Refusal("tensors that share memory are changed in place", line=line)
        _require(trace, share_no_memory, targets, others, "sharing no memory with other tensors")
    if blanks := [slot for slot in changed.values() if isinstance(slot, GradSlot) and id(slot) in trace.tensors.blank]:
        # The trace has its own tensors for these gradients, so it would not see them filled through an input.
        if not are_not_gradients([*targets, *others], blanks):
            trace.speculation.fail(Guess.UNHELD)
        for tensor in (x for x in tensors.values() if not (isinstance(x, Parameter) or x._value.requires_grad)):
            if base_of(tensor)._is_gradient:
                _require(trace, are_not_gradients, [tensor], blanks, "not a gradient that the call fills")
            else:
                trace.guards.require(NoGradient(trace.tensors.source(tensor), "not a gradient"))
    groups: list[Sequence[object]] = [[trace.outside.known[key].example for key in trace.outside.compared]]
    if trace.sweeps.has_run:
        promoted = trace.tensors.promoted
        groups.append([x for x in others if x._value.requires_grad or trace.outside.source(x) in promoted])
    for group in groups:
        _require(trace, are_distinct, group, (), "not the same object as any other input")
    for kind in {type(value) for value in changed.values()}:
        if not issubclass(kind, Tensor | GradSlot | type):
            alike = [value for value, _ in trace.outside.known.values() if type(value) is kind]
            mutated, rest = ([x for x in alike if (id(x) in changed) is side] for side in (True, False))
            _require(trace, are_distinct, mutated, rest, "not the same object as any other input")


def _require(
    trace: Trace, test: Callable[..., bool], first: Sequence[object], rest: Sequence[object], was: str
) -> None:
    if len(first) + len(rest) > 1:
        groups = [computed(as_tuple, *map(trace.tensors.source, group), label="...") for group in (first, rest)]
        trace.guards.require(Truth(computed(test, *groups, label=trace.tensors.source(first[0]).label), was))
