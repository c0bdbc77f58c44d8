"""What works in place, what must not, and how much memory a program takes."""

import random

import numpy as np
import pytest
from native import check, lend, sample, traced

import jitgraph as jg
from jitgraph._core.tensor import value_of
from jitgraph.codegen import compile_program
from jitgraph.codegen.memory import Arena
from jitgraph.codegen.schedule import schedule
from jitgraph.codegen.schedule.aliasing import BufferAliasing
from jitgraph.codegen.schedule.steps import LoopStep, Move
from jitgraph.ir import ops
from jitgraph.ir.ops.loop import loop
from jitgraph.passes.machine import Machine


def owned(*arrays):
    """Loans of aligned copies."""
    return list(map(lend, compile_program(traced(lambda *xs: [x * 1 for x in xs], arrays))(*arrays)))


def descend(w, velocity, x, limit):
    grad = ops.matmul(ops.transpose(x), ops.matmul(x, w))
    velocity = velocity * 0.5 + grad
    updated = w - velocity
    ops.check(ops.reduce_sum(ops.matmul(x, w)) < limit, ValueError, "too large")
    return [updated, velocity, ops.matmul(x, ops.transpose(w))]


@pytest.fixture(scope="module")
def training():
    arrays = sample((8, 8)), sample((8, 8), seed=1), sample((5, 8), seed=2), np.array(1e9, "float32")
    program = traced(descend, arrays)
    return compile_program(program, {0: 0, 1: 1}).function, arrays, compile_program(program)(*arrays)


def test_donated_arrays_are_updated_in_place_after_their_last_use(training):
    step, arrays, wanted = training
    state = owned(*arrays[:2])
    addresses = [holder.data.ctypes.data for holder, _ in state]
    results = step(state[0], state[1], *arrays[2:])
    assert [array.ctypes.data for array in results[:2]] == addresses
    for got, expected in zip(results, wanted):
        np.testing.assert_array_equal(got, expected)


def test_an_array_that_something_else_holds_is_left_alone(training):
    step, arrays, wanted = training
    state = owned(*arrays[:2])
    view = state[0][0].data[1]
    np.testing.assert_array_equal(step(state[0], state[1], *arrays[2:])[0], wanted[0])
    np.testing.assert_array_equal(view, arrays[0][1])


def test_a_fault_leaves_no_half_applied_step(training):
    step, arrays, _ = training
    state = owned(*arrays[:2])
    with pytest.raises(ValueError, match="too large"):
        step(state[0], state[1], arrays[2], -arrays[3])
    np.testing.assert_array_equal([holder.data for holder, _ in state], arrays[:2])


@pytest.mark.parametrize(
    "function",
    [
        lambda w: [ops.transpose(w) + 1],
        lambda w: [ops.matmul(w, w) + w],
        lambda w: [w + 1, w],
        lambda w: [w - ops.reduce_sum(w, 0, keepdim=True)],
        lambda w: [ops.Update((1, 0), (39, 40), (1, 1))(w, ops.slice_axis(w, 0, 0, 39))],
    ],
)
def test_donation_never_overwrites_what_is_still_to_be_read(function):
    program = traced(function, [w := sample((40, 40))])
    state = owned(w)
    for got, wanted in zip(compile_program(program, {0: 0}).function(state[0]), compile_program(program)(w)):
        np.testing.assert_array_equal(got, wanted)


def test_results_outlive_later_calls():
    executable = compile_program(traced(lambda x: [x + 1, ops.reduce_sum(x)], [sample(50_000)]))
    results = [executable(np.full(50_000, value, "float32")) for value in range(4)]
    assert [(float(y[-1]), float(total)) for y, total in results] == [(v + 1, v * 50_000) for v in range(4)]


def test_a_loop_updates_its_carries_without_copying():
    def fill(x, w):
        def body(index, carries, rows):
            table, counts, total = carries
            row = ops.Gather(0)(table, index) * 2
            counts = ops.Update((3,), (1,), (1,))(counts, ops.slice_axis(row, 0, 0, 1))
            return [ops.Scatter(0, True)(table, index + 1, row), counts, total + ops.matmul(w, w)]

        return loop(body, [x, ops.full([5000], 0, x.dtype), ops.zeros_like(w)], length=9)[1:]

    plan = schedule(traced(fill, [sample((10, 400)), sample((40, 40))]), Machine())
    sharing = BufferAliasing(plan, {})
    (repeat,) = [step for step in plan.block.steps if isinstance(step, LoopStep)]
    moves = [step for step in repeat.blocks[0].steps if isinstance(step, Move)]
    assert moves and all(sharing[move.inputs[0].buffer] is sharing[move.outputs[0].buffer] for move in moves)
    assert all(sharing[carry.current] is sharing[carry.following] for carry in repeat.carries)


def test_the_arena_never_overlaps_and_stays_near_what_is_live():
    rng, arena, live, peak = random.Random(0), Arena(), {}, 0
    for _ in range(2000):
        if len(live) > rng.randrange(30):
            offset = rng.choice(list(live))
            arena.give_back(offset, live.pop(offset))
        else:
            size = rng.choice([1, 64, 200, 4096, 50_000])
            offset = arena.take(size)
            assert offset % 64 == 0 and offset + size <= arena.size
            assert all(offset + size <= other or other + length <= offset for other, length in live.items())
            live[offset] = size
            peak = max(peak, sum(live.values()))
    assert arena.size < 2 * peak


def test_weights_and_inputs_start_on_a_cache_line():
    layers = [jg.nn.Linear(100, 100) for _ in range(12)]
    for layer in layers[:4]:
        layer.weight.set_value(jg.ones([100, 100]) * 2)
    for layer in layers[4:8]:
        layer.set_state_dict({name: value + 1 for name, value in layer.state_dict().items()})
    tensors = [*(layer.weight for layer in layers), *(jg.to_tensor(sample((100, 100)).T) for _ in range(4))]
    assert {value_of(tensor).data.ctypes.data % 64 for tensor in tensors} == {0}
    np.testing.assert_array_equal(tensors[-1].numpy(), sample((100, 100)).T)


def test_a_row_kernel_overwrites_its_operand_in_its_last_pass_only():
    def rows(x, w):
        h = ops.matmul(x, w)
        early = h * 2  # stored in the first pass, while the later ones still read h
        shifted = ops.exp(h - ops.reduce_max(early, 1, True))
        return [ops.matmul(early, w), ops.matmul(h * shifted / ops.reduce_sum(shifted, 1, True), w)]

    arrays = [sample((40, 48)), sample((48, 48)) / 9]
    check(rows, *arrays)
    (kernel,) = [step for step in schedule(traced(rows, arrays), Machine()).block.steps if step.kind == "rows"]
    assert [written for _, written in kernel.overwrites()] == [kernel.writes[-1].buffer]
