"""Rows for reductions, scans, sorting and norms."""

import numpy as np

import jitgraph as jg
from op_table.rows import row


def reduction(name, reference, kinds="f", operand="knm", **options):
    """Over the last axis, over two that are apart, and over everything."""
    function = getattr(jg, name)

    def call(x):
        return function(x, axis=-1, **options), function(x, axis=[0, 2], keepdim=True, **options)

    row(name, call, lambda x: [reference(x, axis=-1), reference(x, axis=(0, 2), keepdims=True)], operand, kinds)
    row(f"{name} all", lambda x: function(x, **options), reference, "km", kinds, any_rank=True)


reduction(
    "sum", lambda x, **how: np.sum(x, dtype=x.dtype if x.itemsize < 4 and x.dtype != bool else None, **how), "fiub"
)
reduction("mean", np.mean, "fib")
reduction("prod", lambda x, **how: np.prod(x, dtype=x.dtype, **how), "fiu")
reduction("max", np.max, "fiub")
reduction("min", np.min, "fiub")
reduction("all", np.all, "fiub")
reduction("any", np.any, "fiub")
reduction("count_nonzero", np.count_nonzero, "fiub")
reduction("logsumexp", lambda x, **how: np.log(np.exp(x).sum(**how)))
reduction("nansum", np.nansum)
reduction("nanmean", np.nanmean)
reduction("var", np.var, unbiased=False)
reduction("median", np.median, "fi", "k3m")
row("var unbiased", lambda x: x.var([0, 1]), lambda x: x.var((0, 1), ddof=1), "3mn")
row("std", lambda x: x.std(0), lambda x: x.std(0, ddof=1), "5n")
row("sum columns", lambda x: x.sum(0), lambda x: x.sum(0), "nm")
for name in "argmax", "argmin":
    ours, theirs = getattr(jg, name), getattr(np, name)
    row(
        name,
        lambda x, f=ours: [f(x, 0), f(x, -1, True)],
        lambda x, f=theirs: [f(x, 0), f(x, -1, keepdims=True)],
        "knm",
        "fiub",
    )
    row(f"{name} all", ours, theirs, "km", "fiub", any_rank=True)

row("cumsum", lambda x: [x.cumsum(0), x.cumsum(-1)], lambda x: [x.cumsum(0), x.cumsum(-1)], "nm")
row("cumsum flat", lambda x: x.cumsum(dtype="int64"), lambda x: x.cumsum(), "nm", "iub", any_rank=True)
row(
    "cumprod",
    lambda x: [x.cumprod(0), x.cumprod(1)],
    lambda x: [x.cumprod(axis, x.dtype) for axis in (0, 1)],
    "nm",
    "fiu",
)
row("diff", lambda x, y: jg.diff(x, 2, 0, y), lambda x, y: np.diff(x, 2, 0, y), "nm km", "fiub")
row("trapezoid", jg.trapezoid, np.trapezoid, "nm m")
row("trapezoid dx", lambda y: jg.trapezoid(y, dx=0.5, axis=0), lambda y: np.trapezoid(y, dx=0.5, axis=0), "mn")


def descending(x, axis=-1):
    return np.argsort(-x.astype("float64"), axis, stable=True)


def picked(x, order):
    return [np.take_along_axis(x, order, -1), order]


row("sort", lambda x: [x.sort(), x.sort(0, True)], lambda x: [np.sort(x), np.sort(x, 0)[::-1]], "nm", "fiub")
row(
    "argsort",
    lambda x: [x.argsort(), x.argsort(0, True)],
    lambda x: [x.argsort(stable=True), descending(x, 0)],
    "nm",
    "fiub",
)
row("topk", lambda x: x.topk(2), lambda x: picked(x, descending(x)[:, :2]), "n5", "fiu")
row("topk smallest", lambda x: x.topk(x.shape[1], largest=False), lambda x: picked(x, x.argsort(stable=True)), "nm")
row("kthvalue", lambda x: x.kthvalue(2, keepdim=True), lambda x: picked(x, x.argsort(stable=True)[:, 1:2]), "n5", "fiu")
row(
    "median lower",
    lambda x: x.median(1, True, "min"),
    lambda x: picked(x, x.argsort(stable=True)[:, (x.shape[1] - 1) // 2, None]),
    "nm",
    "fiu",
)
for method in "linear", "lower", "higher", "midpoint", "nearest":
    row(
        f"quantile {method}",
        lambda x, method=method: x.quantile([0.31, 1.0], 1, interpolation=method),
        lambda x, method=method: np.quantile(x, [0.31, 1.0], 1, method=method),
        "km",
    )
row("unique", lambda x: x.unique(True, True, True), lambda x: np.unique(x.ravel(), True, True, True), "nm", "fiub")
row(
    "unique rows",
    lambda x: x.unique(True, True, True, axis=0),
    lambda x: [part if index == 0 else part.ravel() for index, part in enumerate(np.unique(x, True, True, True, 0))],
    "m2",
    "iub",
)


def runs(x):
    starts = np.flatnonzero([index == 0 or x[index] != x[index - 1] for index in range(len(x))])
    counts = np.diff([*starts, len(x)])
    return x[starts], np.repeat(np.arange(len(starts)), counts), counts


row("unique_consecutive", lambda x: x.unique_consecutive(True, True), runs, "m", "fiub")
row("bincount", lambda i: jg.bincount(i, minlength=2), lambda i: np.bincount(i, minlength=2), "n:<m")
row("bincount weights", jg.bincount, lambda i, w: np.bincount(i, w).astype(float), "n:<m n")
row(
    "searchsorted",
    lambda x, y: jg.searchsorted(x.sort(), y, right=True),
    lambda x, y: (x[:, None, :] <= y[:, :, None]).sum(-1),
    "nm nk",
    "fiu",
)
row("bucketize", lambda x, y: jg.bucketize(x, y.sort()), lambda x, y: np.searchsorted(np.sort(y), x), "nk m", "fiu")

for p in 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf:
    row(f"vector_norm {p}", lambda x, p=p: jg.linalg.vector_norm(x, p, 1), lambda x, p=p: np.linalg.norm(x, p, 1), "nm")
for p in "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf:
    row(
        f"matrix_norm {p}",
        lambda x, p=p: jg.linalg.matrix_norm(x, p, keepdim=True),
        lambda x, p=p: np.linalg.norm(x, p, (1, 2), True),
        "2km:matrix",
    )
row("norm", jg.norm, lambda x: np.linalg.norm(x.ravel()), "nm", any_rank=True)
row("norm matrices", lambda x: x.norm(1, [2, 0]), lambda x: np.linalg.norm(x, 1, (2, 0)), "knm")
row("dist", lambda x, y: jg.dist(x, y, 1), lambda x, y: np.abs(x - y).sum(), "nm m", any_rank=True)
row("cdist", jg.cdist, lambda x, y: np.linalg.norm(x[:, None] - y, axis=-1), "n3 k3")
