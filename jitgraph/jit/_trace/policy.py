"""Which functions a trace rewrites, which it calls as they are, and which it cannot call at all."""

from __future__ import annotations

import builtins
import enum
import types
from typing import Any

import numpy as np

from jitgraph._core import state
from jitgraph.jit._errors import is_standard

PRELUDE = "jitgraph.jit._python.prelude"
_REWRITTEN_PACKAGES = tuple(
    f"jitgraph.{name}" for name in ("nn", "optimizer", "distribution", "distributed", "regularizer", "metric")
)
_INPUT_AND_OUTPUT = ("jitgraph.io", "jitgraph._checkpoint", "jitgraph.distributed._spawn")
_ACTING_OUTSIDE = frozenset("enable_to_static export load save set_global_initializer set_printoptions stats".split())
_REWRITTEN_STANDARD = frozenset(
    {"abc", "collections", "collections.abc", "contextlib", "dataclasses", "functools", "types", "typing"}
)
_PURE_MODULES = frozenset(
    "math cmath re string textwrap statistics fractions decimal bisect _bisect itertools numbers enum json".split()
)
_PURE_BUILTINS = frozenset(
    getattr(builtins, name)
    for name in "abs ascii bin bytes chr complex divmod float format frozenset hex int issubclass object oct ord "
    "pow repr round set slice str".split()
)
_IMPURE_NUMPY = frozenset(
    "copyto fill_diagonal fromfile genfromtxt load loadtxt memmap place put put_along_axis putmask save savetxt "
    "savez savez_compressed set_printoptions seterr at".split()
)


def module_of(value: Any) -> str:
    """The module that defines a function or class. `functools.wraps` does not fool it."""
    if type(value) is types.FunctionType:
        return str(value.__globals__.get("__name__", ""))
    return getattr(value, "__module__", None) or type(value).__module__


def is_library(value: Any) -> bool:
    """Whether `value` is ours, and reaches the outside only through the trace."""
    module = module_of(value)
    return module.partition(".")[0] == "jitgraph" and not module.startswith(_INPUT_AND_OUTPUT)


def acts_outside(function: Any) -> bool:
    """Whether one of our functions reads or changes files or settings, which no program can do for it."""
    if type(function) is not types.FunctionType or function is state.load:  # a namesake, which the trace follows
        return False
    return function.__name__ in _ACTING_OUTSIDE and is_library(function)


def is_rewritten(function: types.FunctionType) -> bool:
    """User code is rewritten, and so are the methods of our layers and optimizers, which hold Python state."""
    module = module_of(function)
    if module.partition(".")[0] == "jitgraph":
        wrapped = function.__dict__.get("__wrapped__")
        if type(wrapped) is types.FunctionType:
            return is_rewritten(wrapped)
        name = function.__code__.co_qualname
        return module == PRELUDE or (module.startswith(_REWRITTEN_PACKAGES) and "." in name)
    if is_standard(function.__code__.co_filename):
        return module in _REWRITTEN_STANDARD
    return module.partition(".")[0] != "numpy"


def has_python_state(kind: type) -> bool:
    """Whether instances of this class keep state in attributes, which only rewritten code may read."""
    if not kind.__flags__ & (1 << 9) or issubclass(kind, enum.Enum | type | tuple | BaseException):  # not a heap type
        return False
    return kind.__module__.startswith(_REWRITTEN_PACKAGES) or not (is_library(kind) or is_pure(kind))


def is_pure(function: Any) -> bool:
    """Whether a function from outside jitgraph depends only on its arguments, and changes nothing."""
    if isinstance(function, np.ufunc):
        return True
    module = module_of(function)
    if module == "builtins":
        return function in _PURE_BUILTINS
    if module.partition(".")[0] == "numpy":
        return not module.startswith("numpy.random") and getattr(function, "__name__", "") not in _IMPURE_NUMPY
    return module in _PURE_MODULES
