"""What a foreign callee may do: to the world, and to its arguments. One that is not listed may do anything."""

from __future__ import annotations

import builtins
import csv
import enum
import functools
import inspect
import itertools
import os
import sys
import types
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.ir.caching import cached_property
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, changes_settings, is_in, module_of, words

F = TypeVar("F", bound=Callable[..., object])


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


_IN_PLACE = " ".join(f"i{name} __i{name}__" for name in words("add sub mul matmul truediv floordiv mod pow or xor and"))
_WRITERS = words(
    f"{_IN_PLACE} ilshift irshift iconcat setitem delitem __setitem__ __delitem__ add append appendleft clear "
    "difference_update discard extend extendleft fill insert intersection_update move_to_end partition pop popitem "
    "popleft put remove resize reverse rotate setdefault setfield setflags sort subtract "
    "symmetric_difference_update update"
)
# The method `set_fill_value` has the name of its property.
_MASK_WRITERS = words("fill_value harden_mask set_fill_value shrink_mask soften_mask unshare_mask")
# NumPy's callees in C whose signatures omit parameters, or are missing before NumPy 2.4.
_C_PARAMETERS = {
    **dict.fromkeys(("all", "any"), "self axis out output"),  # before NumPy 2.5, a dtype comes first
    **dict.fromkeys(("conj", "conjugate"), "self out"),
    **dict.fromkeys(("accumulate", "reduce"), "self array axis dtype out"),
    "reduceat": "self array indices axis dtype out",
    "byteswap": "self inplace",
    "concatenate": "arrays axis out",
    "dot": "a b out",
}
_SAMPLING = _Rule(Effect.EXTERNAL, {Effect.UNKNOWN: words("shuffle permuted")})
_NUMPY = _Rule(
    Effect.PURE,
    {
        Effect.MUTATING: words(
            "assign_fields_by_name at copyto enable_external_loop fill_diagonal flatten_inplace iternext ndincr place "
            "put_along_axis putmask recursive_fill_fields remove_axis remove_multi_index reset __next__"
        )
        | _MASK_WRITERS
        | _WRITERS - words("add append insert partition resize sort subtract"),  # as functions, these make new arrays
        Effect.VOLATILE: words("array2string array_repr array_str"),
        Effect.EXTERNAL: words(
            "dump fromfile fromregex genfromtxt get_printoptions geterr load loadtxt memmap printoptions save savetxt "
            "savez savez_compressed set_printoptions seterr tofile fromtextfile openfile getbufsize setbufsize "
            "geterrcall set_default_printstyle info show show_runtime datetime64"  # a date may be "now"
        ),
        Effect.UNKNOWN: words("add_docstring add_newdoc seterrcall"),
    },
)
_SCIPY = _Rule(
    Effect.PURE,
    {
        Effect.MUTATING: words("scale_to"),
        Effect.EXTERNAL: words("choose_conv_method clarkson_woodruff_transform get_workers geterr"),
    },
)
_MODULES: dict[str, _Rule] = {
    module: rule
    for modules, rule in {
        "math _math_integer cmath re string textwrap fractions decimal numbers enum": _Rule(Effect.PURE),
        "keyword unicodedata itertools": _Rule(Effect.PURE),
        "statistics": _Rule(Effect.PURE, {Effect.EXTERNAL: words("samples")}),
        "json": _Rule(Effect.PURE, {Effect.EXTERNAL: words("dump load")}),
        "_operator": _Rule(Effect.PURE, {Effect.MUTATING: _WRITERS - {"add"}, Effect.UNKNOWN: words("call")}),
        "_bisect": _Rule(Effect.PURE, {Effect.MUTATING: words("insort_left insort_right")}),
        "_heapq heapq": _Rule(Effect.MUTATING, {Effect.PURE: words("nlargest nsmallest")}),
        "inspect": _Rule(Effect.VOLATILE, {Effect.UNKNOWN: words("currentframe stack trace getouterframes")}),
        "datetime": _Rule(Effect.PURE, {Effect.EXTERNAL: words("now today utcnow")}),
        "posixpath ntpath": _Rule(Effect.EXTERNAL, {Effect.PURE: words("basename dirname join split splitext")}),
        "sys": _Rule(Effect.UNKNOWN, {Effect.EXTERNAL: words("exit")}),
        "os": _Rule(Effect.EXTERNAL, {Effect.VOLATILE: words("getenv")}),
        "numpy": _NUMPY,
        "numpy.lib._format_impl numpy.lib.format": _Rule(
            Effect.EXTERNAL, {Effect.PURE: words("descr_to_dtype dtype_to_descr")}
        ),
        "numpy.ctypeslib numpy.distutils numpy.f2py numpy.linalg.lapack_lite": _Rule(Effect.UNKNOWN),
        "numpy.testing numpy.ma.testutils numpy.lib.npyio scipy.linalg.interpolative": _Rule(
            Effect.EXTERNAL, {Effect.UNKNOWN: words("decorate_methods measure rundocs runstring")}
        ),
        "numpy.matlib": _Rule(Effect.PURE, {Effect.EXTERNAL: words("rand randn")}),
        "numpy.random random _random": _SAMPLING,
        "scipy.special scipy.linalg scipy.signal scipy.fft scipy.ndimage scipy.spatial.distance": _SCIPY,
        "scipy sklearn.metrics time logging warnings _warnings pprint pickle _pickle csv _csv tqdm matplotlib posix nt "
        "pathlib gc rich loguru tensorboard tensorboardX visualdl wandb mlflow psutil jitgraph._checkpoint": _Rule(
            Effect.EXTERNAL
        ),
        "io _io": _Rule(Effect.EXTERNAL, {Effect.UNKNOWN: words("readinto readinto1")}),
        "builtins": _Rule(
            Effect.UNKNOWN,
            {
                Effect.PURE: words(
                    "abs all any ascii bin bool bytes callable chr complex dict divmod enumerate float format "
                    "frozenset getattr hasattr hash hex id int isinstance issubclass iter len list max min object oct "
                    "ord pow range repr reversed round set slice sorted str sum tuple type zip"
                ),
                Effect.MUTATING: words("next setattr delattr"),
                Effect.EXTERNAL: words("input open print"),
            },
        ),
    }.items()
    for module in modules.split()
}
_CONTAINER_METHODS = _Rule(
    Effect.PURE, {Effect.MUTATING: _WRITERS | _MASK_WRITERS, Effect.EXTERNAL: words("dump tofile")}
)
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
        return Effect.UNKNOWN if name.endswith("(vectorized)") else Effect.PURE  # `frompyfunc` hides any code in one
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType):
        return method_effect(function.__objclass__, name)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return method_effect(owner if isinstance(owner, type) else type(owner), name)
    if isinstance(function, Hashable) and function in _OUR_OWN:
        return _OUR_OWN[function]
    if str(getattr(function, "__qualname__", "")).startswith("MaskedArray."):  # a method in Python, unbound
        return _CONTAINER_METHODS(name)
    if type(function) is type(np.test):  # it claims the module that it tests
        return Effect.UNKNOWN
    return _rule_for(module_of(function))(name)


