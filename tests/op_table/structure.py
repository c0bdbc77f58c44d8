"""Rows for creation, shapes, joining and indexing."""

import numpy as np

import jitgraph as jg
from op_table.rows import row

ANY = "fiub"


def same(name, call, operands, kinds=ANY, **options):
    """A row whose code also runs on NumPy arrays, which is its reference."""
    row(name, call, call, operands, kinds, **options)


def edited(x, key, value):
    x = x.copy() if isinstance(x, np.ndarray) else x.clone()
    x[key] = value
    return x


def at(ufunc, x, key, value):
    ufunc.at(x, key, value)
    return x


row("to_tensor", lambda x: jg.to_tensor([x, x]), lambda x: np.stack([x, x]), "nm", ANY, orders=0, any_rank=True)
row("zeros", lambda x: jg.zeros(x.shape, x.dtype), np.zeros_like, "nm", ANY, any_rank=True)
row("ones", lambda x: jg.ones(2, x.shape[0], dtype=x.dtype), lambda x: np.ones((2, len(x))), "n", ANY)
row("full", lambda x, s: jg.full(jg.shape(x), s, x.dtype), np.full_like, "nm _", ANY, orders=0)
row("zeros_like", jg.zeros_like, np.zeros_like, "nm", ANY, any_rank=True)
row("ones_like", jg.ones_like, np.ones_like, "nm", ANY, any_rank=True)
row("full_like", lambda x: jg.full_like(x, 2.5, "int32"), lambda x: np.full(x.shape, 2), "nm", ANY, any_rank=True)
row("eye", lambda x: jg.eye(*x.shape, dtype=x.dtype), lambda x: np.eye(*x.shape), "nm", ANY)
row("arange", lambda x: jg.arange(x.shape[1], -x.shape[0], -3), lambda x: np.arange(x.shape[1], -len(x), -3), "nm")
row("arange floats", lambda x: jg.arange(0.5, x.shape[0], 0.75, x.dtype), lambda x: np.arange(0.5, len(x), 0.75), "n")
row("arange tensors", lambda a, b: jg.arange(a, 20, b + 1), lambda a, b: np.arange(a, 20, b + 1), "_:<m _:<m")
row("linspace", lambda x: jg.linspace(-1, 2, x.shape[0], x.dtype), lambda x: np.linspace(-1, 2, len(x)), "n")
row("logspace", lambda x: jg.logspace(-1, 2, x.shape[0], 3, x.dtype), lambda x: np.logspace(-1, 2, len(x), base=3), "n")
row("meshgrid", jg.meshgrid, lambda *xs: np.meshgrid(*xs, indexing="ij"), "n m k", ANY)
row("meshgrid xy", lambda *xs: jg.meshgrid(xs, indexing="xy"), np.meshgrid, "n m k")
row("tril_indices", lambda x: jg.tril_indices(*x.shape, -1), lambda x: np.stack(np.tril_indices_from(x, -1)), "nm")
row("triu_indices", lambda x: jg.triu_indices(*x.shape, 1), lambda x: np.stack(np.triu_indices_from(x, 1)), "nm")
row("shape", jg.shape, lambda x: np.array(x.shape, int), "nm", ANY, any_rank=True)
row("numel", jg.numel, np.size, "nm", ANY, any_rank=True)
row("rank", jg.rank, np.ndim, "nm", ANY, any_rank=True)

row(
    "reshape",
    lambda x: [x.reshape([-1, 2]), x.reshape(0, -1)],
    lambda x: [x.reshape(-1, 2), x.reshape(len(x), -1)],
    "km2",
    ANY,
)
row("reshape flat", lambda x: x.reshape([-1]), np.ravel, "nm", ANY, any_rank=True)
row("view", lambda x: x.view(x.shape[1], -1), lambda x: x.reshape(x.shape[1], -1), "nm", ANY)
row(
    "view bytes",
    lambda x: x.astype("float32").view("uint8"),
    lambda x: x.astype("float32", "C").view("uint8"),
    "nm",
    orders=0,
)
row("view_as", jg.view_as, lambda x, y: x.reshape(y.shape), "nm mn", ANY)
row("flatten", lambda x: x.flatten(1), lambda x: x.reshape(len(x), -1), "knm", ANY)
row("unflatten", lambda x: x.unflatten(1, [2, -1]), lambda x: x.reshape(len(x), 2, 3), "n6", ANY)
row("squeeze", lambda x: x.squeeze([1, 2]), lambda x: x.squeeze(1), "n13", ANY)
row("unsqueeze", lambda x: x.unsqueeze([0, -1]), lambda x: x[None, ..., None], "nm", ANY, any_rank=True)
row("permute", lambda x: x.permute(2, 0, 1), lambda x: x.transpose(2, 0, 1), "knm", ANY)
same("transpose", lambda x: [x.transpose([1, 2, 0]), x.T], "knm")
same("swapaxes", lambda x: x.swapaxes(0, -1), "knm")
row("t", jg.t, np.transpose, "nm", ANY, any_rank=True)
row("matrix_transpose", jg.matrix_transpose, np.matrix_transpose, "knm", ANY)
row("moveaxis", lambda x: jg.moveaxis(x, [0, 1], [2, 0]), lambda x: np.moveaxis(x, [0, 1], [2, 0]), "knm", ANY)
row("unbind", lambda x: x.unbind(1), lambda x: list(x.T), "n3", ANY)
row("unstack", jg.unstack, list, "3n", ANY)

