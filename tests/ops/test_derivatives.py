"""Each row's derivatives against finite differences."""

import pytest
from op_table import ROWS
from op_table.differences import check_forward_mode, check_reverse_mode

DIFFERENTIABLE = [row for row in ROWS if "f" in row.kinds and row.orders]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=repr)
def test_reverse_mode_at_three_orders(row):
    check_reverse_mode(row)


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=repr)
def test_forward_mode(row):
    check_forward_mode(row)
