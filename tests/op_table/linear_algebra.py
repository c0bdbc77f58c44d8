"""Rows for products, solvers and factorisations."""

import numpy as np
import scipy.linalg

import jitgraph as jg
from jitgraph import linalg
from op_table.fourier import parts
from op_table.rows import row

NUMBERS = "fiu"

for operands in "nm mk", "nm m", "m mk", "m m", "2nm mk", "m 2mk", "31nm 2mk":
    row(f"matmul {operands}", jg.matmul, np.matmul, operands, NUMBERS)
row("matmul transposed", lambda x, y: x.matmul(y, True, True), lambda x, y: x.T @ y.T, "nm kn", NUMBERS)
row("mm", jg.mm, np.matmul, "mn nk", NUMBERS)
row("bmm", jg.bmm, np.matmul, "knm km3", NUMBERS)
row("mv", jg.mv, np.matmul, "nm m", NUMBERS)
row("addmm", lambda c, x, y: jg.addmm(c, x, y, 2, 3), lambda c, x, y: 2 * c + 3 * (x @ y), "k nm mk", NUMBERS)
row("dot", jg.dot, lambda x, y: (x * y).sum(-1), "nm nm", NUMBERS)
row("vecdot", jg.vecdot, np.vecdot, "nm m", NUMBERS)
row("outer", jg.outer, np.outer, "n2 m", NUMBERS, any_rank=True)
row("inner", jg.inner, np.inner, "nm km", NUMBERS, any_rank=True)
row("kron", jg.kron, np.kron, "n2 2m", NUMBERS, any_rank=True)
row("cross", lambda x, y: jg.cross(x, y, 1), np.cross, "n3 n3", "fi")
row("tensordot", jg.tensordot, np.tensordot, "nkm km3", NUMBERS)
row(
    "tensordot axes",
    lambda x, y: jg.tensordot(x, y, [[2, 0], [0, 1]]),
    lambda x, y: np.tensordot(x, y, [[2, 0], [0, 1]]),
    "knm mk",
)
for equation, operands in {
    "bij,bkj->bki": "2nm 2km",
    "bi,oij,bj->bo": "nm 3mk nk",
    "...i,...i": "nkm km",
    "iij->ji": "mmn",
    "ij,k": "nm k",
    "ij,jk->": "nm mk",
}.items():
    row(
        f"einsum {equation}",
        lambda *xs, e=equation: jg.einsum(e, *xs),
        lambda *xs, e=equation: np.einsum(e, *xs),
        operands,
        "fi",
    )


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


def symmetric(x):
    return x + adjoint(x)


def squared(parts):
    """Eigenvectors and singular vectors are defined only up to their signs or phases."""
    return [part * part.conj() for part in parts]


def rebuilt(u, singular, vh):
    return u * singular @ vh


def eigenpairs(values, vectors):
    """The lengths of the vectors show in their products with themselves, and their phases do not."""
    return parts(values + 0j) + parts(vectors * vectors[..., :1, :].conj() + 0j)


row("inverse", jg.inverse, np.linalg.inv, "nmm:matrix")
row("solve", linalg.solve, np.linalg.solve, "2mm:matrix mn")
row("solve vector", linalg.solve, np.linalg.solve, "mm:matrix m")
row("solve right", lambda a, b: linalg.solve(a, b, left=False), lambda a, b: b @ np.linalg.inv(a), "mm:matrix nm")
row("triangular_solve", linalg.triangular_solve, scipy.linalg.solve_triangular, "mm:matrix mk")
row(
    "triangular_solve unit",
    lambda a, b: linalg.triangular_solve(a, b, False, True, True),
    lambda a, b: scipy.linalg.solve_triangular(a, b, "T", True, True),
    "mm:matrix mk",
)
row("cholesky", lambda x: linalg.cholesky(symmetric(x)), lambda x: np.linalg.cholesky(symmetric(x)), "nmm:matrix")
row("cholesky upper", lambda x: symmetric(x).cholesky(True), lambda x: scipy.linalg.cholesky(symmetric(x)), "mm:matrix")
row("cholesky_solve", linalg.cholesky_solve, lambda b, a: scipy.linalg.cho_solve((a, True), b), "mk mm:matrix")
for operands in "n11", "n22", "n33", "n55:matrix", "kk:matrix":
    row(f"det {operands}", linalg.det, np.linalg.det, operands)