@functools.lru_cache(maxsize=4096)
def method_effect(cls: type, name: str) -> Effect:
    if cls is type(os.environ):
        return Effect.VOLATILE if name in words("get copy __getitem__ __contains__") else Effect.EXTERNAL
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
    is_report = getattr(function, "__name__", None) in words("debug info warn warning error critical log")
    return is_report and module_of(getattr(function, "__func__", function)) in ("logging", "warnings", "_warnings")


def is_solver(function: object, kwargs: Mapping[str, Any]) -> bool:
    """Whether a callee does nothing but call the functions that it is given, and compute."""
    names = "bisect brenth brentq curve_fit fixed_point fsolve least_squares minimize minimize_scalar newton odeint "
    is_listed = getattr(function, "__name__", None) in words(names + "quad root root_scalar solve_bvp solve_ivp")
    may_print = not words("disp options verbose").isdisjoint(kwargs)
    return is_listed and is_in(module_of(function), words("scipy")) and not may_print


def error_modes_of(function: object) -> Callable[[], object] | None:
    """What gives the error modes, other than NumPy's, that a callee may obey."""
    special, name = sys.modules.get("scipy.special"), str(getattr(function, "__name__", ""))
    is_scipys = is_in(module_of(function), words("scipy")) or getattr(special, name, None) is function
    return getattr(special, "geterr", None) if is_scipys else None


def is_writer(name: str) -> bool:
    """Whether a method of this name usually changes its object."""
    return name in _WRITERS or name in ("set_value", "step", "backward") or (name.endswith("_") and name[0] != "_")


_NEED_THE_FRAME = words(
    "_getframe breakpoint currentframe dir eval exception exec extract_stack format_exc format_stack "
    "getouterframes globals locals print_exc print_stack set_trace stack trace"
)

# Calls that are made while tracing, or by the guards, would not see what these set.
_SCIPY_SETTINGS = words("errstate register_backend set_backend set_global_backend seterr skip_backend")


def _home_of(function: object) -> str:
    """The module of a function, or of the class of a method's object."""
    owner = getattr(function, "__self__", None)
    return module_of(function if isinstance(owner, types.ModuleType | None) else type(owner))


def cannot_be_called_back(function: object) -> bool:
    """Whether a callee looks at the code that calls it, or does something to jitgraph that no program can."""
    module = _home_of(function)
    if is_in(module, words("jitgraph.io jitgraph.distributed jitgraph._ranks")) or changes_settings(function):
        return True
    if is_in(module, words("scipy")):
        return getattr(function, "__name__", None) in _SCIPY_SETTINGS
    is_introspective = is_in(module, words("builtins sys inspect traceback logging pdb"))
    return is_introspective and getattr(function, "__name__", None) in _NEED_THE_FRAME


