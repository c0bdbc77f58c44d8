"""A JIT compiler for eager models with Paddle's API: gradients of any order, and one native CPU call."""

# ruff: noqa: F401, F403, F405
import importlib as _importlib
import os as _os
import typing as _typing

from jitgraph import autograd, device, linalg
from jitgraph._core import state as _state
from jitgraph._core.dtypes import dtype, get_default_dtype, set_default_dtype
from jitgraph._core.places import CPUPlace, disable_static, in_dynamic_mode
from jitgraph._core.random import seed
from jitgraph._core.tensor import Size, Tensor
from jitgraph._tensor import members as _members
from jitgraph._tensor.creation import *
from jitgraph._tensor.diagonals import *
from jitgraph._tensor.einsum import *
from jitgraph._tensor.elementwise import *
from jitgraph._tensor.in_place import increment
from jitgraph._tensor.indexing import *
from jitgraph._tensor.interchange import from_dlpack, set_printoptions
from jitgraph._tensor.joining import *
from jitgraph._tensor.limits import finfo, iinfo
from jitgraph._tensor.logic import *
from jitgraph._tensor.matrices import cholesky, inverse
from jitgraph._tensor.members import is_complex, is_floating_point, is_integer, tolist
from jitgraph._tensor.norms import *
from jitgraph._tensor.products import *
from jitgraph._tensor.reductions import *
from jitgraph._tensor.sampling import *
from jitgraph._tensor.shapes import *
from jitgraph._tensor.sorting import *
from jitgraph.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from jitgraph.device import *

__version__ = "0.1.0"

_members.attach()

bool, uint8, int8, int16 = dtype.BOOL, dtype.UINT8, dtype.INT8, dtype.INT16
int32, int64, float16, float32, float64 = dtype.INT32, dtype.INT64, dtype.FLOAT16, dtype.FLOAT32, dtype.FLOAT64
pi, e, inf, nan, newaxis = 3.141592653589793, 2.718281828459045, float("inf"), float("nan"), None
clamp, mul, sub, div = clip, multiply, subtract, divide

# These are imported when they are first used, which keeps `import jitgraph` quick.
_SUBMODULES = "compat distributed distribution incubate io jit metric nn onnx optimizer regularizer static".split()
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
