"""Each row against its NumPy or SciPy reference, eagerly; and traced, against eager."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.rows import SIZES
from op_table.running import assert_close, eager_results, program_of, unrelated_symbols

from jitgraph.ir.replay import interpret
from jitgraph.ir.types import REAL_DTYPES
from jitgraph.ir.verifier import verify


def main_dtype(row):
    return "float64" if "f" in row.kinds else "int64"


def check_reference(row, arrays, itemsize=8):
    got, wanted = row.eager(arrays), row.expected(arrays)
    assert_close(row, got, wanted, same_dtypes=False, itemsize=itemsize)
    return got, wanted


def outcome(function):
    try:
        return function()
    except (TypeError, ValueError, IndexError) as error:
        return error


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_every_dtype(row):
    """A dtype that the row lists gives the reference; any other is refused or accepted alike, eagerly and traced."""
    for dtype in REAL_DTYPES:
        arrays = row.arrays(dtype)
        if dtype.kind in row.kinds and dtype != "float16":
            got, wanted = check_reference(row, arrays, dtype.itemsize if dtype.kind == "f" else 8)
            if dtype.kind == "f" and "cast" not in row.name and any(array.dtype == dtype for array in arrays):
                assert all(a.dtype == dtype for a, b in zip(got, wanted) if b.dtype.kind == "f"), dtype
        elif row.name.startswith("ir."):  # eager IR ops leave dtype checks to the tensor functions
            continue
        eager = outcome(lambda: row.eager(arrays))  # noqa: B023
        traced = outcome(lambda: interpret(program_of([row], [arrays])[0], *arrays))  # noqa: B023
        assert isinstance(eager, Exception) == isinstance(traced, Exception), (dtype, eager, traced)
        if not isinstance(eager, Exception):
            assert_close(row, traced, eager, itemsize=dtype.itemsize if dtype.kind == "f" else 8)


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_empty_single_and_zero_dimensional(row):
    check_reference(row, row.arrays(main_dtype(row), SIZES | {"n": 0}))
    check_reference(row, row.arrays(main_dtype(row), dict.fromkeys(SIZES, 1)))
    if row.any_rank:
        arrays = row.arrays(main_dtype(row), shapes=[()] * len(row.words))
        check_reference(row, arrays)
        assert_close(row, interpret(program_of([row], [arrays], 1)[0], *arrays), eager_results(row, arrays, 1))


@pytest.mark.parametrize("row", [row for row in ROWS if row.pointwise], ids=repr)
def test_special_values(row):
    check_reference(row, row.special_arrays("float64"))


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_unrelated_symbolic_sizes(row):
    """With a symbol of its own for each axis, the program checks at run time what eager mode checks at once."""
    arrays = row.arrays(main_dtype(row))
    program, _ = program_of([row], [arrays], 1, unrelated_symbols)
    verify(program)
    assert_close(row, interpret(program, *arrays), eager_results(row, arrays, 1))
    for position, (axes, _) in enumerate(row.words):
        for axis in (axis for axis, letter in enumerate(axes) if letter in SIZES):
            wrong = list(arrays)
            wrong[position] = np.concatenate([arrays[position], arrays[position].take([0], axis)], axis)
            eager = outcome(lambda: eager_results(row, wrong, 1))  # noqa: B023
            traced = outcome(lambda: interpret(program, *wrong))  # noqa: B023
            assert isinstance(eager, Exception) == isinstance(traced, Exception), (position, axis, eager, traced)
            if not isinstance(eager, Exception):
                assert_close(row, traced, eager)
