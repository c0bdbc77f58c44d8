"""The registry: which callees and kinds of object the tracer models. Whatever it does not list is foreign.

A foreign callee is called back on every run, and a foreign object is touched only by callbacks.
"""

from __future__ import annotations

import abc
import argparse
import builtins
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
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.ir.caching import cached_property
from jitgraph.jit._errors import is_standard

F = TypeVar("F", bound=Callable[..., object])

PRELUDE = "jitgraph.jit._python.prelude"
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _is_in(module: str, packages: frozenset[str]) -> bool:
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
_OUR_FOREIGN = _names("jitgraph.io jitgraph._checkpoint jitgraph.distributed._spawn jitgraph.optimizer._lbfgs_search")
_OUR_SETTINGS = _names("enable_to_static export load save set_flags set_global_initializer set_printoptions stats")

_TRACED_STANDARD = _names("abc collections collections.abc _collections_abc contextlib dataclasses functools types")

# Python packages are traced like the user's code, except these, which compute and report outside tensors.
_FOREIGN_PACKAGES = _names(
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
    return module.partition(".")[0] == "jitgraph" and not _is_in(module, _OUR_FOREIGN)


def changes_settings(function: object) -> bool:
    """Whether one of our functions reads or changes files or settings, which no program can do for it."""
    name = getattr(function, "__name__", None)
    return name in _OUR_SETTINGS and is_library(function) and module_of(function) != "jitgraph._core.state"


def is_stateful(function: types.FunctionType) -> bool:
    """Whether one of our functions would look at the attributes of a layer or a like object that it is given."""
    return _is_in(module_of(inspect.unwrap(function)), _STATEFUL | {"jitgraph._tensor"})


def is_traced(function: types.FunctionType) -> bool:
    """Whether `function` is rewritten, so that everything that it does goes through the tracer."""
    module = module_of(function)
    if module.partition(".")[0] == "jitgraph":
        if type(wrapped := vars(function).get("__wrapped__")) is types.FunctionType:
            return is_traced(wrapped)
        is_top_level = function.__code__.co_qualname == function.__code__.co_name
        return module in _TRACED_WHOLE or (is_library(function) and _is_in(module, _STATEFUL) and not is_top_level)
    if is_standard(function.__code__.co_filename):
        return module in _TRACED_STANDARD or module == "typing"
    return not _is_in(module, _FOREIGN_PACKAGES)


def is_foreign_module(module: types.ModuleType) -> bool:
    file = vars(module).get("__file__")
    is_standard_module = is_standard(file) if file else getattr(module.__spec__, "origin", None) == "built-in"
    return is_standard_module or _is_in(module.__name__, _FOREIGN_PACKAGES)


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
_VALUE_MODULES = _names("fractions decimal pathlib")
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
    if issubclass(cls, _VALUES) or _is_in(cls.__module__, _VALUE_MODULES):
        return Kind.VALUE
    if issubclass(cls, Tensor):
        return Kind.LIBRARY
    if cls in _EXACT_CONTAINERS or cls in _MODELLED_BASES or issubclass(cls, BaseException | tuple):
        return Kind.RECORD if cls in _NAMESPACES else Kind.CONTAINER
    if is_library(cls) and not _is_in(cls.__module__, _STATEFUL):
        return Kind.LIBRARY
    return (
        Kind.RECORD if all(base in _MODELLED_BASES or is_traced_class(base) for base in cls.__mro__) else Kind.FOREIGN
    )


def is_traced_class(cls: type) -> bool:
    module = cls.__module__
    if cls.__name__ == "Dataset" and module.startswith("jitgraph.io"):  # it holds nothing: the user's subclass does
        return True
    if is_frozen(cls) or _is_in(module, _FOREIGN_PACKAGES | _OUR_FOREIGN):
        return False
    if type(vars(cls).get("__new__")) is types.BuiltinFunctionType:  # written in C
        return False
    loaded = sys.modules.get(module)
    return module in _TRACED_STANDARD or loaded is None or not is_foreign_module(loaded)


def has_python_state(cls: type) -> bool:
    """Whether instances of this class keep state in attributes, which only rewritten code may read."""
    return kind_of(cls) is Kind.RECORD


# Foreign callees


class Effect(enum.Enum):
    PURE = enum.auto()  # depends on its arguments alone, and changes nothing
    VOLATILE = enum.auto()  # changes nothing, but reads more than its arguments
    MUTATING = enum.auto()  # depends on its arguments alone, and may change them
    EXTERNAL = enum.auto()  # acts on the world, but neither changes its arguments nor keeps them
    UNKNOWN = enum.auto()

    @cached_property
    def spares_arguments(self) -> bool:
        return self not in (Effect.MUTATING, Effect.UNKNOWN)

    @cached_property
    def is_repeatable(self) -> bool:
        return self not in (Effect.EXTERNAL, Effect.UNKNOWN)


class _Rule(NamedTuple):
    """The effect of the callees in some modules, or of the methods of some classes, and the names that differ."""

    effect: Effect
    exceptions: Mapping[Effect, frozenset[str]] = {}

    def __call__(self, name: str) -> Effect:
        return next((effect for effect, names in self.exceptions.items() if name in names), self.effect)


_IN_PLACE = " ".join(
    f"i{name} __i{name}__" for name in _names("add sub mul matmul truediv floordiv mod pow or xor and")
)
_WRITERS = _names(
    f"{_IN_PLACE} ilshift irshift iconcat setitem delitem __setitem__ __delitem__ add append appendleft clear "
    "difference_update discard extend extendleft fill insert intersection_update move_to_end partition pop popitem "
    "popleft put remove resize reverse rotate setdefault setfield setflags sort subtract "
    "symmetric_difference_update update"
)
_SAMPLING = _Rule(Effect.EXTERNAL, {Effect.UNKNOWN: _names("shuffle permuted")})
_NUMPY = _Rule(
    Effect.PURE,
    {
        Effect.MUTATING: _names("at copyto fill_diagonal place put put_along_axis putmask"),
        Effect.VOLATILE: _names("array2string array_repr array_str"),
        Effect.EXTERNAL: _names(
            "dump fromfile genfromtxt get_printoptions geterr load loadtxt memmap printoptions save savetxt savez "
            "savez_compressed set_printoptions seterr tofile"
        ),
    },
)
_MODULES: dict[str, _Rule] = {
    module: rule
    for modules, rule in {
        "math _math_integer cmath re string textwrap fractions decimal numbers enum": _Rule(Effect.PURE),
        "keyword unicodedata itertools": _Rule(Effect.PURE),
        "statistics": _Rule(Effect.PURE, {Effect.EXTERNAL: _names("samples")}),
        "json": _Rule(Effect.PURE, {Effect.EXTERNAL: _names("dump load")}),
        "_operator": _Rule(Effect.PURE, {Effect.MUTATING: _WRITERS - {"add"}, Effect.UNKNOWN: _names("call")}),
        "_bisect": _Rule(Effect.PURE, {Effect.MUTATING: _names("insort_left insort_right")}),
        "_heapq heapq": _Rule(Effect.MUTATING, {Effect.PURE: _names("nlargest nsmallest")}),
        "inspect": _Rule(Effect.VOLATILE, {Effect.UNKNOWN: _names("currentframe stack trace getouterframes")}),
        "datetime": _Rule(Effect.PURE, {Effect.EXTERNAL: _names("now today utcnow")}),
        "posixpath ntpath": _Rule(Effect.EXTERNAL, {Effect.PURE: _names("basename dirname join split splitext")}),
        "sys": _Rule(Effect.UNKNOWN, {Effect.EXTERNAL: _names("exit")}),
        "os": _Rule(Effect.EXTERNAL, {Effect.VOLATILE: _names("getenv")}),
        "numpy": _NUMPY,
        "numpy.matlib": _Rule(Effect.PURE, {Effect.EXTERNAL: _names("rand randn")}),
        "numpy.random random _random": _SAMPLING,
        "scipy.special scipy.linalg scipy.signal scipy.fft scipy.ndimage scipy.spatial.distance": _Rule(Effect.PURE),
        "scipy sklearn.metrics time logging warnings _warnings pprint pickle _pickle csv _csv tqdm matplotlib posix nt "
        "pathlib gc rich loguru tensorboard tensorboardX visualdl wandb mlflow psutil jitgraph._checkpoint": _Rule(
            Effect.EXTERNAL
        ),
        "io _io": _Rule(Effect.EXTERNAL, {Effect.UNKNOWN: _names("readinto readinto1")}),
        "builtins": _Rule(
            Effect.UNKNOWN,
            {
                Effect.PURE: _names(
                    "abs all any ascii bin bool bytes callable chr complex dict divmod enumerate float format "
                    "frozenset getattr hasattr hash hex id int isinstance issubclass iter len list max min object oct "
                    "ord pow range repr reversed round set slice sorted str sum tuple type zip"
                ),
                Effect.MUTATING: _names("next setattr delattr"),
                Effect.EXTERNAL: _names("input open print"),
            },
        ),
    }.items()
    for module in modules.split()
}
_CONTAINER_METHODS = _Rule(Effect.PURE, {Effect.MUTATING: _WRITERS, Effect.EXTERNAL: _names("dump tofile")})
_OUR_OWN: dict[object, Effect] = {}


def with_effect(effect: Effect) -> Callable[[F], F]:
    """Declare the effect of a function that the tracer itself calls back."""

    def declare(function: F) -> F:
        _OUR_OWN[function] = effect
        return function

    return declare


def effect_of(function: object) -> Effect:
    name, owner = str(getattr(function, "__name__", "__call__")), getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return Effect.PURE
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType):
        return method_effect(function.__objclass__, name)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return method_effect(owner if isinstance(owner, type) else type(owner), name)
    if isinstance(function, Hashable) and function in _OUR_OWN:
        return _OUR_OWN[function]
    return _rule_for(module_of(function))(name)


