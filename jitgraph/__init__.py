"""A JIT compiler for eager models with Paddle's API: gradients of any order, and one native CPU call."""

# ruff: noqa: F403, F405
# `name as name` tells type checkers that the name is public.
import importlib as _importlib
import os as _os
import typing as _typing

from jitgraph import autograd as autograd
from jitgraph import device as device
from jitgraph import fft as fft
from jitgraph import linalg as linalg
from jitgraph import sparse as sparse
from jitgraph._core import state as _state
from jitgraph._core.dtypes import dtype as dtype
from jitgraph._core.dtypes import get_default_dtype as get_default_dtype
from jitgraph._core.dtypes import set_default_dtype as set_default_dtype
from jitgraph._core.places import CPUPlace as CPUPlace
from jitgraph._core.places import disable_static as disable_static
from jitgraph._core.places import in_dynamic_mode as in_dynamic_mode
from jitgraph._core.random import seed as seed
from jitgraph._core.tensor import Size as Size
from jitgraph._core.tensor import Tensor as Tensor
from jitgraph._tensor import members as _members
from jitgraph._tensor.creation import *
from jitgraph._tensor.diagonals import *
from jitgraph._tensor.einsum import *
from jitgraph._tensor.elementwise import *
from jitgraph._tensor.in_place import increment as increment
from jitgraph._tensor.indexing import *
from jitgraph._tensor.interchange import from_dlpack as from_dlpack
from jitgraph._tensor.interchange import set_printoptions as set_printoptions
from jitgraph._tensor.interchange import to_dlpack as to_dlpack
from jitgraph._tensor.joining import *
from jitgraph._tensor.limits import finfo as finfo
from jitgraph._tensor.limits import iinfo as iinfo
from jitgraph._tensor.logic import *
from jitgraph._tensor.matrices import cholesky as cholesky
from jitgraph._tensor.matrices import inverse as inverse
from jitgraph._tensor.members import is_complex as is_complex
from jitgraph._tensor.members import is_floating_point as is_floating_point
from jitgraph._tensor.members import is_integer as is_integer
from jitgraph._tensor.members import tolist as tolist
from jitgraph._tensor.norms import *
from jitgraph._tensor.products import *
from jitgraph._tensor.reductions import *
from jitgraph._tensor.sampling import *
from jitgraph._tensor.shapes import *
from jitgraph._tensor.sorting import *
from jitgraph.autograd import enable_grad as enable_grad
from jitgraph.autograd import grad as grad
from jitgraph.autograd import is_grad_enabled as is_grad_enabled
from jitgraph.autograd import no_grad as no_grad
from jitgraph.autograd import set_grad_enabled as set_grad_enabled
from jitgraph.device import *

__version__ = "0.1.0"

_members.attach()

bool, uint8, int8, int16 = dtype.BOOL, dtype.UINT8, dtype.INT8, dtype.INT16
int32, int64, float16, float32, float64 = dtype.INT32, dtype.INT64, dtype.FLOAT16, dtype.FLOAT32, dtype.FLOAT64
pi, e, inf, nan, newaxis = 3.141592653589793, 2.718281828459045, float("inf"), float("nan"), None
clamp, mul, sub, div = clip, multiply, subtract, divide

# These are imported when they are first used, which keeps `import jitgraph` quick.
_SUBMODULES = (
    "amp compat distributed distribution incubate io jit metric nn onnx optimizer regularizer static vision"
).split()
_LAZY = {
    "DataParallel": "distributed",
    "ParamAttr": "nn._parameters",
    "create_parameter": "nn._parameters",
    "load": "_checkpoint",
    "save": "_checkpoint",
    "to_static": "jit",
}

if _typing.TYPE_CHECKING:
    from jitgraph import compat as compat
    from jitgraph import distribution as distribution
    from jitgraph import incubate as incubate
    from jitgraph import jit as jit
    from jitgraph import nn as nn
    from jitgraph import optimizer as optimizer
    from jitgraph.nn._parameters import ParamAttr as ParamAttr
    from jitgraph.nn._parameters import create_parameter as create_parameter

_INTERNAL = ("codegen", "ir", "passes")
__all__ = sorted({*_SUBMODULES, *_LAZY, *(name for name in globals() if name[0] != "_" and name not in _INTERNAL)})


def __getattr__(name: str) -> _typing.Any:
    if name not in _SUBMODULES and name not in _LAZY:
        raise AttributeError(f"module 'jitgraph' has no attribute {name!r}")
    with _state.outside_capture():
        module = _importlib.import_module(f"jitgraph.{_LAZY.get(name, name)}")
    return globals().setdefault(name, getattr(module, name) if name in _LAZY else module)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if _os.environ.get("PMI_SIZE", "1") != "1":  # one of several ranks, which would wait for ever if this one failed
    _importlib.import_module("jitgraph.distributed._world").end_job_on_error()
