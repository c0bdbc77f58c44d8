"""Compute a large matrix of all pairs, such as attention's scores, one block at a time, so that it is never stored.

From the product that makes the matrix, its axes are followed through all the work on it, to the products and sums that
shrink it again. Those results are made by a loop over blocks. What needs the matrix much later, as a backward pass
does, gets a loop of its own, which computes each block again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import located
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import AxisGroup, MultiOp, Op
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.products import is_pairwise
from jitgraph.passes.machine import Machine
from jitgraph.passes.simplify import Simplify

_FEWEST_ROWS = 128  # of a block, for each thread; fewer would not repay reading the other operand of its products
_FEWEST_BLOCKS = 4
_CACHE_SHARE = 4  # so many blocks fit in L2

Labels = dict[int, int]  # for each axis of the first product, the axis of a value that runs with it


def _axes_in(group: AxisGroup, node: Node) -> dict[Value, int]:
    pairs = zip((*node.outputs, *node.inputs), (group.result, *group.operands))
    return {value: axis for value, axis in pairs if axis is not None and value.shape[axis] != 1}


class _Pairs:
    """The work on one matrix of pairs, and on the rows of statistics that it yields."""

    def __init__(self, seed: Value, nodes: Sequence[Node], sizes: dict[int, Dim]) -> None:
        self.shape, self.sizes = seed.shape, sizes  # of a block, for the axes that are cut
        self.row, self.column = seed.rank - 2, seed.rank - 1
        self.labels: dict[Value, Labels] = {seed: {axis: axis for axis in (*sizes, self.column)}}
        self.groups: dict[Node, dict[int, AxisGroup]] = {}  # of the nodes that work on blocks
        self.makers = {out: node for node in nodes for out in node.outputs}
        self.users = Region([], list(nodes), []).users()
        pending = [seed]
        while pending:
            value = pending.pop()
            neighbours = self.users.get(value, [])
            if self.is_pairwise(value):
                # A mask that lacks the batch may be shared with other layers.
                neighbours = neighbours if self.labels[value].keys() >= sizes.keys() else []
                neighbours = [self.makers[value], *neighbours] if value in self.makers else neighbours
            else:
                neighbours = [node for node in neighbours if node.op.is_elementwise or _is_of_rows(node, value)]
            for node in neighbours:
                if node not in self.groups and self._join(node, value):
                    pending += filter(self.is_pairwise, node.inputs)
                    pending += [x for x in node.outputs if self.is_pairwise(x) or self._is_statistic(node)]
        # The nodes that follow from a product. The others, such as a mask's, are copied into the loops and also stay.
        self.members: set[Node] = set()
        for node in filter(self.groups.__contains__, nodes):
            if node.op.is_expensive or any(self.makers.get(x) in self.members for x in node.inputs):
                self.members.add(node)

    def is_pairwise(self, value: Value) -> bool:
        return {self.row, self.column} <= self.labels.get(value, {}).keys()

    def _is_statistic(self, node: Node) -> bool:
        return not node.op.is_expensive and not self.summed(node)

    def summed(self, node: Node) -> list[int]:
        return [label for label, group in self.groups[node].items() if group.result is None]

    def _join(self, node: Node, known: Value) -> bool:
        op = node.op
        if len(node.outputs) != 1 or op.regions or op.has_effect or op.is_host:
            return False
        values = (*node.outputs, *node.inputs)
        groups: dict[int, AxisGroup] = {}
        candidates = op.axis_groups(*[x.type for x in node.inputs])
        for value in [known, *filter(self.is_pairwise, values)]:
            for label, axis in self.labels[value].items():
                for group in candidates:
                    if _axes_in(group, node).get(value) == axis:
                        groups.setdefault(label, group)
        found = {label: _axes_in(group, node) for label, group in groups.items()}
        labels = {x: {label: axes[x] for label, axes in found.items() if x in axes} for x in values}
        # The operands of a product may have other labels elsewhere: the keys of attention can be its queries.
        for value in (x for x in values if x is known or self.is_pairwise(x)):
            if any(labels[value].get(label) != self.labels[value].get(label) for label in self.sizes):
                return False
        self.groups[node] = {label: group for label, group in groups.items() if label in self.sizes}
        for value, own in labels.items():
            if value in node.outputs or {self.row, self.column} <= own.keys():
                self.labels.setdefault(value, own)
        return True

    def cuts(self, node: Node) -> list[Labels]:
        """For the result and each operand, the axes along which the node takes a block of it."""
        columns = [(group.result, *group.operands) for group in self.groups[node].values()]
        return [
            {
                k: axis
                for k, axes in zip(self.groups[node], columns)
                if (axis := axes[i]) is not None and x.shape[axis] != 1
            }
            for i, x in enumerate((*node.outputs, *node.inputs))
        ]

    def flows(self, node: Node, operand: int) -> bool:
        """Whether the operand's block is just what the node that makes it gives."""
        maker = self.makers.get(node.inputs[operand])
        if maker is None or maker not in self.groups or self.summed(maker):
            return False
        return self.cuts(maker)[0] == self.cuts(node)[1 + operand]


