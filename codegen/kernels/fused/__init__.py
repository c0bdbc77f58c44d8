"""Fused kernels: vectorised loop nests for groups of elementwise ops, gathers and reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

from jitgraph.codegen.kernels.fused.body import Body
from jitgraph.codegen.kernels.fused.loops import Loops
from jitgraph.codegen.kernels.fused.nest import plan_nest
from jitgraph.codegen.kernels.fused.reductions import Reduction
from jitgraph.codegen.kernels.fused.unrolling import share_loads, unroll_short_loop
from jitgraph.codegen.kernels.fused.walk import Walk
from jitgraph.codegen.llvm.emitter import Emitter, Task
from jitgraph.codegen.llvm.registers import Index, Reg, is_static, storage_type
from jitgraph.codegen.llvm.sizes import Sizes
from jitgraph.codegen.schedule.expr import Apply, Gather, Position, Reduce, Within
from jitgraph.ir import dims
from jitgraph.ir.caching import cached_property
from jitgraph.ir.dims import estimate

_WORK_PER_PARTIAL_SUM = 256  # elements


class FusedKernel:
    """The code for one body, which any number of steps may launch on their own pointers."""

    def __init__(self, e: Emitter, body: Body) -> None:
        self.e = e
        plan = partial(plan_nest, target=e.target, is_worth_threads=lambda work: not is_static(e.tasks_for(work), 1))
        nest = plan(body)
        body, self._moved_pointers = unroll_short_loop(body, e.machine) or share_loads(nest) or (body, [])
        self.nest = nest = plan(body) if self._moved_pointers else nest
        self.threads = 1 if nest.split is None else e.target.threads
        self.nanoseconds = int(nest.nanoseconds * estimate(dims.product(body.sizes)))
        terms = enumerate(nest.body.terms)
        self.reductions = {i: Reduction(term, nest, e.machine) for i, term in terms if isinstance(term, Reduce)}
        self.chunks = self._choose_chunks()

    def _choose_chunks(self) -> int:
        """Each chunk has partial sums of its own, which must be few beside its work."""
        nest, e = self.nest, self.e
        if nest.split is None or not isinstance(count := dims.product(nest.body.sizes), int):
            return 1
        units = estimate(nest.body.sizes[nest.split]) // (nest.lanes if nest.split == nest.vector else nest.block)
        if sums := sum(estimate(r.partial_size) for r in self.reductions.values() if not r.is_direct):
            units = min(units, count // (_WORK_PER_PARTIAL_SUM * sums))
        return e.chunks_for(self.nanoseconds, units, e.tasks_for(self.nanoseconds))

    @cached_property
    def name(self) -> str:
        terms = self.nest.body.terms
        ops = [term.op.name for term in terms if isinstance(term, Apply)] + [r.kind for r in self.reductions.values()]
        return "_".join(list(dict.fromkeys(ops))[:8]) or "copy"

    @cached_property
    def _symbols(self) -> list[dims.Symbol]:
        used = list(self.nest.body.sizes)
        for term in self.nest.body.terms:
            used += term.strides
            used += [term.start] if isinstance(term, Position | Within) else []
            used += [term.size, term.stride] if isinstance(term, Gather) else []
        used += [offset for _, offset in self._moved_pointers]
        return dims.in_order(dims.symbols(used))

    def launch(self, pointers: Sequence[Reg], sizes: Sizes, scratch: Callable[[Index], Reg]) -> None:
        indirect = {index: reduction for index, reduction in self.reductions.items() if not reduction.is_direct}
        partials = {
            index: scratch(r.partial_bytes(sizes) * self.threads * self.chunks) for index, r in indirect.items()
        }
        known = [sizes.symbols[symbol] for symbol in self._symbols]
        values = [*pointers, *partials.values(), *(size for size in known if isinstance(size, Reg))]
        key = self, *(size if isinstance(size, int) else None for size in known)
        self.e.reuse(self.name, key, values, lambda: self._emit(pointers, partials, sizes))

    def _emit(self, pointers: Sequence[Reg], partials: dict[int, Reg], sizes: Sizes) -> None:
        e, nest = self.e, self.nest
        walk = Walk(e, nest, sizes)
        if self._moved_pointers:
            types = {term.pointer: storage_type(term.dtype) for term in nest.body.terms}
            moved = enumerate(self._moved_pointers)
            pointers = [e.offset(pointers[old], sizes[offset], types[new]) for new, (old, offset) in moved]
        tasks: Index = 1
        if nest.split is not None:
            count = sizes[dims.product(nest.body.sizes)]
            work = self.nanoseconds if isinstance(count, int) else count * round(1 + 256 * nest.nanoseconds) // 256
            tasks = e.minimum(e.tasks_for(work), e.maximum(1, sizes[nest.body.sizes[nest.split]]))
        with nullcontext(Task(e, 0, 1)) if is_static(tasks, 1) else e.kernel(self.name, tasks, self.chunks) as task:
            own = {i: e.offset(p, task.index * self.reductions[i].partial_bytes(sizes)) for i, p in partials.items()}
            Loops(walk, task, pointers, self.reductions, own).emit()
        for index, pointer in partials.items():
            reduction = self.reductions[index]
            if reduction.term.pointer is not None:
                reduction.finish(walk, pointer, tasks * self.chunks, pointers[reduction.term.pointer])
