"""The names that exist only for older Paddle code."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import jitgraph
from jitgraph._core.parameter import Parameter
from jitgraph._core.places import Device, require_cpu
from jitgraph.compat._paths import PLACEHOLDERS, lacks, public_home
from jitgraph.compat._placeholders import placeholder
from jitgraph.ir.composites.definition import prim

PADDLE_VERSION = "3.3.1"

# In Paddle's eager mode, every tensor is an instance of these.
_TENSOR_ALIASES = {f"paddle.{module}.Variable" for module in ("static", "base", "framework")}

MISSING_METHODS = set(
    "apply apply_ as_strided baddbmm bfloat16 bitwise_left_shift bitwise_right_shift data_ptr frexp gammainc grad_fn "
    "ldexp nanmedian nanquantile nextafter pin_memory "
    "scatter_add scatter_reduce select_scatter slice_scatter stft stride strides to_dense to_sparse_csr".split()
)


def fallback(owner: str) -> Callable[[str], Any]:
    """The `__getattr__` of the module at the path `owner`: it finds Paddle's files, and says why a name is missing."""

    def find(name: str) -> Any:
        path = f"{owner}.{name}"
        if path in _TENSOR_ALIASES:
            return jitgraph.Tensor
        if path in PLACEHOLDERS:
            return placeholder(path)
        if public_home(path) is None:
            raise AttributeError(lacks(path))
        return _internal_module(path)

    return find


@functools.cache
def _internal_module(path: str) -> ModuleType:
    """What stands for the file of Paddle's at `path`: a module with the names of its public one."""
    public = importlib.import_module(str(public_home(path)))
    members = {name: getattr(public, name) for name in public.__all__}
    if path == "paddle.tensor.linalg":
        members |= {name: getattr(jitgraph.linalg, name) for name in jitgraph.linalg.__all__}
    members = {name: item for name, item in members.items() if not isinstance(item, ModuleType)}
    return package(path, **members, __all__=list(members))


def package(name: str, kind: type[ModuleType] = ModuleType, /, **members: Any) -> ModuleType:
    module = kind(name)
    vars(module).update(members, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    vars(module).setdefault("__getattr__", fallback(name))
    return module


class _TensorModule(ModuleType):
    """`paddle.tensor` holds the tensor functions, and calling it makes a tensor."""

    def __call__(self, *args: Any, **kwargs: Any) -> jitgraph.Tensor:
        return jitgraph.to_tensor(*args, **kwargs)


@contextmanager
def _dygraph_guard(place: Device = None) -> Iterator[None]:
    require_cpu(place)
    yield


def _set_prim(value: bool, print_flag: bool = False) -> None:
    prim.enabled = bool(value)
    if print_flag:
        print(f"all_prim_enabled: {prim.enabled}")


def _set_prim_eager(value: bool, print_flag: bool = False) -> None:
    """Paddle needs this switch for high orders in eager mode. Here every op has them, on or off."""
    if print_flag:
        print(f"eager_prim_enabled: {bool(value)}")


def _enable_static() -> NoReturn:
    raise NotImplementedError(f"{lacks('the static graph mode')}, which is out of scope; use paddle.jit.to_static")


def _run_check() -> None:
    """Check the installation: compile a small layer, and compare its result and gradient with eager mode's."""
    layer, x = jitgraph.nn.Linear(4, 3), jitgraph.arange(8.0).reshape([2, 4])
    eager, compiled = layer(x), jitgraph.to_static(layer, full_graph=True)(x)
    grads = [jitgraph.grad(out.square().sum(), layer.weight)[0] for out in (eager, compiled)]
    if not (jitgraph.allclose(eager, compiled, atol=1e-3) and jitgraph.allclose(grads[0], grads[1], atol=1e-2)):
        raise RuntimeError("compiled code gives other results than eager mode on this machine")
    print("jitgraph, which stands in for Paddle here, compiles and runs on this CPU.")


def _try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import the module of that name, or raise an ImportError with `err_msg`."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(err_msg or f"{module_name} is needed here; install it") from error


def names() -> dict[str, Any]:
    """What `paddle` has beyond `jitgraph`."""
    devices = {"CPUPlace": jitgraph.CPUPlace, "is_compiled_with_cuda": jitgraph.is_compiled_with_cuda}
    core = package(
        "paddle.base.core",
        _is_all_prim_enabled=lambda: prim.enabled,
        _set_prim_all_enabled=_set_prim,
        set_prim_eager_enabled=_set_prim_eager,
        **devices,
    )
    shared = {"core": core, "ParamAttr": jitgraph.ParamAttr, "in_dygraph_mode": jitgraph.in_dynamic_mode, **devices}
    framework = package(
        "paddle.framework",
        EagerParamBase=Parameter,
        in_dynamic_or_pir_mode=lambda: True,
        in_pir_mode=lambda: False,
        use_pir_api=lambda: True,
        **{name: getattr(jitgraph, name) for name in ("get_default_dtype", "in_dynamic_mode", "set_default_dtype")},
        **shared,
    )
    base = package(
        "paddle.base",
        dygraph=package("paddle.base.dygraph", guard=_dygraph_guard, no_grad=jitgraph.no_grad),
        framework=framework,
        get_flags=jitgraph.get_flags,
        set_flags=jitgraph.set_flags,
        param_attr=package("paddle.base.param_attr", ParamAttr=jitgraph.ParamAttr),
        **shared,
    )
    operators = package(
        "paddle._legacy_C_ops",
        elementwise_add=jitgraph.add,
        elementwise_mul=jitgraph.multiply,
        relu=jitgraph.nn.functional.relu,
    )
    functions = {name: item for name, item in vars(jitgraph).items() if name in jitgraph.__all__ and callable(item)}
    dlpack = package("paddle.utils.dlpack", from_dlpack=jitgraph.from_dlpack, to_dlpack=jitgraph.to_dlpack)
    major, minor, patch = PADDLE_VERSION.split(".")
    return {
        "__version__": PADDLE_VERSION,
        "version": package("paddle.version", full_version=PADDLE_VERSION, major=major, minor=minor, patch=patch),
        "_legacy_C_ops": operators,
        "base": base,
        "core": core,
        "enable_static": _enable_static,
        "framework": framework,
        "utils": package("paddle.utils", dlpack=dlpack, run_check=_run_check, try_import=_try_import),
        "tensor": package("paddle.tensor", _TensorModule, **functions, __all__=list(functions)),
    }
