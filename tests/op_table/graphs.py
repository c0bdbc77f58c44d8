"""Rows for segment reductions and message passing."""

import numpy as np

from jitgraph import geometric
from op_table.rows import row


def grouped(reduce, rows, ids, count):
    groups = [reduce(rows[ids == at], 0) if at in ids else np.zeros(rows.shape[1:]) for at in range(count)]
    return np.reshape(groups, (count, *rows.shape[1:]))


for name in "sum", "mean", "max", "min":
    row(
        f"segment_{name}",
        getattr(geometric, f"segment_{name}"),
        lambda x, ids, name=name: grouped(getattr(np, name), x, ids, ids.max(initial=-1) + 1),
        "nk n:<2",
        "fi",
        orders=2,
    )
row(
    "send_u_recv",
    lambda x, source, target: geometric.send_u_recv(x, source, target, "max"),
    lambda x, source, target: grouped(np.max, x[source], target, len(x)),
    "mk n:<m n:<m",
    orders=2,
)
row(
    "send_ue_recv",
    lambda x, y, source, target: geometric.send_ue_recv(x, y, source, target, "mul", "mean", 3),
    lambda x, y, source, target: grouped(np.mean, x[source] * y[:, None], target, 3),
    "mk n n:<m n:<3",
    orders=2,
)
row(
    "send_uv",
    lambda x, y, source, target: geometric.send_uv(x, y, source, target, "div"),
    lambda x, y, source, target: x[source] / y[target],
    "mk mk n:<m n:<m",
    orders=2,
)
