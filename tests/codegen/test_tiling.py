"""Running a program on one tile of its batch at a time."""

import numpy as np
import pytest
from native import assert_same, check_program, sample, traced

import jitgraph as jg
from jitgraph.codegen import profile
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import pullback
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.text.printer import to_text
from jitgraph.ir.types import INT64
from jitgraph.ir.verifier import verify
from jitgraph.passes.machine import Machine
from jitgraph.passes.pipeline import optimize
from jitgraph.passes.tile import Tiled, tile
from jitgraph.static import InputSpec

MACHINE = Machine(threads=2)


def training_step(between):
    def step(x, *weights):
        def loss(weights):
            h = x
            for w, b in zip(weights[::2], weights[1::2]):
                h = between(ops.tanh(ops.matmul(h, w) + b))
            outputs.extend([ops.reduce_mean(h * h), ops.reduce_sum(h, 1), ops.reduce_max(h)])
            return outputs[:1]

        outputs = []
        grads = pullback(loss, weights, [True] * len(weights), lambda results: [ops.like(x, 1)])
        return [*outputs, *(w - grad for w, grad in zip(weights, grads))]

    return step


def network(batch, width=20):
    return [sample((batch, width)), *(sample(shape, seed=k) / 4 for k in range(3) for shape in ((width, width), width))]


def tiles_of(program):
    verify(tiled := tile(program, MACHINE))
    assert ("tiled(" in to_text(tiled)) == (tiled is not program)
    return [node.op for node in tiled.nodes if isinstance(node.op, Tiled)]


@pytest.mark.parametrize(("batch", "threads", "guard"), [(2560, 2, 0), (2543, 2, 1), (3001, 3, 0), (9001, 1, 0)])
def test_a_training_step_runs_in_tiles(batch, threads, guard, monkeypatch):
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", str(threads))
    monkeypatch.setenv("JITGRAPH_GUARD", str(guard))
    program = optimize(traced(training_step(lambda h: h), arrays := network(batch)))
    (tiled,) = tiles_of(program)
    assert tiled.output_axes.count(None) == 7
    assert not any(isinstance(node.op, ops.MatMul) for node in tile(program, MACHINE).nodes)
    _, rows = check_program(program, arrays).profile(*arrays)
    assert max(row.runs for row in rows) > 1


@pytest.mark.parametrize("mix", [lambda h: h - ops.reduce_mean(h, 0), lambda h: h + ops.flip(h, 0), ops.CumSum(0)])
def test_ops_across_samples_end_the_tiles(mix):
    arrays = [array.astype("float64") / 8 for array in network(2560)]
    program = optimize(traced(training_step(mix), arrays))
    assert not tiles_of(program)
    check_program(program, arrays)


def test_a_slice_at_a_computed_position_stays_outside():
    def between(h):
        start = dims.minimum(ops.as_dim(ops.cast(ops.reduce_max(ops.slice_axis(h, 0, 0, 1)), INT64)), 1)
        return ops.slice_axis(ops.concat([h, h], 1), 1, start, 20)

    check_program(optimize(traced(training_step(between), arrays := network(2560))), arrays)


def test_a_small_batch_is_left_whole():
    assert not tiles_of(optimize(traced(training_step(lambda h: h), network(32))))


@pytest.mark.parametrize(("threads", "guard", "width"), [(1, 1, 20), (2, 0, 20), (3, 0, 32)])
def test_a_batch_of_unknown_size_runs_in_tiles(threads, guard, width, monkeypatch):
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", str(threads))
    monkeypatch.setenv("JITGRAPH_GUARD", str(guard))
    calls = [network(batch, width) for batch in (3001, 1, 3072, 200)]
    shapes = [(dims.fresh(), width), *(array.shape for array in calls[0][1:])]
    program = optimize(traced(training_step(lambda h: h), calls[0], shapes))
    (tiled,) = tiles_of(program)
    assert tiled.output_axes.count(None) == 7
    assert max(row.runs for row in check_program(program, *calls).profile(*calls[0])[1]) > 1


@pytest.mark.parametrize("batch", [32, 37])
def test_a_recurrence_is_shared_among_threads_by_sample(batch, monkeypatch):
    def recur(xs, w):
        def body(index, carries, rows):
            h = ops.tanh(ops.matmul(carries[0], ops.transpose(w)) + rows[0])
            return [h, ops.flip(carries[1], 1) + h, h]

        zeros = ops.full(xs.shape[1:], 0, xs.dtype)
        return loop(body, [zeros, zeros], [xs], xs.shape[0])[1:]

    monkeypatch.setenv("JITGRAPH_NUM_THREADS", "2")
    program = optimize(traced(recur, arrays := [sample((30, batch, 70)), sample((70, 70), seed=1) / 9]))
    assert [tiled.count for tiled in tiles_of(program)] == [2]
    check_program(program, arrays)


def test_sums_over_very_many_tiles_stay_accurate():
    program = traced(training_step(lambda h: h), [np.empty((4_000_000, 20), "float32"), *network(1)[1:]])
    tiled = next(node for node in tile(optimize(program), MACHINE).nodes if isinstance(node.op, Tiled))
    assert {out.dtype.name for out, axis in zip(tiled.outputs, tiled.op.output_axes) if axis is None} == {"float64"}


def test_threads_that_claim_chunks_give_the_same_bits_each_time(monkeypatch):
    def step(x, w):
        h = ops.tanh(ops.matmul(x, w))
        return [h, ops.reduce_sum(h, 0), ops.reduce_sum(h * h)]

    monkeypatch.setenv("JITGRAPH_NUM_THREADS", "3")
    for function, arrays in (
        (step, [sample((20_000, 70)), sample((70, 90)) / 9]),
        (training_step(ops.neg), network(40_000)),
    ):
        executable = check_program(optimize(traced(function, arrays)), arrays)
        assert "atomicrmw" in executable.llvm_ir
        first = executable(*arrays)
        for _ in range(10):
            assert_same(executable(*arrays), first, exact=True)


def test_open_sizes_that_are_broadcast_together_are_taken_to_be_equal_until_they_differ():
    def loss(x, target):
        return (x.tanh() - target).square().sum(0)

    compiled = jg.jit.to_static(loss, [InputSpec([None, 3])] * 2, full_graph=True)
    programs = []
    profile.listeners.append(lambda program, rows: programs.append([node.op.name for node in program.nodes]))
    try:
        for sizes in (5, 5), (5, 1), (1, 4), (9, 9):
            tensors = [jg.to_tensor(sample((size, 3), seed=size)) for size in sizes]
            assert_same([compiled(*tensors).numpy()], [loss(*tensors).numpy()])
    finally:
        profile.listeners.pop()
    assert ["gather" in names for names in programs] == [False, True, True, False]
    with pytest.raises(ValueError, match="cannot be broadcast"):
        compiled(jg.ones([2, 3]), jg.ones([4, 3]))