row("concat", lambda x, y: jg.concat([x, y, x], -1), lambda x, y: np.concatenate([x, y, x], -1), "nm nk", ANY)
row("concat rows", lambda *xs: jg.concat(xs), lambda *xs: np.concatenate(xs), "nm km", ANY)
row("stack", lambda *xs: jg.stack(xs, -1), lambda *xs: np.stack(xs, -1), "nm nm", ANY, any_rank=True)
row("hstack", lambda *xs: jg.hstack(xs), lambda *xs: np.hstack(xs), "n m", ANY, any_rank=True)
row("vstack", lambda *xs: jg.vstack(xs), lambda *xs: np.vstack(xs), "nm m", ANY, any_rank=True)
row("column_stack", lambda *xs: jg.column_stack(xs), lambda *xs: np.column_stack(xs), "nm n", ANY, any_rank=True)
row("split", lambda x: x.split([1, -1], 1), lambda x: np.split(x, [1], 1), "nm", ANY)
row("chunk", lambda x: jg.concat([x, -x]).chunk(2), lambda x: [x, -x], "nm", "fi")
row(
    "tensor_split",
    lambda x: [x.tensor_split(3), x.tensor_split([1, 3], 1)],
    lambda x: [np.array_split(x, 3), np.split(x, [1, 3], 1)],
    "nm",
    ANY,
)
row(
    "expand",
    lambda x, y: x.expand([2, y.shape[0], -1]),
    lambda x, y: np.broadcast_to(x, (2, len(y), len(x))),
    "m n",
    ANY,
)
row("expand_as", jg.expand_as, lambda x, y: np.broadcast_to(x, y.shape), "n1 nm", ANY, any_rank=True)
row("broadcast_tensors", lambda *xs: jg.broadcast_tensors(xs), np.broadcast_arrays, "n1 m", ANY, any_rank=True)
row("tile", lambda x, y: x.tile([2, y.shape[0], 1]), lambda x, y: np.tile(x, [2, len(y), 1]), "nm k", ANY)
row("repeat_interleave", lambda x: x.repeat_interleave(2, 0), lambda x: x.repeat(2, 0), "nm", ANY)
row("repeat_interleave counts", lambda x, c: x.repeat_interleave(c, 1), lambda x, c: x.repeat(c, 1), "nm m:<3", ANY)
row("flip", lambda x: x.flip([0, -1]), lambda x: x[::-1, :, ::-1], "knm", ANY)
row(
    "roll",
    lambda x: [x.roll(2), x.roll([1, -6], [0, 1])],
    lambda x: [np.roll(x, 2), np.roll(x, [1, -6], [0, 1])],
    "nm",
    ANY,
)
row("roll tensor", lambda x, s: x.roll(s, 1), lambda x, s: np.roll(x, s, 1), "nm _:<9")
row("rot90", lambda x: jg.rot90(x, 3), lambda x: np.rot90(x, 3), "nm", ANY)
row("unfold", lambda x: x.unfold(0, 3, 2), lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 0)[::2], "7n", ANY)

row("tril", lambda x: x.tril(-1), lambda x: np.tril(x, -1), "knm", ANY)
row("triu", lambda x: x.triu(1), lambda x: np.triu(x, 1), "knm", ANY)
row("diag", lambda x, y: [jg.diag(x, -1), jg.diag(y, 1)], lambda x, y: [np.diag(x, -1), np.diag(y, 1)], "n nm", ANY)
row("diagflat", lambda x: jg.diagflat(x, 2), lambda x: np.diagflat(x, 2), "n2", ANY, any_rank=True)
row("diag_embed", lambda x: jg.diag_embed(x, 1), lambda x: np.stack([np.diag(line, 1) for line in x]), "kn", ANY)
same("diagonal", lambda x: x.diagonal(-1, 2, 0), "nkm")
row("trace", lambda x: x.trace(1), lambda x: np.trace(x, 1, dtype=x.dtype), "nm", "fiu")

