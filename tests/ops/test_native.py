"""Each row as native code, against eager mode. Rows share programs, since each compile has a fixed cost."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.rows import SIZES, SPECIAL_SIZES
from op_table.running import assert_close, eager_results, program_of, shared_symbols

from jitgraph.codegen import compile_program
from jitgraph.passes.pipeline import optimize

ROWS_PER_PROGRAM = 24
# Around the 4, 8 and 16 lanes of a vector, then single elements, then an empty axis.
DYNAMIC_SIZES = [
    {"n": 17, "m": 15, "k": 3},
    {"n": 8, "m": 33, "k": 5},
    {"n": 7, "m": 16, "k": 9},
    {"n": 1, "m": 1, "k": 1},
    {"n": 0, "m": 4, "k": 2},
]


def batches(rows):
    groups = [rows[start : start + ROWS_PER_PROGRAM] for start in range(0, len(rows), ROWS_PER_PROGRAM)]
    return [pytest.param(group, id=f"{group[0]} to {group[-1]}") for group in groups]


def rows_of(kind):
    return [row for row in ROWS if kind in row.kinds]


def strided(array):
    """The same elements, with gaps between them, in reverse and column-major order."""
    if not array.ndim:
        return array
    spaced = np.zeros([2 * size for size in array.shape[::-1]], array.dtype).T[(slice(None, None, -2),) * array.ndim]
    spaced[...] = array
    return spaced


class Batch:
    def __init__(self, rows, dtype, orders=0, shapes=None, sizes=SIZES):
        self.rows, self.dtype, self.orders = rows, np.dtype(dtype), orders
        program, self.counts = program_of(rows, self.calls(sizes), orders, shapes)
        self.executable = compile_program(optimize(program))

    def calls(self, sizes):
        return [row.arrays(self.dtype, sizes) for row in self.rows]

    def check(self, calls):
        arguments = [array for arrays in calls for array in arrays]
        before = [array.copy() for array in arguments]
        results, failures = iter(self.executable(*arguments)), []
        for row, arrays, count in zip(self.rows, calls, self.counts):
            got = [next(results) for _ in range(count)]
            try:
                wanted = eager_results(row, arrays, self.orders)
                assert_close(row, got, wanted, itemsize=self.dtype.itemsize if self.dtype.kind == "f" else 8)
            except AssertionError as failure:
                failures.append(f"{row} on {[array.shape for array in arrays]}: {failure}")
        assert not failures, "\n".join(failures)
        assert all(a.tobytes() == b.tobytes() for a, b in zip(arguments, before))


@pytest.mark.parametrize("rows", batches(rows_of("f")))
def test_float64_with_gradients_on_strided_arguments(rows):
    sizes = {"n": 5, "m": 9, "k": 3}
    batch = Batch(rows, "float64", orders=1, sizes=sizes)
    batch.check([[strided(array) for array in arrays] for arrays in batch.calls(sizes)])


@pytest.mark.parametrize("rows", batches(rows_of("f")))
def test_float32_at_dynamic_sizes(rows):
    batch = Batch(rows, "float32", shapes=shared_symbols())
    for sizes in DYNAMIC_SIZES:
        batch.check(batch.calls(sizes))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(dtype):
    batch = Batch([row for row in ROWS if row.pointwise], dtype, sizes=SPECIAL_SIZES)
    batch.check([row.special_arrays(dtype) for row in batch.rows])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
def test_integers_and_bool(dtype):
    sizes, rows = {"n": 3, "m": 19, "k": 2}, rows_of(np.dtype(dtype).kind)
    if dtype in ("int8", "int16"):  # only elementwise rows and reductions, to save compile time
        rows = [row for row in rows if row.any_rank]
    batch = Batch(rows, dtype, sizes=sizes)
    batch.check(batch.calls(sizes))


def test_zero_dimensional_arguments():
    batch = Batch([row for row in rows_of("f") if row.any_rank], "float32", shapes=lambda row: [()] * len(row.words))
    batch.check([row.arrays("float32", shapes=[()] * len(row.words)) for row in batch.rows])
