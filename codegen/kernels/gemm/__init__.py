"""Matrix products, generated for their shapes and strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jitgraph.codegen.kernels.gemm.loops import LoopNest, result_lanes, store_result
from jitgraph.codegen.kernels.gemm.plan import Plan, Split, choose
from jitgraph.codegen.kernels.gemm.problem import Epilogue, Matrix, Problem, Product
from jitgraph.codegen.llvm.emitter import Emitter, Task
from jitgraph.codegen.llvm.registers import Index, Reg, ceil_div, guess, is_static, round_up, storage_type

__all__ = ["Matrix", "Product", "gemm"]

_TILES_PER_CHUNK = 16


def gemm(
    e: Emitter,
    dtype: np.dtype[Any],
    out: Matrix,
    rows: Index,
    columns: Index,
    products: Sequence[Product],
    *,
    batch: Sequence[Index] = (),
    extras: Sequence[Matrix] = (),
    epilogue: Epilogue | None = None,
    scratch: Callable[[Index], Reg] | None = None,
) -> None:
    """Emit `out = epilogue(e, sum of the products, *extras)` for floats or integers.

    The epilogue is elementwise, and gets vectors of any width. An extra may be `out` itself; an operand may not.
    `scratch(nbytes)`, which allows a long depth to be shared among threads, is called at most once, before any kernel.
    """
    if any(is_static(size, 0) for size in (rows, columns, *batch)):
        return
    element = storage_type(dtype)

    def sample_epilogue() -> None:
        if epilogue is not None:
            operands = [e.define(element, "operand") for _ in range(1 + len(extras))]
            e.statement("{}", epilogue(e, *operands))

    sample = e.rehearse(sample_epilogue)
    size = max(0, len(sample.lines) - 2)
    problem = Problem(element, out, rows, columns, products, batch, extras, epilogue, size).simplified()
    problem, plan = choose(problem, e.target, scratch is not None)

    partials = None
    if plan.split.depth > 1 and scratch is not None:
        stride = round_up(problem.columns, plan.lanes)
        partials = scratch(plan.split.depth * problem.rows * stride * element.itemsize)
    fields = list(problem.fields())
    key = element, plan, tuple(sample.lines), tuple(field if isinstance(field, int) else None for field in fields)
    values = [value for value in (*fields, partials, *sample.captures) if isinstance(value, Reg)]
    sizes = (*problem.batch, rows, *[term.depth for term in products[:1]], columns)
    name = "gemm_" + "x".join(str(size) if isinstance(size, int) else "n" for size in sizes)
    e.reuse(name, key, values, lambda: _launch(e, name, problem, plan, partials))


def _launch(e: Emitter, name: str, problem: Problem, plan: Plan, partials: Reg | None) -> None:
    tasks: Index = math.prod(plan.split)
    depth = sum((term.depth for term in problem.products), 0)
    cycles = math.prod(problem.batch) * depth * (problem.rows + 4) * ceil_div(problem.columns, plan.lanes) // 2
    if isinstance(cycles, Reg) and plan.split != Split():
        tasks = e.tasks_for(cycles // e.machine.cycles_per_nanosecond)
    chunks, panels = _chunks(e, problem, plan, tasks), 1
    if chunks > 1:
        plan = replace(plan, even=False)
    else:
        panels = _chunks_of_panels(e, problem, plan, tasks)
    with e.kernel(name, tasks, chunks * panels) as task:
        owner = task if panels == 1 else Task(e, task.index // panels, tasks)
        batches, rows, columns, depths = _divide(owner, plan.split)
        part = problem if partials is None else _partial_problem(problem, plan, partials, depths)
        if plan.even:
            part = _equal_part(part, rows, columns)
            rows = columns = Task(e, 0, 1)
        if panels > 1:
            columns = Task(e, task.index % panels, panels)
        row_range, column_range = rows.share(part.rows, plan.height), columns.share(part.columns, plan.width)
        with e.loop(*batches.share(math.prod(problem.batch))) as index:
            LoopNest(e, _one_of_batch(e, part, index), plan).emit(row_range, column_range)
    if partials is not None:
        _add_partials(e, problem, plan, partials, tasks)


def _chunks(e: Emitter, problem: Problem, plan: Plan, tasks: Index) -> int:
    """As many as can be had without packing or fetching anything again, and with the same share for each thread."""
    split, rows = plan.split, problem.rows
    if not isinstance(tasks, int) or tasks not in (split.batch, split.rows, split.columns):
        return 1
    if split.batch > 1:
        units: Index = math.prod(problem.batch)
    elif split.rows > 1:
        packs = plan.pack or not all(is_static(term.b.column_stride, 1) for term in problem.products)
        units = rows // (plan.row_block if packs else _TILES_PER_CHUNK * plan.height)
    else:
        is_even = isinstance(problem.columns, int) and problem.columns % (tasks * plan.width) == 0
        is_fair = is_even or not plan.even or guess(problem.columns) >= _TILES_PER_CHUNK * tasks * plan.width
        units = problem.columns // plan.column_block if guess(rows) <= plan.row_block and is_fair else 0
    return e.chunks_for(int(plan.cycles) * tasks // e.machine.cycles_per_nanosecond, units, tasks)


def _chunks_of_panels(e: Emitter, problem: Problem, plan: Plan, tasks: Index) -> int:
    """Tasks that share the rows or the depth can still hand over columns, if each panel reads all its rows anyway."""
    split = plan.split
    if not isinstance(tasks, int) or tasks not in (split.rows, split.depth):
        return 1
    if guess(problem.rows) > plan.row_block * split.rows:
        return 1
    nanoseconds = int(plan.cycles) * tasks // e.machine.cycles_per_nanosecond
    return e.chunks_for(nanoseconds, ceil_div(problem.columns, plan.column_block) * tasks, tasks)


def _divide(task: Task, split: Split) -> list[Task]:
    """This task's place along each axis."""
    if sum(parts > 1 for parts in split) == 1:  # the number of tasks may then be a run-time value
        return [task if parts > 1 else Task(task.emitter, 0, 1) for parts in split]
    places = [task.index // math.prod(split[axis + 1 :]) % parts for axis, parts in enumerate(split)]
    return [Task(task.emitter, place if parts > 1 else 0, parts) for place, parts in zip(places, split)]


def _equal_part(problem: Problem, rows: Task, columns: Task) -> Problem:
    height, width = problem.rows // rows.count, problem.columns // columns.count
    top, left, element = rows.index * height, columns.index * width, problem.element
    out, *extras = (matrix.starting_at(element, top, left) for matrix in (problem.out, *problem.extras))
    products = [
        Product(term.a.starting_at(element, top, 0), term.b.starting_at(element, 0, left), term.depth)
        for term in problem.products
    ]
    return replace(problem, out=out, extras=extras, products=products, rows=height, columns=width)


def _one_of_batch(e: Emitter, problem: Problem, index: Index) -> Problem:
    position: list[Index] = []
    for size in reversed(problem.batch[1:]):
        position.insert(0, index % size)
        index = index // size

    def select(matrix: Matrix) -> Matrix:
        offset = sum((at * stride for at, stride in zip([index, *position], matrix.batch_strides)), 0)
        return replace(matrix, data=e.offset(matrix.data, offset, problem.element))

    return problem.map_matrices(select)


def _partial_sums(problem: Problem, plan: Plan, partials: Reg, task: Index) -> Matrix:
    matrix = Matrix(partials, round_up(problem.columns, plan.lanes), 1)
    return matrix.starting_at(problem.element, task * problem.rows, 0)


def _partial_problem(problem: Problem, plan: Plan, partials: Reg, task: Task) -> Problem:
    """One task's share of the depth of every product, summed into its own part of the scratch memory."""
    shares = {}
    for term in problem.products:
        if term.depth not in shares:
            begin, end = task.share(term.depth, plan.lanes)
            shares[term.depth] = begin, end - begin
    products = []
    for term in problem.products:
        begin, depth = shares[term.depth]
        a, b = term.a.starting_at(problem.element, 0, begin), term.b.starting_at(problem.element, begin, 0)
        products.append(Product(a, b, depth))
    out = _partial_sums(problem, plan, partials, task.index)
    return replace(problem, out=out, products=products, extras=(), epilogue=None)


def _add_partials(e: Emitter, problem: Problem, plan: Plan, partials: Reg, count: Index) -> None:
    vector = problem.element.vector(result_lanes(problem, plan))
    nanoseconds = problem.rows * ceil_div(problem.columns, vector.lanes) * plan.split.depth
    with e.kernel("add_partial_products", e.tasks_for(nanoseconds)) as task, e.loop(*task.share(problem.rows)) as row:
        for column, mask in e.vectors(0, problem.columns, vector.lanes):
            total = e.variable(0, vector)
            with e.loop(0, count) as part:
                address = _partial_sums(problem, plan, partials, part).at(vector, row, column)
                total.set(total.get() + e.load(vector, address, mask=mask))
            store_result(e, problem, total.get(), row, column, mask)