def _is_of_rows(node: Node, value: Value) -> bool:
    return isinstance(node.op, ops.Reshape | ops.Broadcast) and node.inputs[0] is value


@dataclass(frozen=True, eq=False)
class _Blocks(MultiOp):
    """Stands for a loop over blocks until the program is built again."""

    pairs: _Pairs
    nodes: Sequence[Node]

    def symbols(self) -> set[dims.Symbol]:
        return dims.symbols(self.pairs.shape)


def _block_sizes(seed: Value, machine: Machine) -> dict[int, Dim]:
    """Outer axes are cut first, so that a block has whole matrices if it can."""
    room = machine.l2_bytes // _CACHE_SHARE * machine.threads // seed.dtype.itemsize
    sizes: dict[int, Dim] = {}
    for axis, size in enumerate(seed.shape[:-1]):
        inner = dims.product(seed.shape[axis + 1 :])
        least = _FEWEST_ROWS * machine.threads if axis == seed.rank - 2 else 1
        fitting = dims.maximum(dims.floordiv(room, dims.maximum(inner, 1)), least)
        if isinstance(size, int) and isinstance(fitting, int):
            even = [n for n in range(fitting, fitting // 2, -1) if size % n == 0]
            fitting = min(size, even[0] if even else fitting)
        if size != 1:
            sizes[axis] = fitting
    return sizes


def _in_stages(nodes: list[Node], results: Sequence[Value], pairs: _Pairs) -> list[Node] | None:
    """The nodes, with a `_Blocks` for each set of results that can be made together. None if that saves nothing."""
    members = pairs.members
    stage: dict[Node, int] = {}
    exported = dict.fromkeys(x for x in results if pairs.makers.get(x) in members)
    ordered = 0
    for node in nodes:
        level = 0
        for index, value in enumerate(node.inputs):
            if (maker := pairs.makers.get(value)) is not None:
                leaves = maker in members and not (node in members and pairs.flows(node, index))
                exported.update(dict.fromkeys([value] * leaves))
                level = max(level, stage[maker] + leaves)
        # Effects keep their order, and what has a run-time size stays behind the checks that vouch for it.
        if node.op.has_effect or node.op.is_host or node.op.regions or isinstance(node.op, ops.BindDim):
            level = ordered = max(level, ordered)
        elif node not in members and (node.op.symbols() or not all(x.type.is_static for x in node.outputs)):
            level = max(level, ordered)
        stage[node] = level
    # An earlier loop hands over the sums and maxima of its rows, which would take a pass each to find again.
    last = max(stage[node] for node in members)
    for node in nodes:
        if node in members and stage[node] < last and isinstance(node.op, ops.Reduce):
            exported.update(dict.fromkeys(x for x in node.outputs if not pairs.is_pairwise(x)))
    for value in exported:
        maker = pairs.makers[value]
        is_counted_twice = pairs.summed(maker) and pairs.groups[maker].keys() != pairs.sizes.keys()
        if pairs.is_pairwise(value) or is_counted_twice:
            return None

    placed = [(stage[node], 0, node) for node in nodes if node not in members]
    for level in sorted({stage[pairs.makers[x]] for x in exported}, reverse=True):
        wanted = [x for x in exported if stage[pairs.makers[x]] == level]
        cone, pending = set[Node](), [pairs.makers[x] for x in wanted]
        inputs: dict[Value, None] = {}
        while pending:
            if (node := pending.pop()) not in cone:
                cone.add(node)
                for index, value in enumerate(node.inputs):
                    maker = pairs.makers.get(value)
                    if (
                        maker is not None
                        and pairs.flows(node, index)
                        and not (stage[maker] < level and value in exported)
                    ):
                        pending.append(maker)
                    else:
                        inputs[value] = None
        blocks = Node(_Blocks(pairs, [node for node in nodes if node in cone]), list(inputs))
        blocks.outputs, blocks.location = tuple(wanted), pairs.makers[wanted[0]].location
        placed.append((level, 1, blocks))
    return [node for *_, node in sorted(placed, key=lambda entry: entry[:2])]


class _Expand(Simplify):
    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(node.op, _Blocks):
            return super().visit(node, inputs)
        pairs, nodes, outside = node.op.pairs, node.op.nodes, dict(zip(node.inputs, inputs))
        spans = {label: (self.size(pairs.shape[label]), self.size(size)) for label, size in pairs.sizes.items()}
        counts = {label: dims.floordiv(whole + size - 1, size) for label, (whole, size) in spans.items()}

        def body(index: Value, totals: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
            rest, windows = ops.as_dim(index), {}
            for label, (whole, size) in reversed(spans.items()):
                outer = dims.floordiv(rest, counts[label])
                start, rest = (rest - outer * counts[label]) * size, outer
                is_even = isinstance(whole, int) and isinstance(size, int) and whole % size == 0
                windows[label] = start, size if is_even else dims.maximum(dims.minimum(size, whole - start), 0)
            blocks = self._run(pairs, nodes, outside, windows)
            updated = []
            for out, total in zip(node.outputs, totals):
                maker = pairs.makers[out]
                window = _window(total, pairs.cuts(maker)[0], windows)
                block = window(total) + blocks[out] if pairs.summed(maker) else blocks[out]
                updated.append(ops.Update(window.starts, window.sizes, window.steps)(total, block))
            return updated

        zeros = [ops.full(map(self.size, out.shape), 0, out.dtype) for out in node.outputs]
        return loop(body, zeros, length=dims.product(counts.values()))[1:]

    def _run(
        self, pairs: _Pairs, nodes: Sequence[Node], outside: dict[Value, Value], windows: dict[int, tuple[Dim, Dim]]
    ) -> dict[Value, Value]:
        blocks: dict[Value, Value] = {}
        for node in nodes:
            op: Op = node.op.sized(self)
            for label, group in pairs.groups[node].items():
                op = op.resized(group, windows[label][1])
            with located(node.location):
                operands = [
                    blocks[x] if x in blocks and pairs.flows(node, i) else _window(outside[x], cut, windows)(outside[x])
                    for i, (x, cut) in enumerate(zip(node.inputs, pairs.cuts(node)[1:]))
                ]
                blocks[node.outputs[0]] = op(*operands)
        return blocks


def _window(x: Value, cut: Labels, windows: dict[int, tuple[Dim, Dim]]) -> ops.Slice:
    spans: list[tuple[Dim, Dim]] = [(0, size) for size in x.shape]
    for label, axis in cut.items():
        spans[axis] = windows[label]
    return ops.Slice(tuple(at for at, _ in spans), tuple(size for _, size in spans), (1,) * x.rank)


def block_pairs(program: Region, machine: Machine) -> Region:
    nodes, seen = program.nodes, set[Node]()
    for node in program.nodes:
        if node in seen or not is_pairwise(node):
            continue
        (seed,) = node.outputs
        sizes = _block_sizes(seed, machine)
        block = dims.product([*sizes.values(), seed.shape[-1]])
        if seed.type.is_static and dims.at_most(seed.type.size + 1, _FEWEST_BLOCKS * block):
            continue
        pairs = _Pairs(seed, nodes, sizes)
        seen.update(pairs.members)
        nodes = (node in pairs.members and _in_stages(nodes, program.results, pairs)) or nodes
    return program if nodes is program.nodes else _Expand().simplified(Region(program.params, nodes, program.results))
