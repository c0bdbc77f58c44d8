"""Each row as native code, against eager mode."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.batches import Batch, batches
from op_table.rows import SPECIAL_SIZES
from op_table.running import shared_symbols

# Around the 4, 8 and 16 lanes of a vector, then single elements, then an empty axis.
DYNAMIC_SIZES = [
    {"n": 17, "m": 15, "k": 3},
    {"n": 8, "m": 33, "k": 5},
    {"n": 7, "m": 16, "k": 9},
    {"n": 1, "m": 1, "k": 1},
    {"n": 0, "m": 4, "k": 2},
]


def rows_of(kind):
    return [row for row in ROWS if kind in row.kinds]


def strided(array):
    """The same elements, with gaps between them, in reverse and column-major order."""
    if not array.ndim:
        return array
    spaced = np.zeros([2 * size for size in array.shape[::-1]], array.dtype).T[(slice(None, None, -2),) * array.ndim]
    spaced[...] = array
    return spaced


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
