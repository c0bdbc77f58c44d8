# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph._tensor.matrices import cholesky as cholesky
from jitgraph._tensor.matrices import cholesky_inverse as cholesky_inverse
from jitgraph._tensor.matrices import cholesky_solve as cholesky_solve
from jitgraph._tensor.norms import cond as cond
from jitgraph._tensor.statistics import corrcoef as corrcoef
from jitgraph._tensor.statistics import cov as cov
from jitgraph._tensor.products import cross as cross
from jitgraph._tensor.matrices import det as det
from jitgraph._tensor.diagonals import diagonal as diagonal
from jitgraph._tensor.matrices import eig as eig
from jitgraph._tensor.matrices import eigh as eigh
from jitgraph._tensor.matrices import eigvals as eigvals
from jitgraph._tensor.matrices import eigvalsh as eigvalsh
from jitgraph._tensor.matrices import inverse as _inv
inv = _inv
from jitgraph._tensor.matrices import lstsq as lstsq
from jitgraph._tensor.matrices import lu as lu
from jitgraph._tensor.matrices import lu_solve as lu_solve
from jitgraph._tensor.matrices import lu_unpack as lu_unpack
from jitgraph._tensor.products import matmul as matmul
from jitgraph._tensor.matrix_powers import matrix_exp as matrix_exp
from jitgraph._tensor.norms import matrix_norm as matrix_norm
from jitgraph._tensor.matrix_powers import matrix_power as matrix_power
from jitgraph._tensor.matrices import matrix_rank as matrix_rank
from jitgraph._tensor.shapes import matrix_transpose as matrix_transpose
from jitgraph._tensor.matrices import multi_dot as multi_dot
from jitgraph._tensor.norms import norm as norm
from jitgraph._tensor.matrices import pinv as pinv
from jitgraph._tensor.matrices import qr as qr
from jitgraph._tensor.matrices import slogdet as slogdet
from jitgraph._tensor.matrices import solve as solve
from jitgraph._tensor.matrices import svd as svd
from jitgraph._tensor.matrices import svdvals as svdvals
from jitgraph._tensor.matrices import triangular_solve as triangular_solve
from jitgraph._tensor.products import vecdot as vecdot
from jitgraph._tensor.norms import vector_norm as vector_norm
__all__ = ['cholesky', 'cholesky_inverse', 'cholesky_solve', 'cond', 'corrcoef', 'cov', 'cross', 'det', 'diagonal', 'eig', 'eigh', 'eigvals', 'eigvalsh', 'inv', 'lstsq', 'lu', 'lu_solve', 'lu_unpack', 'matmul', 'matrix_exp', 'matrix_norm', 'matrix_power', 'matrix_rank', 'matrix_transpose', 'multi_dot', 'norm', 'pinv', 'qr', 'slogdet', 'solve', 'svd', 'svdvals', 'triangular_solve', 'vecdot', 'vector_norm']