row("gather", lambda x, i: x.gather(i - 1, 1), lambda x, i: x[:, i - 1], "nm k:<m", ANY)
row("index_select", jg.index_select, lambda x, i: x[i], "mk n:<m", ANY)
row("gather_nd", lambda x, i, j: x.gather_nd(jg.stack([i, j], -1)), lambda x, i, j: x[i, j], "km3 n:<k n:<m", ANY)
row(
    "take",
    lambda x, i: [x.take(i), x.take(i * 5, "wrap")],
    lambda x, i: [x.take(i), x.take(i * 5, mode="wrap")],
    "km n2:<m",
    ANY,
)
row(
    "take_along_axis", lambda x, i: x.take_along_axis(i, 1), lambda x, i: np.take_along_axis(x, i, 1), "nm3 nk1:<m", ANY
)
row("index_sample", jg.index_sample, lambda x, i: np.take_along_axis(x, i, 1), "nm nk:<m", ANY)
row("multiplex", lambda x, y, i: jg.multiplex([x, y], i), lambda x, y, i: np.where(i[:, None], y, x), "nm nm n:<2")
row("scatter", jg.scatter, edited, "mk n:<m nk", ANY)
row(
    "scatter sums",
    lambda x, i, u: x.scatter(i, u, False),
    lambda x, i, u: at(np.add, edited(x, i, 0), i, u),
    "mk n:<m nk",
    "fiu",
)
row("scatter_nd_add", jg.scatter_nd_add, lambda x, i, u: at(np.add, x, i[:, 0], u), "mk n1:<m nk", "fiu")
row(
    "scatter_nd",
    lambda i, u: jg.scatter_nd(i, u, [3, 3]),
    lambda i, u: at(np.add, np.zeros((3, 3), u.dtype), (*i.T,), u),
    "n2:<3 n",
    "fiu",
)
row("index_add", lambda x, i, u: x.index_add(i, 1, u), lambda x, i, u: at(np.add, x, (..., i), u), "km n:<m kn", "fiu")
row("index_fill", lambda x, i, s: x.index_fill(i, 1, s), lambda x, i, s: edited(x, (..., i), s), "km n:<m _", ANY)
row(
    "index_put",
    lambda x, i, j, u: x.index_put((i, j), u, True),
    lambda x, i, j, u: at(np.add, x, (i, j), u),
    "km n:<k n:<m n",
    "fiu",
)


def lines(index):
    return np.arange(len(index))[:, None], index


row(
    "put_along_axis",
    lambda x, i, u: x.put_along_axis(i, u, 1),
    lambda x, i, u: edited(x, lines(i), u),
    "nm n5:<m n5",
    ANY,
)
for reduce, ufunc in {"add": np.add, "mul": np.multiply, "amax": np.maximum, "amin": np.minimum}.items():
    row(
        f"put_along_axis {reduce}",
        lambda x, i, u, reduce=reduce: x.put_along_axis(i, u, 1, reduce),
        lambda x, i, u, ufunc=ufunc: at(ufunc, x, lines(i), u),
        "nm n5:<m n5",
        "fi",
    )
row(
    "put_along_axis mean",
    lambda x, i, u: x.put_along_axis(i, u, 1, "mean"),
    lambda x, i, u: at(np.add, x, lines(i), u) / at(np.add, np.ones(x.shape), lines(i), 1),
    "nm n5:<m n5",
)
row("masked_fill", jg.masked_fill, lambda x, keep, s: np.where(keep, s, x), "nm m:mask _", ANY, any_rank=True)
row("masked_select", jg.masked_select, lambda x, keep: x[keep], "nm nm:mask", ANY, any_rank=True)
row(
    "masked_scatter",
    jg.masked_scatter,
    lambda x, keep, u: edited(x, keep, u.ravel()[: keep.sum()]),
    "nm nm:mask mn",
    ANY,
)
row("nonzero", lambda x: [x.nonzero(), x.nonzero(True)], lambda x: [np.argwhere(x), np.nonzero(x)], "knm:mask")
row("slice", lambda x, s: jg.slice(x, [0, 1], [s, -3], [99, -1]), lambda x, s: x[s:99, -3:-1], "nm _:<3", ANY)
row("strided_slice", lambda x: jg.strided_slice(x, [1], [-1], [0], [-2]), lambda x: x[:, -1:0:-2], "nm", ANY)
row("crop", lambda x: jg.crop(x, [2, -1], [1, 1]), lambda x: x[1:3, 1:], "4m", ANY)

same("[] basic", lambda x: [x[1:, None, ::-2], x[..., -1], x[:-1:2]], "nm")
same("[] arrays", lambda x, i, j: [x[i, :, j], x[:, 1:, j]], "k3m n:<k n:<m")
same("[] mask", lambda x, keep: x[keep], "nm n:mask")
same("[]= window", lambda x, u: edited(x, (slice(1, None, 2), ...), u), "nm m")
same("[]= arrays", lambda x, i, u: edited(x, (slice(None), i), u), "km n:<m kn")
same("[]= mask", edited, "nm nm:mask _")


def with_diagonal(x, y, wrap=False):
    np.fill_diagonal(x, y, wrap)
    return x


row("fill_diagonal_tensor", jg.fill_diagonal_tensor, with_diagonal, "mm m")
row("fill_diagonal_", lambda x: (x * 1).fill_diagonal_(2, wrap=True), lambda x: with_diagonal(x, 2, True), "9k")
row("shard_index", lambda x: jg.shard_index(x, 9, 2, 1), lambda x: np.where(x >= 5, x - 5, -1), "nm:<9")
