"""Rows as native code. They share programs, since each compile has a fixed cost."""

import numpy as np
import pytest

from jitgraph.codegen import compile_program
from jitgraph.passes.pipeline import optimize
from op_table.rows import SIZES
from op_table.running import assert_close, eager_results, program_of

ROWS_PER_PROGRAM = 24


def batches(rows):
    groups = [rows[start : start + ROWS_PER_PROGRAM] for start in range(0, len(rows), ROWS_PER_PROGRAM)]
    return [pytest.param(group, id=f"{group[0]} to {group[-1]}") for group in groups]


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
