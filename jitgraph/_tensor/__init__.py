"""The tensor functions, by family. Importing a file declares its names, and gives Tensor its methods."""

# ruff: noqa: F401
from jitgraph._tensor import (
    creation,
    diagonals,
    einsum,
    elementwise,
    fourier,
    in_place,
    indexing,
    interchange,
    joining,
    limits,
    logic,
    matrices,
    members,
    norms,
    products,
    reductions,
    sampling,
    shapes,
    sorting,
    sparse,
    special,
)
