"""Sparse tensors in coordinate form."""

from jitgraph._tensor.sparse import coalesce, matmul, sparse_coo_tensor, transpose

__all__ = ["coalesce", "matmul", "sparse_coo_tensor", "transpose"]
