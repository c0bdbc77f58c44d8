"""One row for each op and tensor function. tests/ops crosses the rows with generic checks."""

from op_table import elementwise, fourier, graphs, layers, linear_algebra, reductions, statistics, structure  # noqa: F401
from op_table.rows import ROWS

__all__ = ["ROWS"]
