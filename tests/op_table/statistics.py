"""Rows for running extremes, histograms and covariances."""

import numpy as np
from scipy import integrate, stats

import jitgraph as jg
from jitgraph import linalg
from op_table.rows import row


def running(x, extreme):
    values = extreme.accumulate(x, 1)
    return values, np.maximum.accumulate((x == values) * np.arange(x.shape[1]), 1)


def most_frequent(x):
    values = stats.mode(x, 1).mode if len(x) else x[:, 0]
    return values, x.shape[1] - 1 - (x == values[:, None])[:, ::-1].argmax(1)


def renormed(x):
    sizes = np.sqrt((x * x).sum(1, keepdims=True))
    return x * np.minimum(1, 2 / sizes)


row("cummax", lambda x: jg.cummax(x, 1), lambda x: running(x, np.maximum), "nm", "fiu", orders=2)
row("cummin", lambda x: jg.cummin(x, 1), lambda x: running(x, np.minimum), "nm", "fiu", orders=2)
row("logcumsumexp", lambda x: jg.logcumsumexp(x, -1), lambda x: np.logaddexp.accumulate(x, -1), "nm", orders=2)
row("mode", jg.mode, most_frequent, "nm", "fiu", orders=1)
row("is_empty", jg.is_empty, lambda x: x.size == 0, "nm", "fiub", any_rank=True, orders=0)
row("renorm", lambda x: jg.renorm(x, 2, 0, 2.0), renormed, "nm")
row(
    "cumulative_trapezoid",
    lambda y, x: [jg.cumulative_trapezoid(y, x), jg.cumulative_trapezoid(y, dx=0.5)],
    lambda y, x: [integrate.cumulative_trapezoid(y, x), integrate.cumulative_trapezoid(y, dx=0.5)],
    "nm m",
)
row(
    "histogram",
    lambda x: [jg.histogram(x, 5, -1.05, 3), jg.histogram(x, 3)],
    lambda x: [np.histogram(x, 5, (-1.05, 3))[0], np.histogram(x, 3)[0]],
    "nm",
    "fi",
    orders=0,
)
row(
    "cov",
    lambda x, w: [linalg.cov(x), linalg.cov(x, aweights=w), linalg.cov(x, False, False)],
    lambda x, w: [np.cov(x), np.cov(x, aweights=w), np.cov(x.T, ddof=0)],
    "35 5:positive",
    orders=2,
)
row("corrcoef", linalg.corrcoef, np.corrcoef, "35", orders=2)
