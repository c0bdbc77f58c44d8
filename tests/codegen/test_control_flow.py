"""Branches, loops, checks, host ops and sizes that only the run knows."""

import numpy as np
import pytest
from native import check, check_program, sample, traced

from jitgraph.codegen import compile_program
from jitgraph.ir import dims, ops
from jitgraph.ir.builder import located
from jitgraph.ir.graph import Location
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import loop


@pytest.fixture(autouse=True, params=["0", "1"], ids=["arena", "guarded"])
def memory_mode(request, monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", request.param)


def test_branches_may_differ_in_shape():
    def choose(x, test):
        grown, same = cond(test, lambda: [ops.concat([x, x * 2], 0), x], lambda: [ops.slice_axis(x, 0, 0, 0), -x])
        return [grown + 1, same]

    calls = [[sample((3, 19)), np.array(test)] for test in (True, False, True)]
    check_program(traced(choose, calls[0]), *calls, exact=True)


@pytest.mark.parametrize("size", [3, 5000])
def test_carries_that_trade_places_or_read_their_neighbours(size):
    def body(index, carries, rows):
        a, b, c, d = carries
        return [b, a + b, ops.flip(c, 0) + a, d]

    check(lambda x, y: [*loop(body, [x, y, x * 2, y], length=5), x], sample(size), sample(size, seed=1), exact=True)


@pytest.mark.parametrize("reverse", [False, True])
def test_scanned_inputs_and_stacked_outputs(reverse):
    def recur(xs, h, w):
        def body(index, carries, rows):
            h = ops.tanh(ops.matmul(carries[0], w) + rows[0])
            return [h, carries[1] + ops.matmul(ops.transpose(h), h), h, index]

        _, last, total, history, order = loop(body, [h, ops.zeros_like(w)], [xs], xs.shape[0], reverse)
        return [last, total, ops.permute(history, (1, 0, 2)), order]

    calls = [[sample((length, 4, 19)), sample((4, 19), seed=1), sample((19, 19), seed=2) / 5] for length in (6, 0, 1)]
    check_program(traced(recur, calls[0], [(dims.fresh(), 4, 19), (4, 19), (19, 19)]), *calls)


def test_while_loop_with_a_growing_cache_and_ragged_history():
    def decode(cache, count):
        def body(index, carries, rows):
            last = ops.reduce_sum(carries[1], 1, keepdim=True)
            return [index + 1 < count, ops.concat([carries[1], ops.tanh(last)], 1), last, carries[1]]

        return loop(body, [count > 0, cache])

    calls = [[sample((2, 1, 19)), np.array(count)] for count in (70, 0, 1, 3)]
    check_program(traced(decode, calls[0]), *calls)


def test_updates_in_a_loop_read_the_old_values():
    def fill(x):
        def body(index, carries, rows):
            (x,) = carries
            old = ops.Gather(0)(x, index)
            x = ops.Scatter(0, False)(x, index + 1, old * 2)
            x = ops.Update((1, 0), (5, 19), (1, 1))(x, ops.slice_axis(x, 0, 0, 5))
            return [x, old + ops.row(x, 2)]

        return loop(body, [x], length=4)

    check(fill, sample((6, 19)), exact=True)


def test_sizes_from_data_and_from_the_host():
    def select(x, count):
        kept = ops.Gather(0)(x, ops.flat_nonzero(x > 0))
        return [ops.concat([x * 2, kept + 1], 0), ops.reduce_sum(kept), ops.Iota(ops.as_dim(count) // 2)()]

    calls = [[x, np.array(count)] for x, count in ((sample(40), 7), (-np.ones(40, "float32"), -3))]
    check_program(traced(select, calls[0]), *calls)


def test_a_failed_check_names_its_line_and_the_next_call_works():
    def lookup(x, index):
        with located(Location("model.py", 12)):
            return [ops.Gather(0)(x, ops.checked_index(index, 4))]

    executable = check(lookup, sample(4), np.array([0, -1]))
    with pytest.raises(IndexError, match="index 9 is out of range for an axis of size 4") as caught:
        executable(sample(4), np.array([9, 1]))
    assert caught.value.__notes__ == ["  at model.py:12"]
    assert executable(sample(4), np.array([1, 1]))[0].shape == (2,)


def test_a_size_too_large_to_count_is_a_memory_error():
    def square(count):
        size = ops.as_dim(count)
        with located(Location("model.py", 7)):
            return [ops.Iota(size)() + ops.reshape(ops.Iota(size)(), (size, 1))]

    executable = compile_program(traced(square, [np.array(0)]))
    with pytest.raises(MemoryError, match="at model.py:7"):
        executable(np.array(2**32))
    with pytest.raises(MemoryError, match="at model.py:7"):
        compile_program(traced(lambda: square(ops.dim_value(2**31)), []))()
    assert executable(np.array(2))[0].tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_decoding_loop_packs_its_weights_once(threads, monkeypatch):
    def decode(x, up, down, square):
        def body(index, carries, rows):
            h = ops.tanh(ops.matmul(ops.tanh(ops.matmul(carries[0], up) + 1), down))
            return [ops.matmul(h, square) + carries[0] * 0.5, h]

        return loop(body, [x], length=32)[1:]

    monkeypatch.setenv("JITGRAPH_NUM_THREADS", str(threads))
    shapes = (1, 128), (128, 2304), (2304, 128), (128, 128)
    arrays = [sample(shape, "float64", seed) / 99 for seed, shape in enumerate(shapes)]
    rows = check(decode, *arrays).profile(*arrays)[1]
    assert sum(row.name.startswith("copy") and row.runs == 1 and row.bytes > 10**5 for row in rows) == 3
