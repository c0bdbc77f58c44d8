"""The registry: which callees and kinds of object the tracer models. Whatever it does not list is foreign.

A foreign callee is called back on every run (see `effects`), and a foreign object is touched only by callbacks.
"""

from __future__ import annotations

import abc
import argparse
import collections
import contextvars
import dataclasses
import datetime
import enum
import functools
import inspect
import operator
import os
import re
import sys
import threading
import types
import typing
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.jit._errors import is_standard

F = TypeVar("F", bound=Callable[..., object])

PRELUDE = "jitgraph.jit._python.prelude"
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def is_in(module: str, packages: frozenset[str]) -> bool:
    while module and module not in packages:
        module = module.rpartition(".")[0]
    return bool(module)


def module_of(value: object) -> str:
    """The module that defines a function or class. `functools.wraps` does not fool it."""
    if type(value) is types.FunctionType:
        return str(value.__globals__.get("__name__", ""))
    module = getattr(value, "__module__", None)
    return module if isinstance(module, str) else type(value).__module__


def is_frozen(kind: type) -> bool:
    """Whether nothing can be set on this class, as on those that are built in."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE) or not kind.__flags__ & _HEAP_TYPE


# Code

# Ours. The classes in these keep Python state, so their methods are traced like the user's.
_STATEFUL = frozenset(
    f"jitgraph.{name}" for name in "nn optimizer distribution distributed _ranks regularizer metric amp vision".split()
)
_TRACED_WHOLE = frozenset({PRELUDE})
_OUR_FOREIGN = words("jitgraph.io jitgraph._checkpoint jitgraph.distributed._spawn jitgraph.optimizer._lbfgs_search")
_OUR_SETTINGS = words("enable_to_static export load save set_flags set_global_initializer set_printoptions stats")

_TRACED_STANDARD = words("abc collections collections.abc _collections_abc contextlib dataclasses functools types")

# Python packages are traced like the user's code, except these, which compute and report outside tensors.
_FOREIGN_PACKAGES = words(
    "numpy scipy sklearn pandas matplotlib PIL cv2 h5py numba tqdm rich loguru tensorboard tensorboardX visualdl "
    "wandb mlflow psutil mpi4py yaml"
)


def make_foreign(packages: Iterable[str]) -> None:
    global _FOREIGN_PACKAGES
    _FOREIGN_PACKAGES |= frozenset(packages)
    _kind_of.cache_clear()


def is_library(value: object) -> bool:
    """Whether `value` is ours, and reaches the outside only through the trace."""
    module = module_of(value)
    return module.partition(".")[0] == "jitgraph" and not is_in(module, _OUR_FOREIGN)


def changes_settings(function: object) -> bool:
    """Whether one of our functions reads or changes files or settings, which no program can do for it."""
    name = getattr(function, "__name__", None)
    return name in _OUR_SETTINGS and is_library(function) and module_of(function) != "jitgraph._core.state"


def is_stateful(function: types.FunctionType) -> bool:
    """Whether one of our functions would look at the attributes of a layer or a like object that it is given."""
    return is_in(module_of(inspect.unwrap(function)), _STATEFUL | {"jitgraph._tensor"})


def is_traced(function: types.FunctionType) -> bool:
    """Whether `function` is rewritten, so that everything that it does goes through the tracer."""
    module = module_of(function)
    if module.partition(".")[0] == "jitgraph":
        if type(wrapped := vars(function).get("__wrapped__")) is types.FunctionType:
            return is_traced(wrapped)
        is_top_level = function.__code__.co_qualname == function.__code__.co_name
        return module in _TRACED_WHOLE or (is_library(function) and is_in(module, _STATEFUL) and not is_top_level)
    if is_standard(function.__code__.co_filename):
        return module in _TRACED_STANDARD or module == "typing"
    return not is_in(module, _FOREIGN_PACKAGES)


def is_foreign_module(module: types.ModuleType) -> bool:
    file = vars(module).get("__file__")
    is_standard_module = is_standard(file) if file else getattr(module.__spec__, "origin", None) == "built-in"
    return is_standard_module or is_in(module.__name__, _FOREIGN_PACKAGES)


# Objects


class Kind(enum.Enum):
    VALUE = enum.auto()  # immutable, and guarded by its value
    CONSTANT = enum.auto()  # guarded by its identity
    CONTAINER = enum.auto()  # a built-in whose content is guarded when it is read, and journaled when it is written
    RECORD = enum.auto()  # an instance of a traced class: its attributes are guarded and journaled
    LIBRARY = enum.auto()  # ours, and reaches its own state through the trace
    FOREIGN = enum.auto()


ATOMS = frozenset({type(None), bool, int, float, str, bytes, complex, range, types.EllipsisType})
MUTABLE_CONTAINERS: tuple[type, ...] = (list, dict, set, collections.deque, np.ndarray)

_VALUES = (*ATOMS, frozenset, np.generic, datetime.date, datetime.time, datetime.timedelta, inspect.Parameter)
_VALUE_MODULES = words("fractions decimal pathlib")
_CONSTANTS = (
    *(type, types.ModuleType, enum.Enum, types.NotImplementedType, types.CodeType, types.GenericAlias, types.UnionType),
    *(
        property,
        types.DynamicClassAttribute,
        classmethod,
        staticmethod,
        functools.cached_property,
        functools.partialmethod,
    ),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.ClassMethodDescriptorType, type(vars(collections.namedtuple("_", "x"))["x"]), type(functools.cache(len))),
    *(np.dtype, np.ufunc, type(np.sum), np.finfo, np.iinfo, type(np.s_), type(np.r_), type(np.c_), type(np.mgrid)),
    *(type(np.ogrid), re.Pattern, re.Match, inspect.Signature, typing.TypeVar, dataclasses.Field),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller),
)
_MODELLED_BASES = (
    *(object, tuple, slice, super, list, dict, collections.OrderedDict, collections.defaultdict, types.SimpleNamespace),
    *(types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.MethodWrapperType, types.CellType),
    *(functools.partial, threading.local, abc.ABC, typing.Generic, typing.Protocol, *argparse.Namespace.__mro__),
)
_NAMESPACES = (types.SimpleNamespace, threading.local, argparse.Namespace)
_EXACT_CONTAINERS = (set, collections.deque, np.ndarray, contextvars.ContextVar, type(os.environ), np.errstate)


def kind_of(cls: type) -> Kind:
    """How the instances of a class are modelled."""
    return _kind_of(id(cls), cls)  # a metaclass may make unlike classes equal


@functools.lru_cache(maxsize=4096)
def _kind_of(identity: int, cls: type) -> Kind:
    if issubclass(cls, _CONSTANTS) or cls.__module__ == "typing":
        return Kind.CONSTANT
    if issubclass(cls, np.void):  # a row of a structured array, whose memory it shares
        return Kind.FOREIGN
    if issubclass(cls, _VALUES) or is_in(cls.__module__, _VALUE_MODULES):
        return Kind.VALUE
    if issubclass(cls, Tensor):
        return Kind.LIBRARY
    if cls in _EXACT_CONTAINERS or cls in _MODELLED_BASES or issubclass(cls, BaseException | tuple):
        return Kind.RECORD if cls in _NAMESPACES else Kind.CONTAINER
    if is_library(cls) and not is_in(cls.__module__, _STATEFUL):
        return Kind.LIBRARY
    return (
        Kind.RECORD if all(base in _MODELLED_BASES or is_traced_class(base) for base in cls.__mro__) else Kind.FOREIGN
    )


def is_traced_class(cls: type) -> bool:
    module = cls.__module__
    if cls.__name__ == "Dataset" and module.startswith("jitgraph.io"):  # it holds nothing: the user's subclass does
        return True
    if is_frozen(cls) or is_in(module, _FOREIGN_PACKAGES | _OUR_FOREIGN):
        return False
    if type(vars(cls).get("__new__")) is types.BuiltinFunctionType:  # written in C
        return False
    loaded = sys.modules.get(module)
    return module in _TRACED_STANDARD or loaded is None or not is_foreign_module(loaded)


def has_python_state(cls: type) -> bool:
    """Whether instances of this class keep state in attributes, which only rewritten code may read."""
    return kind_of(cls) is Kind.RECORD


# Modelled callees


class Model(NamedTuple):
    """What a trace calls in place of a builtin. Unless it `takes_staged`, it is not given choices or host objects."""

    replacement: Callable[..., object]
    takes_staged: bool


MODELS: dict[int, Model] = {}
"""By the id of the function or class that each replaces."""


def models(*originals: object, takes_staged: bool = False) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        MODELS.update(dict.fromkeys(map(id, originals), Model(replacement, takes_staged)))
        return replacement

    return register
