"""Whether a gradient may need a value whose tensor is changed in place after it was read.

A sweep tests that on each node that it meets. With branches and loops it depends on the path, so this follows them all.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.ops.regions import RegionOp, union


def gradient_sources(node: Node, used: Collection[Value]) -> Sequence[Value]:
    """The operands that the gradients of the `used` results of `node` may reach."""
    masks = node.op.sources([1 << place for place in range(len(node.inputs))], len(node.outputs))
    reached = union(mask for mask, output in zip(masks, node.outputs) if output in used)
    return [value for place, value in enumerate(node.inputs) if reached >> place & 1]


class Overwrites:
    """Remembers what it has found out about each op with regions."""

    def __init__(self) -> None:
        self.has_any = functools.cache(self._has_any)
        self._changed_operands = functools.cache(self._find_changed_operands)
        self._handed_on = functools.cache(self._find_handed_on)

    def _has_any(self, region: Region) -> bool:
        return any(node.overwrites or any(map(self.has_any, node.op.regions)) for node in region.nodes)

    def changed_by(self, nodes: Iterable[Node]) -> set[Value]:
        """The values, of their own region or an outer one, that `nodes` may overwrite."""
        return set(self._aliases(value for node in nodes for value in self._targets(node)))

    def stale_read(
        self, nodes: Sequence[Node], active: set[Value], roots: Iterable[Value], changed: Iterable[Value] = ()
    ) -> Node | None:
        """A node between the `active` values and `roots` whose rule may read an overwritten value.

        The values in `changed` are overwritten after the last of `nodes`.
        """
        behind, written = active.intersection(roots), set(changed)
        later = set(self._aliases(written))
        for node in reversed(nodes):
            if not behind.isdisjoint(node.outputs):
                if isinstance(node.op, RegionOp):
                    if found := self._stale_read_inside(node, active, behind, written):
                        return found
                elif later and not active.isdisjoint(node.inputs) and not isinstance(node.op, MultiOp):
                    saved = node.op.saved(node.outputs[0], node.inputs, [value in active for value in node.inputs])
                    if not later.isdisjoint(self._aliases(saved)):
                        return node
                behind |= active.intersection(gradient_sources(node, behind))
            written.update(targets := self._targets(node))
            later.update(self._aliases(targets))
        return None

    def _stale_read_inside(
        self, node: Node, active: set[Value], behind: set[Value], written: set[Value]
    ) -> Node | None:
        op = node.op
        assert isinstance(op, RegionOp)
        args, outputs = node.inputs[op.first_operand :], node.outputs[op.first_result :]
        # A write to a result reaches an operand only on the paths that hand it on, which the regions show.
        later = set(self._aliases(written, stop=node))
        changed_args, changed_outputs = (
            [place for place, value in enumerate(values) if not later.isdisjoint(self._aliases([value]))]
            for values in (args, outputs)
        )
        if not (changed_args or changed_outputs or any(map(self.has_any, op.regions))):
            return None
        # What one trip leaves, the next may overwrite, and take a gradient for.
        handed_on = {place for output in changed_outputs for place in self._handed_on(op, output)}
        carried = [place for place in handed_on | self._changed_operands(op) if place < op.carries]
        reached = set(gradient_sources(node, behind))
        seeded = [
            place
            for place, out in enumerate(outputs)
            if out in behind or (place < op.carries and args[place] in reached)
        ]
        moving = [
            place
            for place, arg in enumerate(args)
            if arg in active or (place < op.carries and outputs[place] in active)
        ]
        for region in op.regions:
            params = region.params[op.first_param :]
            inner = region.reached([params[place] for place in moving])
            changed = [params[place] for place in changed_args]
            changed += [region.results[place] for place in (*changed_outputs, *carried)]
            if found := self.stale_read(region.nodes, inner, [region.results[place] for place in seeded], changed):
                return found
        return None

    def _targets(self, node: Node) -> list[Value]:
        if isinstance(op := node.op, RegionOp):
            return [node.inputs[op.first_operand + place] for place in self._changed_operands(op)]
        return [node.overwrites] if node.overwrites else []

    def _find_changed_operands(self, op: RegionOp) -> set[int]:
        places = {place for region in op.regions for place in _places(op, region, self.changed_by(region.nodes))}
        return places.union(*(self._handed_on(op, place) for place in places if place < op.carries))

    def _find_handed_on(self, op: RegionOp, result: int) -> set[int]:
        """The operands that this result may be, unchanged."""
        found, pending = {result} if result < op.carries else set[int](), [result]
        while pending:
            place = pending.pop()
            for region in op.regions:
                new = _places(op, region, set(self._aliases([region.results[place]]))) - found
                found |= new
                pending += [carry for carry in new if carry < op.carries]
        return found

    def _aliases(self, values: Iterable[Value], stop: Node | None = None) -> Iterator[Value]:
        """`values`, and the earlier ones that they are on some path, other than by way of `stop`."""
        seen, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            yield value
            if (node := value.node) and node.is_link:
                pending += node.inputs
            elif node and node is not stop and isinstance(op := node.op, RegionOp) and value.index >= op.first_result:
                pending += [
                    node.inputs[op.first_operand + x] for x in self._handed_on(op, value.index - op.first_result)
                ]


def _places(op: RegionOp, region: Region, values: Collection[Value]) -> set[int]:
    """Of the operands whose parameters are among `values`."""
    return {place for place, param in enumerate(region.params[op.first_param :]) if param in values}