@functools.lru_cache(maxsize=4096)
def method_effect(cls: type, name: str) -> Effect:
    if cls is type(os.environ):
        return Effect.VOLATILE if name in _names("get copy __getitem__ __contains__") else Effect.EXTERNAL
    if issubclass(cls, MUTABLE_CONTAINERS):
        return _CONTAINER_METHODS(name)
    if issubclass(cls, Tensor) and name.endswith("_") and not name.endswith("__"):
        return Effect.UNKNOWN
    if issubclass(cls, (*ATOMS, tuple, frozenset, slice, BaseException, Tensor, types.MappingProxyType)):
        return Effect.PURE
    rules = (_rule_for(base.__module__) for base in cls.__mro__[:-1] if base.__module__ != builtins.__name__)
    return next((rule for rule in rules if rule is not _UNLISTED), _UNLISTED)(name)


def gives_nothing(function: object) -> bool:
    """Whether a callee only reports. Its callback then needs no result, which halves its cost."""
    is_report = getattr(function, "__name__", None) in _names("debug info warn warning error critical log")
    return is_report and module_of(getattr(function, "__func__", function)) in ("logging", "warnings", "_warnings")


def is_solver(function: object, kwargs: Mapping[str, Any]) -> bool:
    """Whether a callee does nothing but call the functions that it is given, and compute."""
    names = "bisect brenth brentq curve_fit fixed_point fsolve least_squares minimize minimize_scalar newton odeint "
    is_listed = getattr(function, "__name__", None) in _names(names + "quad root root_scalar solve_bvp solve_ivp")
    may_print = not _names("disp options verbose").isdisjoint(kwargs)
    return is_listed and _is_in(module_of(function), _names("scipy")) and not may_print


