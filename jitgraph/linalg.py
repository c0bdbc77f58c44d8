"""Linear algebra. Each function takes a matrix or a batch of them."""

from jitgraph._tensor.matrices import (
    cholesky,
    cholesky_solve,
    det,
    eigh,
    eigvalsh,
    matrix_power,
    matrix_rank,
    multi_dot,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
    triangular_solve,
)
from jitgraph._tensor.matrices import inverse as inv
from jitgraph._tensor.norms import matrix_norm, norm, vector_norm
from jitgraph._tensor.products import cross, matmul

__all__ = [
    "cholesky", "cholesky_solve", "cross", "det", "eigh", "eigvalsh", "inv", "matmul", "matrix_norm", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "triangular_solve",
    "vector_norm",
]  # fmt: skip
