# Written by scripts/generate_api.py from the `@api` declarations.
import builtins
from collections.abc import Sequence
from jitgraph._arguments import AnyTensor, AsFloat, AsInexact, Axis, BitsTensor, Count, DTypeLike, FloatTensor, Integer, Integers, Number, NumericTensor, Operand, RealNumericTensor, RealTensor
from jitgraph._core.tensor import Tensor
from typing import Any, Literal

from jitgraph._core.places import CPUPlace as CPUPlace
from jitgraph.distributed._parallel import DataParallel as DataParallel
from jitgraph.nn._parameters import ParamAttr as ParamAttr
from jitgraph._core.tensor import Size as Size
from jitgraph._core.tensor import Tensor as Tensor
from jitgraph._tensor.elementwise import abs as abs
def abs_(x: NumericTensor) -> Tensor: """`abs`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import acos as acos
def acos_(x: AsInexact) -> Tensor: """`acos`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import acosh as acosh
def acosh_(x: AsInexact) -> Tensor: """`acosh`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import add as add
def add_(x: Operand, y: Operand, *, alpha: Number = 1) -> Tensor: """`add`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import add_n as add_n
from jitgraph._tensor.products import addmm as addmm
def addmm_(input: Operand, x: Tensor, y: Tensor, beta: Number = 1.0, alpha: Number = 1.0) -> Tensor: """`addmm`, with the same arguments, stored in `input`."""
from jitgraph._tensor.reductions import all as all
from jitgraph._tensor.logic import allclose as allclose
from jitgraph._tensor.reductions import max as _amax
amax = _amax
from jitgraph._tensor.reductions import min as _amin
amin = _amin
from jitgraph import amp as amp
from jitgraph._tensor.complex import angle as angle
from jitgraph._tensor.reductions import any as any
from jitgraph._tensor.creation import arange as arange
from jitgraph._tensor.reductions import argmax as argmax
from jitgraph._tensor.reductions import argmin as argmin
from jitgraph._tensor.sorting import argsort as argsort
from jitgraph._tensor.complex import as_complex as as_complex
from jitgraph._tensor.complex import as_real as as_real
from jitgraph._tensor.elementwise import asin as asin
def asin_(x: AsInexact) -> Tensor: """`asin`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import asinh as asinh
def asinh_(x: AsInexact) -> Tensor: """`asinh`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import assign as assign
from jitgraph._tensor.elementwise import atan as atan
from jitgraph._tensor.binary import atan2 as atan2
def atan_(x: AsInexact) -> Tensor: """`atan`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import atanh as atanh
def atanh_(x: AsInexact) -> Tensor: """`atanh`, with the same arguments, stored in `x`."""
from jitgraph import autograd as autograd
from jitgraph._tensor.sampling import bernoulli as bernoulli
from jitgraph._tensor.sorting import bincount as bincount
from jitgraph._tensor.logic import bitwise_and as bitwise_and
def bitwise_and_(x: Operand, y: Operand) -> Tensor: """`bitwise_and`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import bitwise_not as bitwise_not
def bitwise_not_(x: BitsTensor) -> Tensor: """`bitwise_not`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import bitwise_or as bitwise_or
def bitwise_or_(x: Operand, y: Operand) -> Tensor: """`bitwise_or`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import bitwise_xor as bitwise_xor
def bitwise_xor_(x: Operand, y: Operand) -> Tensor: """`bitwise_xor`, with the same arguments, stored in `x`."""
from jitgraph._tensor.products import bmm as bmm
bool: dtype
from jitgraph._tensor.joining import broadcast_shape as broadcast_shape
from jitgraph._tensor.joining import broadcast_tensors as broadcast_tensors
from jitgraph._tensor.joining import expand as _broadcast_to
broadcast_to = _broadcast_to
from jitgraph._tensor.sorting import bucketize as bucketize
from jitgraph._tensor.shapes import cast as cast
def cast_(x: AnyTensor, dtype: DTypeLike) -> Tensor: """`cast`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import concat as _cat
cat = _cat
from jitgraph._tensor.norms import cdist as cdist
from jitgraph._tensor.elementwise import ceil as ceil
def ceil_(x: RealNumericTensor) -> Tensor: """`ceil`, with the same arguments, stored in `x`."""
from jitgraph._tensor.matrices import cholesky as cholesky
from jitgraph._tensor.joining import chunk as chunk
from jitgraph._tensor.elementwise import clip as _clamp
clamp = _clamp
def clamp_(x: RealNumericTensor, min: Number | None = None, max: Number | None = None) -> Tensor: """`clip`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import clip as clip
def clip_(x: RealNumericTensor, min: Number | None = None, max: Number | None = None) -> Tensor: """`clip`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import clone as clone
from jitgraph._tensor.joining import column_stack as column_stack
from jitgraph import compat as compat
from jitgraph._tensor.complex import complex as complex
complex128: dtype
complex64: dtype
from jitgraph._tensor.joining import concat as concat
from jitgraph._tensor.joining import concat as _concatenate
concatenate = _concatenate
from jitgraph._tensor.complex import conj as conj
from jitgraph._tensor.binary import copysign as copysign
def copysign_(x: Operand, y: Operand) -> Tensor: """`copysign`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import cos as cos
def cos_(x: AsInexact) -> Tensor: """`cos`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import cosh as cosh
def cosh_(x: AsInexact) -> Tensor: """`cosh`, with the same arguments, stored in `x`."""
from jitgraph._tensor.reductions import count_nonzero as count_nonzero
from jitgraph.nn._parameters import create_parameter as create_parameter
from jitgraph._tensor.indexing import crop as crop
from jitgraph._tensor.products import cross as cross
from jitgraph._tensor.scans import cummax as cummax
from jitgraph._tensor.scans import cummin as cummin
from jitgraph._tensor.scans import cumprod as cumprod
def cumprod_(x: AnyTensor, dim: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor: """`cumprod`, with the same arguments, stored in `x`."""
from jitgraph._tensor.scans import cumsum as cumsum
def cumsum_(x: AnyTensor, axis: builtins.int | None = None, dtype: DTypeLike | None = None) -> Tensor: """`cumsum`, with the same arguments, stored in `x`."""
from jitgraph._tensor.scans import cumulative_trapezoid as cumulative_trapezoid
from jitgraph._tensor.elementwise import deg2rad as deg2rad
from jitgraph import device as device
from jitgraph._tensor.diagonals import diag as diag
from jitgraph._tensor.diagonals import diag_embed as diag_embed
from jitgraph._tensor.diagonals import diagflat as diagflat
from jitgraph._tensor.diagonals import diagonal as diagonal
from jitgraph._tensor.scans import diff as diff
from jitgraph._tensor.special import digamma as digamma
def digamma_(x: AsFloat) -> Tensor: """`digamma`, with the same arguments, stored in `x`."""
from jitgraph._core.places import disable_static as disable_static
from jitgraph._tensor.norms import dist as dist
from jitgraph import distributed as distributed
from jitgraph import distribution as distribution
from jitgraph._tensor.binary import divide as _div
div = _div
def div_(x: Operand, y: Operand, *, rounding_mode: Literal['floor', 'trunc'] | None = None) -> Tensor: """`divide`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import divide as divide
def divide_(x: Operand, y: Operand, *, rounding_mode: Literal['floor', 'trunc'] | None = None) -> Tensor: """`divide`, with the same arguments, stored in `x`."""
from jitgraph._tensor.products import dot as dot
from jitgraph._core.dtypes import dtype as dtype
e: builtins.float
from jitgraph._tensor.matrices import eigvalsh as eigvalsh
from jitgraph._tensor.einsum import einsum as einsum
from jitgraph._tensor.creation import zeros as _empty
empty = _empty
from jitgraph._tensor.creation import zeros_like as _empty_like
empty_like = _empty_like
from jitgraph._core.grad_mode import enable_grad as enable_grad
from jitgraph._tensor.logic import equal as _eq
eq = _eq
from jitgraph._tensor.logic import equal as equal
from jitgraph._tensor.logic import equal_all as equal_all
from jitgraph._tensor.special import erf as erf
def erf_(x: AsFloat) -> Tensor: """`erf`, with the same arguments, stored in `x`."""
from jitgraph._tensor.special import erfinv as erfinv
def erfinv_(x: AsFloat) -> Tensor: """`erfinv`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import exp as exp
def exp_(x: AsInexact) -> Tensor: """`exp`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import expand as expand
from jitgraph._tensor.joining import expand_as as expand_as
from jitgraph._tensor.elementwise import expm1 as expm1
def expm1_(x: AsInexact) -> Tensor: """`expm1`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import eye as eye
from jitgraph import fft as fft
from jitgraph._tensor.diagonals import fill_diagonal_tensor as fill_diagonal_tensor
def fill_diagonal_tensor_(x: AnyTensor, y: AnyTensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor: """`fill_diagonal_tensor`, with the same arguments, stored in `x`."""
from jitgraph._tensor.limits import finfo as finfo
from jitgraph._tensor.shapes import flatten as flatten
def flatten_(x: AnyTensor, start_axis: builtins.int = 0, stop_axis: builtins.int = -1) -> Tensor: """`flatten`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import flip as flip
float16: dtype
float32: dtype
float64: dtype
from jitgraph._tensor.elementwise import floor as floor
def floor_(x: RealNumericTensor) -> Tensor: """`floor`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import floor_divide as floor_divide
def floor_divide_(x: Operand, y: Operand) -> Tensor: """`floor_divide`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import remainder as _floor_mod
floor_mod = _floor_mod
def floor_mod_(x: Operand, y: Operand) -> Tensor: """`remainder`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import fmax as fmax
from jitgraph._tensor.binary import fmin as fmin
from jitgraph._tensor.elementwise import frac as frac
def frac_(x: RealNumericTensor) -> Tensor: """`frac`, with the same arguments, stored in `x`."""
from jitgraph._tensor.interchange import from_dlpack as from_dlpack
from jitgraph._tensor.creation import full as full
from jitgraph._tensor.creation import full_like as full_like
from jitgraph._tensor.special import lgamma as _gammaln
gammaln = _gammaln
def gammaln_(x: AsFloat) -> Tensor: """`lgamma`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import gather as gather
from jitgraph._tensor.indexing import gather_nd as gather_nd
from jitgraph._tensor.divisors import gcd as gcd
def gcd_(x: Operand, y: Operand) -> Tensor: """`gcd`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import greater_equal as _ge
ge = _ge
from jitgraph import geometric as geometric
from jitgraph._core.dtypes import get_default_dtype as get_default_dtype
from jitgraph.device import get_device as get_device
from jitgraph._flags import get_flags as get_flags
from jitgraph._tensor.sampling import get_rng_state as get_rng_state
from jitgraph._core.gradients import grad as grad
from jitgraph._tensor.logic import greater_than as _greater
greater = _greater
from jitgraph._tensor.logic import greater_equal as greater_equal
from jitgraph._tensor.logic import greater_than as greater_than
from jitgraph._tensor.logic import greater_than as _gt
gt = _gt
from jitgraph._tensor.binary import heaviside as heaviside
from jitgraph._tensor.statistics import histogram as histogram
from jitgraph._tensor.joining import hstack as hstack
from jitgraph._tensor.binary import hypot as hypot
def hypot_(x: Operand, y: Operand) -> Tensor: """`hypot`, with the same arguments, stored in `x`."""
from jitgraph._tensor.special import i0 as i0
def i0_(x: AsFloat) -> Tensor: """`i0`, with the same arguments, stored in `x`."""
from jitgraph._tensor.special import i0e as i0e
from jitgraph._tensor.special import i1 as i1
from jitgraph._tensor.special import i1e as i1e
from jitgraph._tensor.limits import iinfo as iinfo
from jitgraph._tensor.complex import imag as imag
from jitgraph._core.places import in_dynamic_mode as in_dynamic_mode
from jitgraph._tensor.in_place import increment as increment
from jitgraph import incubate as incubate
from jitgraph._tensor.indexing import index_add as index_add
def index_add_(x: AnyTensor, index: Tensor | builtins.int, axis: Count, value: Tensor, alpha: Number = 1) -> Tensor: """`index_add`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import index_fill as index_fill
def index_fill_(x: AnyTensor, index: Tensor, axis: Axis, value: Operand) -> Tensor: """`index_fill`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import index_put as index_put
def index_put_(x: AnyTensor, indices: Sequence[Tensor], value: Operand, accumulate: builtins.bool = False) -> Tensor: """`index_put`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import index_sample as index_sample
from jitgraph._tensor.indexing import index_select as index_select
inf: builtins.float
from jitgraph._tensor.products import inner as inner
int16: dtype
int32: dtype
int64: dtype
int8: dtype
from jitgraph._tensor.matrices import inverse as inverse
from jitgraph import io as io
from jitgraph.device import is_compiled_with_cuda as is_compiled_with_cuda
from jitgraph.device import is_compiled_with_custom_device as is_compiled_with_custom_device
from jitgraph.device import is_compiled_with_cuda as _is_compiled_with_rocm
is_compiled_with_rocm = _is_compiled_with_rocm
from jitgraph.device import is_compiled_with_cuda as _is_compiled_with_xpu
is_compiled_with_xpu = _is_compiled_with_xpu
from jitgraph._tensor.members import is_complex as is_complex
from jitgraph._tensor.shapes import is_empty as is_empty
from jitgraph._tensor.members import is_floating_point as is_floating_point
from jitgraph._core.grad_mode import is_grad_enabled as is_grad_enabled
from jitgraph._tensor.members import is_integer as is_integer
from jitgraph._tensor.creation import is_tensor as is_tensor
from jitgraph._tensor.logic import isclose as isclose
from jitgraph._tensor.logic import isfinite as isfinite
from jitgraph._tensor.logic import isin as isin
from jitgraph._tensor.logic import isinf as isinf
from jitgraph._tensor.logic import isnan as isnan
from jitgraph._tensor.complex import isreal as isreal
from jitgraph import jit as jit
from jitgraph._tensor.products import kron as kron
from jitgraph._tensor.sorting import kthvalue as kthvalue
from jitgraph._tensor.divisors import lcm as lcm
def lcm_(x: Operand, y: Operand) -> Tensor: """`lcm`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import less_equal as _le
le = _le
from jitgraph._tensor.binary import lerp as lerp
def lerp_(x: Operand, y: Operand, weight: Operand) -> Tensor: """`lerp`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import less_than as _less
less = _less
from jitgraph._tensor.logic import less_equal as less_equal
from jitgraph._tensor.logic import less_than as less_than
from jitgraph._tensor.special import lgamma as lgamma
def lgamma_(x: AsFloat) -> Tensor: """`lgamma`, with the same arguments, stored in `x`."""
from jitgraph import linalg as linalg
from jitgraph._tensor.creation import linspace as linspace
from jitgraph._checkpoint import load as load
from jitgraph._tensor.elementwise import log as log
from jitgraph._tensor.elementwise import log10 as log10
def log10_(x: AsInexact) -> Tensor: """`log10`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import log1p as log1p
def log1p_(x: AsInexact) -> Tensor: """`log1p`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import log2 as log2
def log2_(x: AsInexact) -> Tensor: """`log2`, with the same arguments, stored in `x`."""
def log_(x: AsInexact) -> Tensor: """`log`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import logaddexp as logaddexp
from jitgraph._tensor.scans import logcumsumexp as logcumsumexp
from jitgraph._tensor.logic import logical_and as logical_and
def logical_and_(x: Operand, y: Operand) -> Tensor: """`logical_and`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import logical_not as logical_not
def logical_not_(x: AnyTensor) -> Tensor: """`logical_not`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import logical_or as logical_or
def logical_or_(x: Operand, y: Operand) -> Tensor: """`logical_or`, with the same arguments, stored in `x`."""
from jitgraph._tensor.logic import logical_xor as logical_xor
def logical_xor_(x: Operand, y: Operand) -> Tensor: """`logical_xor`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import logit as logit
def logit_(x: AsFloat, eps: builtins.float | None = None) -> Tensor: """`logit`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import logspace as logspace
from jitgraph._tensor.reductions import logsumexp as logsumexp
from jitgraph._tensor.logic import less_than as _lt
lt = _lt
from jitgraph._tensor.indexing import masked_fill as masked_fill
def masked_fill_(x: AnyTensor, mask: RealTensor, value: Operand) -> Tensor: """`masked_fill`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import masked_scatter as masked_scatter
def masked_scatter_(x: AnyTensor, mask: Tensor, value: Operand) -> Tensor: """`masked_scatter`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import masked_select as masked_select
from jitgraph._tensor.products import matmul as matmul
from jitgraph._tensor.shapes import matrix_transpose as matrix_transpose
from jitgraph._tensor.reductions import max as max
from jitgraph._tensor.binary import maximum as maximum
from jitgraph._tensor.reductions import mean as mean
from jitgraph._tensor.sorting import median as median
from jitgraph._tensor.creation import meshgrid as meshgrid
from jitgraph import metric as metric
from jitgraph._tensor.reductions import min as min
from jitgraph._tensor.binary import minimum as minimum
from jitgraph._tensor.products import mm as mm
from jitgraph._tensor.binary import remainder as _mod
mod = _mod
def mod_(x: Operand, y: Operand) -> Tensor: """`remainder`, with the same arguments, stored in `x`."""
from jitgraph._tensor.scans import mode as mode
from jitgraph._tensor.shapes import moveaxis as moveaxis
from jitgraph._tensor.binary import multiply as _mul
mul = _mul
def mul_(x: Operand, y: Operand) -> Tensor: """`multiply`, with the same arguments, stored in `x`."""
from jitgraph._tensor.sampling import multinomial as multinomial
from jitgraph._tensor.indexing import multiplex as multiplex
from jitgraph._tensor.binary import multiply as multiply
def multiply_(x: Operand, y: Operand) -> Tensor: """`multiply`, with the same arguments, stored in `x`."""
from jitgraph._tensor.products import mv as mv
nan: builtins.float
from jitgraph._tensor.elementwise import nan_to_num as nan_to_num
def nan_to_num_(x: RealTensor, nan: Number = 0.0, posinf: Number | None = None, neginf: Number | None = None) -> Tensor: """`nan_to_num`, with the same arguments, stored in `x`."""
from jitgraph._tensor.reductions import nanmean as nanmean
from jitgraph._tensor.reductions import nansum as nansum
from jitgraph._tensor.logic import not_equal as _ne
ne = _ne
from jitgraph._tensor.elementwise import neg as neg
def neg_(x: NumericTensor) -> Tensor: """`neg`, with the same arguments, stored in `x`."""
newaxis: None
from jitgraph import nn as nn
from jitgraph._core.grad_mode import no_grad as no_grad
from jitgraph._tensor.logic import nonzero as nonzero
from jitgraph._tensor.norms import norm as norm
from jitgraph._tensor.sampling import normal as normal
from jitgraph._tensor.logic import not_equal as not_equal
from jitgraph._tensor.shapes import numel as numel
from jitgraph._tensor.creation import ones as ones
from jitgraph._tensor.creation import ones_like as ones_like
from jitgraph import onnx as onnx
from jitgraph import optimizer as optimizer
from jitgraph._tensor.products import outer as outer
from jitgraph._tensor.shapes import permute as permute
pi: builtins.float
from jitgraph._tensor.rejection import poisson as poisson
from jitgraph._tensor.complex import polar as polar
from jitgraph._tensor.special import polygamma as polygamma
def polygamma_(x: AsFloat, n: Integer) -> Tensor: """`polygamma`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import pow as pow
def pow_(x: Operand, y: Operand) -> Tensor: """`pow`, with the same arguments, stored in `x`."""
from jitgraph._tensor.reductions import prod as prod
from jitgraph._tensor.indexing import put_along_axis as put_along_axis
def put_along_axis_(arr: AnyTensor, indices: Tensor, values: Operand, axis: Axis, reduce: builtins.str = 'assign', include_self: builtins.bool = True, broadcast: builtins.bool = True) -> Tensor: """`put_along_axis`, with the same arguments, stored in `arr`."""
from jitgraph._tensor.sorting import quantile as quantile
from jitgraph._tensor.elementwise import rad2deg as rad2deg
from jitgraph._tensor.sampling import rand as rand
from jitgraph._tensor.sampling import rand_like as rand_like
from jitgraph._tensor.sampling import randint as randint
from jitgraph._tensor.sampling import randint_like as randint_like
from jitgraph._tensor.sampling import randn as randn
from jitgraph._tensor.sampling import randn_like as randn_like
from jitgraph._tensor.sampling import randperm as randperm
from jitgraph._tensor.shapes import rank as rank
from jitgraph._tensor.complex import real as real
from jitgraph._tensor.elementwise import reciprocal as reciprocal
def reciprocal_(x: AsInexact) -> Tensor: """`reciprocal`, with the same arguments, stored in `x`."""
from jitgraph.autograd._recompute import recompute as recompute
from jitgraph import regularizer as regularizer
from jitgraph._tensor.binary import remainder as remainder
def remainder_(x: Operand, y: Operand) -> Tensor: """`remainder`, with the same arguments, stored in `x`."""
from jitgraph._tensor.norms import renorm as renorm
def renorm_(x: FloatTensor, p: builtins.float, axis: Axis, max_norm: Number) -> Tensor: """`renorm`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import repeat_interleave as repeat_interleave
from jitgraph._tensor.shapes import reshape as reshape
def reshape_(x: AnyTensor, shape: Integers, *more: Count) -> Tensor: """`reshape`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import roll as roll
from jitgraph._tensor.joining import rot90 as rot90
from jitgraph._tensor.elementwise import round as round
def round_(x: NumericTensor, decimals: Integer = 0) -> Tensor: """`round`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import vstack as _row_stack
row_stack = _row_stack
from jitgraph._tensor.elementwise import rsqrt as rsqrt
def rsqrt_(x: AsInexact) -> Tensor: """`rsqrt`, with the same arguments, stored in `x`."""
from jitgraph._checkpoint import save as save
from jitgraph._tensor.elementwise import scale as scale
def scale_(x: NumericTensor, scale: Number = 1.0, bias: Number = 0.0, bias_after_scale: builtins.bool = True, act: Literal['tanh', 'sigmoid', 'relu'] | None = None) -> Tensor: """`scale`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import scatter as scatter
def scatter_(x: AnyTensor, index: Any, updates: Any, overwrite: Any = True) -> Tensor: """`scatter`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import scatter_nd as scatter_nd
from jitgraph._tensor.indexing import scatter_nd_add as scatter_nd_add
from jitgraph._tensor.sorting import searchsorted as searchsorted
from jitgraph._core.random import seed as seed
from jitgraph._core.dtypes import set_default_dtype as set_default_dtype
from jitgraph.device import set_device as set_device
from jitgraph._flags import set_flags as set_flags
from jitgraph._core.grad_mode import set_grad_enabled as set_grad_enabled
from jitgraph._tensor.interchange import set_printoptions as set_printoptions
from jitgraph._tensor.sampling import set_rng_state as set_rng_state
from jitgraph._tensor.elementwise import sign as _sgn
sgn = _sgn
from jitgraph._tensor.shapes import shape as shape
from jitgraph._tensor.indexing import shard_index as shard_index
from jitgraph._tensor.elementwise import sigmoid as sigmoid
def sigmoid_(x: AsInexact) -> Tensor: """`sigmoid`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import sign as sign
from jitgraph._tensor.elementwise import sin as sin
def sin_(x: AsInexact) -> Tensor: """`sin`, with the same arguments, stored in `x`."""
from jitgraph._tensor.special import sinc as sinc
def sinc_(x: AsFloat) -> Tensor: """`sinc`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import sinh as sinh
def sinh_(x: AsInexact) -> Tensor: """`sinh`, with the same arguments, stored in `x`."""
from jitgraph._tensor.indexing import slice as slice
from jitgraph._tensor.sorting import sort as sort
from jitgraph import sparse as sparse
from jitgraph._tensor.joining import split as split
from jitgraph._tensor.elementwise import sqrt as sqrt
def sqrt_(x: AsInexact) -> Tensor: """`sqrt`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import square as square
def square_(x: NumericTensor) -> Tensor: """`square`, with the same arguments, stored in `x`."""
from jitgraph._tensor.shapes import squeeze as squeeze
def squeeze_(x: AnyTensor, axis: Integers | None = None) -> Tensor: """`squeeze`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import stack as stack
from jitgraph._tensor.rejection import standard_gamma as standard_gamma
from jitgraph._tensor.sampling import randn as _standard_normal
standard_normal = _standard_normal
from jitgraph._tensor.elementwise import stanh as stanh
from jitgraph import static as static
from jitgraph._tensor.reductions import std as std
from jitgraph._tensor.indexing import strided_slice as strided_slice
from jitgraph._tensor.binary import subtract as _sub
sub = _sub
def sub_(x: Operand, y: Operand, *, alpha: Number = 1) -> Tensor: """`subtract`, with the same arguments, stored in `x`."""
from jitgraph._tensor.binary import subtract as subtract
def subtract_(x: Operand, y: Operand, *, alpha: Number = 1) -> Tensor: """`subtract`, with the same arguments, stored in `x`."""
from jitgraph._tensor.reductions import sum as sum
from jitgraph.nn._summary import summary as summary
from jitgraph._tensor.shapes import swapaxes as swapaxes
from jitgraph._tensor.shapes import swapaxes as _swapdims
swapdims = _swapdims
from jitgraph._tensor.shapes import t as t
def t_(input: AnyTensor) -> Tensor: """`t`, with the same arguments, stored in `input`."""
from jitgraph._tensor.indexing import take as take
from jitgraph._tensor.indexing import take_along_axis as take_along_axis
from jitgraph._tensor.elementwise import tan as tan
def tan_(x: AsInexact) -> Tensor: """`tan`, with the same arguments, stored in `x`."""
from jitgraph._tensor.elementwise import tanh as tanh
def tanh_(x: AsInexact) -> Tensor: """`tanh`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import tensor_split as tensor_split
from jitgraph._tensor.products import tensordot as tensordot
from jitgraph._tensor.joining import tile as tile
from jitgraph._tensor.interchange import to_dlpack as to_dlpack
from jitgraph.jit._dispatch.function import to_static as to_static
from jitgraph._tensor.creation import to_tensor as to_tensor
from jitgraph._tensor.members import tolist as tolist
from jitgraph._tensor.sorting import topk as topk
from jitgraph._tensor.diagonals import trace as trace
from jitgraph._tensor.shapes import transpose as transpose
def transpose_(x: AnyTensor, perm: Any = None, dim1: Count | None = None, *, dim0: Count | None = None) -> Tensor: """`transpose`, with the same arguments, stored in `x`."""
from jitgraph._tensor.scans import trapezoid as trapezoid
from jitgraph._tensor.diagonals import tril as tril
def tril_(x: AnyTensor, diagonal: Count = 0) -> Tensor: """`tril`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import tril_indices as tril_indices
from jitgraph._tensor.diagonals import triu as triu
def triu_(x: AnyTensor, diagonal: Count = 0) -> Tensor: """`triu`, with the same arguments, stored in `x`."""
from jitgraph._tensor.creation import triu_indices as triu_indices
from jitgraph._tensor.elementwise import trunc as trunc
def trunc_(x: RealNumericTensor) -> Tensor: """`trunc`, with the same arguments, stored in `x`."""
uint8: dtype
from jitgraph._tensor.shapes import unbind as unbind
from jitgraph._tensor.shapes import unflatten as unflatten
from jitgraph._tensor.joining import unfold as unfold
from jitgraph._tensor.sampling import uniform as uniform
from jitgraph._tensor.sorting import unique as unique
from jitgraph._tensor.sorting import unique_consecutive as unique_consecutive
from jitgraph._tensor.shapes import unsqueeze as unsqueeze
def unsqueeze_(x: AnyTensor, axis: Integers) -> Tensor: """`unsqueeze`, with the same arguments, stored in `x`."""
from jitgraph._tensor.joining import unstack as unstack
from jitgraph._tensor.creation import vander as vander
from jitgraph._tensor.reductions import var as var
from jitgraph._tensor.products import vecdot as vecdot
from jitgraph._tensor.shapes import view as view
from jitgraph._tensor.shapes import view_as as view_as
from jitgraph._tensor.complex import as_complex as _view_as_complex
view_as_complex = _view_as_complex
from jitgraph._tensor.complex import as_real as _view_as_real
view_as_real = _view_as_real
from jitgraph import vision as vision
from jitgraph.autograd._vmap import vmap as vmap
from jitgraph._tensor.joining import vstack as vstack
from jitgraph._tensor.logic import where as where
from jitgraph._tensor.creation import zeros as zeros
from jitgraph._tensor.creation import zeros_like as zeros_like
__version__: str
__all__ = ['CPUPlace', 'DataParallel', 'ParamAttr', 'Size', 'Tensor', 'abs', 'abs_', 'acos', 'acos_', 'acosh', 'acosh_', 'add', 'add_', 'add_n', 'addmm', 'addmm_', 'all', 'allclose', 'amax', 'amin', 'amp', 'angle', 'any', 'arange', 'argmax', 'argmin', 'argsort', 'as_complex', 'as_real', 'asin', 'asin_', 'asinh', 'asinh_', 'assign', 'atan', 'atan2', 'atan_', 'atanh', 'atanh_', 'autograd', 'bernoulli', 'bincount', 'bitwise_and', 'bitwise_and_', 'bitwise_not', 'bitwise_not_', 'bitwise_or', 'bitwise_or_', 'bitwise_xor', 'bitwise_xor_', 'bmm', 'bool', 'broadcast_shape', 'broadcast_tensors', 'broadcast_to', 'bucketize', 'cast', 'cast_', 'cat', 'cdist', 'ceil', 'ceil_', 'cholesky', 'chunk', 'clamp', 'clamp_', 'clip', 'clip_', 'clone', 'column_stack', 'compat', 'complex', 'complex128', 'complex64', 'concat', 'concatenate', 'conj', 'copysign', 'copysign_', 'cos', 'cos_', 'cosh', 'cosh_', 'count_nonzero', 'create_parameter', 'crop', 'cross', 'cummax', 'cummin', 'cumprod', 'cumprod_', 'cumsum', 'cumsum_', 'cumulative_trapezoid', 'deg2rad', 'device', 'diag', 'diag_embed', 'diagflat', 'diagonal', 'diff', 'digamma', 'digamma_', 'disable_static', 'dist', 'distributed', 'distribution', 'div', 'div_', 'divide', 'divide_', 'dot', 'dtype', 'e', 'eigvalsh', 'einsum', 'empty', 'empty_like', 'enable_grad', 'eq', 'equal', 'equal_all', 'erf', 'erf_', 'erfinv', 'erfinv_', 'exp', 'exp_', 'expand', 'expand_as', 'expm1', 'expm1_', 'eye', 'fft', 'fill_diagonal_tensor', 'fill_diagonal_tensor_', 'finfo', 'flatten', 'flatten_', 'flip', 'float16', 'float32', 'float64', 'floor', 'floor_', 'floor_divide', 'floor_divide_', 'floor_mod', 'floor_mod_', 'fmax', 'fmin', 'frac', 'frac_', 'from_dlpack', 'full', 'full_like', 'gammaln', 'gammaln_', 'gather', 'gather_nd', 'gcd', 'gcd_', 'ge', 'geometric', 'get_default_dtype', 'get_device', 'get_flags', 'get_rng_state', 'grad', 'greater', 'greater_equal', 'greater_than', 'gt', 'heaviside', 'histogram', 'hstack', 'hypot', 'hypot_', 'i0', 'i0_', 'i0e', 'i1', 'i1e', 'iinfo', 'imag', 'in_dynamic_mode', 'increment', 'incubate', 'index_add', 'index_add_', 'index_fill', 'index_fill_', 'index_put', 'index_put_', 'index_sample', 'index_select', 'inf', 'inner', 'int16', 'int32', 'int64', 'int8', 'inverse', 'io', 'is_compiled_with_cuda', 'is_compiled_with_custom_device', 'is_compiled_with_rocm', 'is_compiled_with_xpu', 'is_complex', 'is_empty', 'is_floating_point', 'is_grad_enabled', 'is_integer', 'is_tensor', 'isclose', 'isfinite', 'isin', 'isinf', 'isnan', 'isreal', 'jit', 'kron', 'kthvalue', 'lcm', 'lcm_', 'le', 'lerp', 'lerp_', 'less', 'less_equal', 'less_than', 'lgamma', 'lgamma_', 'linalg', 'linspace', 'load', 'log', 'log10', 'log10_', 'log1p', 'log1p_', 'log2', 'log2_', 'log_', 'logaddexp', 'logcumsumexp', 'logical_and', 'logical_and_', 'logical_not', 'logical_not_', 'logical_or', 'logical_or_', 'logical_xor', 'logical_xor_', 'logit', 'logit_', 'logspace', 'logsumexp', 'lt', 'masked_fill', 'masked_fill_', 'masked_scatter', 'masked_scatter_', 'masked_select', 'matmul', 'matrix_transpose', 'max', 'maximum', 'mean', 'median', 'meshgrid', 'metric', 'min', 'minimum', 'mm', 'mod', 'mod_', 'mode', 'moveaxis', 'mul', 'mul_', 'multinomial', 'multiplex', 'multiply', 'multiply_', 'mv', 'nan', 'nan_to_num', 'nan_to_num_', 'nanmean', 'nansum', 'ne', 'neg', 'neg_', 'newaxis', 'nn', 'no_grad', 'nonzero', 'norm', 'normal', 'not_equal', 'numel', 'ones', 'ones_like', 'onnx', 'optimizer', 'outer', 'permute', 'pi', 'poisson', 'polar', 'polygamma', 'polygamma_', 'pow', 'pow_', 'prod', 'put_along_axis', 'put_along_axis_', 'quantile', 'rad2deg', 'rand', 'rand_like', 'randint', 'randint_like', 'randn', 'randn_like', 'randperm', 'rank', 'real', 'reciprocal', 'reciprocal_', 'recompute', 'regularizer', 'remainder', 'remainder_', 'renorm', 'renorm_', 'repeat_interleave', 'reshape', 'reshape_', 'roll', 'rot90', 'round', 'round_', 'row_stack', 'rsqrt', 'rsqrt_', 'save', 'scale', 'scale_', 'scatter', 'scatter_', 'scatter_nd', 'scatter_nd_add', 'searchsorted', 'seed', 'set_default_dtype', 'set_device', 'set_flags', 'set_grad_enabled', 'set_printoptions', 'set_rng_state', 'sgn', 'shape', 'shard_index', 'sigmoid', 'sigmoid_', 'sign', 'sin', 'sin_', 'sinc', 'sinc_', 'sinh', 'sinh_', 'slice', 'sort', 'sparse', 'split', 'sqrt', 'sqrt_', 'square', 'square_', 'squeeze', 'squeeze_', 'stack', 'standard_gamma', 'standard_normal', 'stanh', 'static', 'std', 'strided_slice', 'sub', 'sub_', 'subtract', 'subtract_', 'sum', 'summary', 'swapaxes', 'swapdims', 't', 't_', 'take', 'take_along_axis', 'tan', 'tan_', 'tanh', 'tanh_', 'tensor_split', 'tensordot', 'tile', 'to_dlpack', 'to_static', 'to_tensor', 'tolist', 'topk', 'trace', 'transpose', 'transpose_', 'trapezoid', 'tril', 'tril_', 'tril_indices', 'triu', 'triu_', 'triu_indices', 'trunc', 'trunc_', 'uint8', 'unbind', 'unflatten', 'unfold', 'uniform', 'unique', 'unique_consecutive', 'unsqueeze', 'unsqueeze_', 'unstack', 'vander', 'var', 'vecdot', 'view', 'view_as', 'view_as_complex', 'view_as_real', 'vision', 'vmap', 'vstack', 'where', 'zeros', 'zeros_like']
