# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph._tensor.sparse import coalesce as coalesce
from jitgraph._tensor.sparse import matmul as matmul
from jitgraph._tensor.sparse import sparse_coo_tensor as sparse_coo_tensor
from jitgraph._tensor.sparse import transpose as transpose
__all__ = ['coalesce', 'matmul', 'sparse_coo_tensor', 'transpose']