def is_writer(name: str) -> bool:
    """Whether a method of this name usually changes its object."""
    return name in _WRITERS or name in ("set_value", "step", "backward") or (name.endswith("_") and name[0] != "_")


_NEED_THE_FRAME = _names(
    "_getframe breakpoint currentframe dir eval exception exec extract_stack format_exc format_stack "
    "getouterframes globals locals print_exc print_stack set_trace stack trace"
)


def cannot_be_called_back(function: object) -> bool:
    """Whether a callee looks at the code that calls it, or does something to jitgraph that no program can."""
    owner = getattr(function, "__self__", None)
    module = module_of(function if isinstance(owner, types.ModuleType | None) else type(owner))
    if _is_in(module, _names("jitgraph.io jitgraph.distributed jitgraph._ranks")) or changes_settings(function):
        return True
    is_introspective = _is_in(module, _names("builtins sys inspect traceback logging pdb"))
    return is_introspective and getattr(function, "__name__", None) in _NEED_THE_FRAME


def unknown_method_effect(name: str) -> Effect:
    """What a method may do to its arguments, on an object whose class only a run can tell."""
    is_familiar = name not in _WRITERS and any(hasattr(cls, name) for cls in (np.ndarray, str, dict))
    return Effect.EXTERNAL if is_familiar or name in _names("write writerow info debug warning") else Effect.UNKNOWN


