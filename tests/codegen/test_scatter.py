"""Scatters keep their order, whatever the width of a row and however threads share the rows."""

import numpy as np
import pytest
from native import check, sample

from jitgraph.ir import ops


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("width", [3, 5, 8, 16, 17, 40])
def test_rows_of_every_kind(width, add, monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    monkeypatch.setenv("JITGRAPH_NUM_THREADS", "2")
    index, updates = np.random.default_rng(0).integers(0, 51, 4000), np.round(9 * sample((4000, width), seed=1))
    check(lambda *arrays: [ops.Scatter(0, add)(*arrays)], np.round(sample((51, width))), index, updates, exact=True)
