"""A JIT compiler for eager models with Paddle's API: gradients of any order, and one native CPU call."""

# ruff: noqa: F401
import importlib as _importlib
import math as _math
import os as _os
import typing as _typing

from jitgraph import _api, _flags, _tensor, autograd, device, fft, geometric, linalg, sparse
from jitgraph._core import dtypes as _dtypes
from jitgraph._core import places as _places
from jitgraph._core import random as _random
from jitgraph._core import state as _state
from jitgraph._core import tensor as _core_tensor

__version__ = "0.1.0"


def _declare(title: str, *items: object, **named: object) -> None:
    _api.Section(title, __name__).add(*items, **named)


# The names of the layers below `_api`, which cannot declare themselves, and those that a submodule has too.
_declare("Tensors and parameters", _core_tensor.Tensor, _core_tensor.Size)
_declare("Data types", _dtypes.dtype, _dtypes.get_default_dtype, _dtypes.set_default_dtype)
_declare("Data types", **{member.name.lower(): member for member in _dtypes.dtype})
_declare("Constants", e=_math.e, inf=_math.inf, nan=_math.nan, newaxis=None, pi=_math.pi)
_declare("Random numbers", _random.seed)
_declare("Device and mode", _places.CPUPlace, _places.disable_static, _places.in_dynamic_mode)
_declare("Device and mode", device.get_device, device.set_device)
_declare("Device and mode", **{name: item for name, item in vars(device).items() if name.startswith("is_compiled")})
_declare("[Gradients](gradients.md)", autograd.grad, autograd.enable_grad, autograd.no_grad)
_declare(
    "[Gradients](gradients.md)", autograd.is_grad_enabled, autograd.set_grad_enabled, autograd.recompute, autograd.vmap
)

# These are imported when they are first used, which keeps `import jitgraph` quick.
_SUBMODULES = (
    "amp compat distributed distribution incubate io jit metric nn onnx optimizer regularizer static vision"
).split()
_LAZY = {  # each with its module, and its section of the reference
    "DataParallel": ("distributed", "[Data parallelism](distributed.md)"),
    "ParamAttr": ("nn._parameters", "Tensors and parameters"),
    "create_parameter": ("nn._parameters", "Tensors and parameters"),
    "load": ("_checkpoint", "[Checkpoints](checkpoints.md)"),
    "save": ("_checkpoint", "[Checkpoints](checkpoints.md)"),
    "summary": ("nn._summary", "Tensors and parameters"),
    "to_static": ("jit", "[Compiling](what-compiles.md)"),
}

__all__ = sorted({*_api.export(globals()), *_SUBMODULES, *_LAZY} - {"codegen", "ir", "passes"})


def __getattr__(name: str) -> _typing.Any:
    if name not in _SUBMODULES and name not in _LAZY:
        raise AttributeError(f"module 'jitgraph' has no attribute {name!r}")
    with _state.outside_capture():
        module = _importlib.import_module(f"jitgraph.{_LAZY[name][0] if name in _LAZY else name}")
    return globals().setdefault(name, getattr(module, name) if name in _LAZY else module)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if _os.environ.get("PMI_SIZE", "1") != "1":  # one of several ranks, which would wait for ever if this one failed
    _importlib.import_module("jitgraph._ranks.world").end_job_on_error()