def unknown_method_effect(name: str) -> Effect:
    """What a method may do to its arguments, on an object whose class only a run can tell."""
    is_familiar = name not in _WRITERS and any(hasattr(cls, name) for cls in (np.ndarray, str, dict))
    return Effect.EXTERNAL if is_familiar or name in words("write writerow info debug warning") else Effect.UNKNOWN


_UNLISTED = _Rule(Effect.UNKNOWN)


def _rule_for(module: str) -> _Rule:
    while module and module not in _MODULES:
        module = module.rpartition(".")[0]
    return _MODULES.get(module, _UNLISTED)


_HANDS_BACK = words("random _random numpy.random tqdm itertools _operator _bisect _heapq heapq inspect")
_COLLECTORS = words("dict enumerate iter list max min reversed sorted tuple zip")


def hands_back(function: object) -> bool:
    """Whether the results of a callee may be the very objects that it was given, or the items of those."""
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, types.ModuleType)
    module = module_of(type(owner) if is_method else function)
    return is_in(module, _HANDS_BACK) or (module == "builtins" and getattr(function, "__name__", "") in _COLLECTORS)


def takes_every_item(function: object, runs_code: bool) -> bool:
    """Whether a list can stand in for an iterator that a callee is given. NumPy takes one for a single object."""
    if is_in(module_of(function), words("numpy scipy random _random json")):
        return getattr(function, "__name__", None) in words("fromiter genfromtxt loadtxt")
    is_lazy = is_in(module_of(function), words("tqdm rich")) or function is csv.reader
    return not (inspect.isgeneratorfunction(function) or (is_lazy and runs_code))


def calls_arguments(function: object) -> bool:
    """Whether a pure callee runs the functions that it is given, other than a `key`. The rest take them as data."""
    module = _home_of(function)
    is_caller = is_in(module, words("itertools json numpy re scipy textwrap")) and function is not itertools.repeat
    return is_caller or function is iter


def _named_positionals(function: object, args: tuple[Any, ...]) -> dict[str, Any]:
    """The positional arguments of a call of NumPy or SciPy, under the names of their parameters."""
    owner, name = getattr(function, "__self__", None), str(getattr(function, "__name__", ""))
    if name == "__call__" and owner is not None:
        return _named_positionals(owner, args)
    if type(function).__module__ == "numpy.ma.core":  # it hands its arguments on, to a ufunc or a method
        function = getattr(function, "f", None) or getattr(np.ma.MaskedArray, name, None)
    if isinstance(function, np.ufunc):
        return {"out": args[function.nin :]}
    if not isinstance(owner, types.ModuleType | type | None):
        function, args = getattr(type(owner), name, None), (owner, *args)
    if len(args) < 2:
        return {}
    if isinstance(function, types.MethodDescriptorType) and function.__objclass__ in (np.ndarray, np.ufunc):
        if name in _C_PARAMETERS:
            return dict(zip(_C_PARAMETERS[name].split(), args))
        function = vars(np).get(name)  # the other methods take what the function of the same name takes
    is_numerical = module_of(function).startswith(("numpy", "scipy")) and inspect.isroutine(function)
    return dict(zip(_parameter_names(function), args)) if is_numerical else {}


@functools.lru_cache(maxsize=4096)
def _parameter_names(function: Callable[..., object]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return _C_PARAMETERS.get(function.__name__, "").split()
    return [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]


def _may_be(flag: object, truth: bool) -> bool:
    """A flag that is no plain value may be either when the program runs."""
    return type(flag) not in (bool, int, np.bool_, types.NoneType) or bool(flag) is truth


def outs_of(function: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments that a call is told to put its results in, or is allowed to overwrite."""
    outs: tuple[Any, ...] = ()
    named, owner = {**_named_positionals(function, args), **kwargs}, getattr(function, "__self__", None)
    name = str(getattr(function, "__name__", ""))
    for key, value in named.items():
        if key in ("out", "output") or (key in ("distances", "indices") and name.startswith("distance_transform")):
            outs += value if type(value) is tuple else (value,)
        elif key.startswith("overwrite") and _may_be(value, True):
            outs += (*args, *kwargs.values())
        elif (name, key) == ("field", "val") or ((name, key) == ("byteswap", "inplace") and _may_be(value, True)):
            outs += args[:1] if owner is None else (owner,)
        elif key == "copy" and name.startswith(("nan_to_num", "fix_invalid", "masked_")) and _may_be(value, False):
            outs += (named.get("x"), named.get("a"), *args[:1])
    return [out for out in outs if out is not None and not isinstance(out, type | np.dtype)] if outs else []


def effect_of_call(function: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Effect:
    """A function that is otherwise pure writes to an `out` array, or to one that it is allowed to overwrite."""
    effect = effect_of(function)
    if not outs_of(function, args, kwargs):
        return effect
    return Effect.MUTATING if effect.is_repeatable else Effect.UNKNOWN