_UNLISTED = _Rule(Effect.UNKNOWN)


def _rule_for(module: str) -> _Rule:
    while module and module not in _MODULES:
        module = module.rpartition(".")[0]
    return _MODULES.get(module, _UNLISTED)


_HANDS_BACK = _names("random _random numpy.random tqdm itertools _operator _bisect _heapq heapq inspect")
_COLLECTORS = _names("dict enumerate iter list max min reversed sorted tuple zip")


def hands_back(function: object) -> bool:
    """Whether the results of a callee may be the very objects that it was given, or the items of those."""
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, types.ModuleType)
    module = module_of(type(owner) if is_method else function)
    return _is_in(module, _HANDS_BACK) or (module == "builtins" and getattr(function, "__name__", "") in _COLLECTORS)


def _positional_outs(function: object, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if isinstance(function, np.ufunc):
        return args[function.nin :]
    if len(args) < 2:
        return ()
    owner, module = getattr(function, "__self__", None), module_of(function)
    home: Any
    if isinstance(owner, np.ndarray):  # its methods take what NumPy's functions of the same name take
        home, args = np, (owner, *args)
    elif module.startswith("numpy.random") and owner is not None:
        home, args = type(owner), (owner, *args)
    elif module.startswith(("numpy", "scipy.ndimage")):
        home = np if module.startswith("numpy") else sys.modules[module]
    else:
        return ()
    place = _place_of_out(home, getattr(function, "__name__", ""))
    return () if place is None else args[place : place + 1]


@functools.cache
def _place_of_out(home: Hashable, name: str) -> int | None:
    try:
        parameters = inspect.signature(vars(home)[name]).parameters.values()
    except (KeyError, TypeError, ValueError):
        return None
    names = [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    return next((place for place, name in enumerate(names) if name in ("out", "output")), None)


def outs_of(function: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments that a call is told to put its results in, or is allowed to overwrite."""
    outs = _positional_outs(function, args)
    for key, value in kwargs.items():
        if key in ("out", "output"):
            outs += value if type(value) is tuple else (value,)
        elif key.startswith("overwrite") and value is not False:
            outs += (*args, *kwargs.values())
    if function is np.nan_to_num and (args[1] if len(args) > 1 else kwargs.get("copy")) is False:
        outs += args[:1] or (kwargs.get("x"),)
    return [out for out in outs if out is not None and not isinstance(out, type | np.dtype)] if outs else []


def effect_of_call(function: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Effect:
    """A function that is otherwise pure writes to an `out` array, or to one that it is allowed to overwrite."""
    effect = effect_of(function)
    if not outs_of(function, args, kwargs):
        return effect
    return Effect.MUTATING if effect.is_repeatable else Effect.UNKNOWN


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