row("slogdet", lambda x: linalg.slogdet(-x), lambda x: np.stack(np.linalg.slogdet(-x)), "nmm:matrix")
row("qr", linalg.qr, np.linalg.qr, "2mk:matrix")
row("qr wide", linalg.qr, np.linalg.qr, "km:matrix")
row("qr complete", lambda x: linalg.qr(x, "complete"), lambda x: np.linalg.qr(x, "complete"), "mk:matrix", orders=0)
row(
    "eigh",
    lambda x: squared(linalg.eigh(symmetric(x))),
    lambda x: squared(np.linalg.eigh(symmetric(x))),
    "2mm:matrix",
    tolerance=10,
)
row("eigvalsh", lambda x: linalg.eigvalsh(symmetric(x), "U"), lambda x: np.linalg.eigvalsh(symmetric(x)), "mm:matrix")
for operands in "2mk:matrix", "km:matrix":
    row(
        f"svd {operands}",
        lambda x: squared(linalg.svd(x)),
        lambda x: squared(np.linalg.svd(x, False)),
        operands,
        tolerance=10,
    )
row("svd rebuilt", lambda x: rebuilt(*linalg.svd(x)), lambda x: x, "mk:matrix")
row("eig", lambda x: eigenpairs(*linalg.eig(x)), lambda x: eigenpairs(*np.linalg.eig(x)), "233", tolerance=100)
row(
    "eigvals",
    lambda x: parts(linalg.eigvals(x) ** 3),
    lambda x: parts(np.linalg.eigvals(x) ** 3 + 0j),
    "n33",
    tolerance=100,
)
for operands in "233", "243", "234":
    row(
        f"lu_unpack {operands}",
        lambda x: linalg.lu_unpack(*linalg.lu(x)),
        lambda x: [part.astype(x.dtype) for part in scipy.linalg.lu(x)],
        operands,
        tolerance=10,
    )
row("lu", lambda x: linalg.lu(x)[0], lambda x: scipy.linalg.lu_factor(x)[0], "mm:matrix")
for code, trans in enumerate("NTC"):
    row(
        f"lu_solve {trans}",
        lambda b, a, trans=trans: linalg.lu_solve(b, *linalg.lu(a.roll(1, 0)), trans),
        lambda b, a, code=code: scipy.linalg.lu_solve(scipy.linalg.lu_factor(np.roll(a, 1, 0)), b, code),
        "mk mm:matrix",
    )
row("svdvals", linalg.svdvals, np.linalg.svdvals, "mk:matrix")
row("pinv", linalg.pinv, np.linalg.pinv, "2mk:matrix")
row(
    "pinv hermitian",
    lambda x: linalg.pinv(symmetric(x), hermitian=True),
    lambda x: np.linalg.inv(symmetric(x)),
    "mm:matrix",
)
row("matrix_rank", lambda x: linalg.matrix_rank(x.tile([2, 2])), lambda x: min(x.shape), "mk:matrix")
for power in 0, 5, -2:
    row(
        f"matrix_power {power}",
        lambda x, p=power: x.matrix_power(p),
        lambda x, p=power: np.linalg.matrix_power(x, p),
        "mm:matrix",
    )
row("multi_dot", lambda *xs: linalg.multi_dot(xs), lambda x, y, z: x @ y @ z, "nm mk k3")


row(
    "vander",
    lambda x: [jg.vander(x, 4), jg.vander(x, 3, True)],
    lambda x: [np.vander(x, 4), np.vander(x, 3, True)],
    "n",
)
row("matrix_exp", lambda x: linalg.matrix_exp(x * 0.7), lambda x: scipy.linalg.expm(x * 0.7), "233", orders=2)
row(
    "cholesky_inverse", linalg.cholesky_inverse, lambda x: np.linalg.inv(np.tril(x) @ adjoint(np.tril(x))), "nmm:matrix"
)
row(
    "cond",
    lambda x: [linalg.cond(x, p) for p in (None, -2, 1, "fro")],
    lambda x: [np.linalg.cond(x, p) for p in (None, -2, 1, "fro")],
    "233:matrix",
    orders=2,
)
for operands in "43:matrix 42", "34:matrix 32":
    row(f"lstsq {operands}", lambda x, y: linalg.lstsq(x, y, driver="gelsd"), np.linalg.lstsq, operands, orders=2)
