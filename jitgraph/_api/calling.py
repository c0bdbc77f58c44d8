"""The calling conventions that all public functions share."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, cast

from jitgraph._arguments import Choices, Kinds, Reader, overwrite
from jitgraph._core import storage
from jitgraph._core.places import require_cpu
from jitgraph._core.state import current
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir.graph import Value

Function = TypeVar("Function", bound=Callable[..., Any])

# Paddle also takes PyTorch's keywords. Each stands for the first of these that the function has.
_ALIASES = {
    "input": ("x", "arr", "values"),
    "other": ("y",),
    "tensor": ("y",),
    "tensors": ("x",),
    "obj": ("x",),
    "A": ("x",),
    "B": ("y",),
    "mat2": ("y",),
    "vec2": ("y",),
    "exponent": ("y",),
    "source": ("value",),
    "boundaries": ("sorted_sequence",),
    "dim": ("axis",),
    "dimension": ("axis",),
    "axis": ("dim",),
    "dims": ("axis", "repeat_times", "axes"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "keepdims": ("keepdim",),
    "size": ("shape", "shape_or_dtype"),
    "sizes": ("shape",),
    "dtype": ("shape_or_dtype",),
    "ord": ("p",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "end": ("stop",),
    "steps": ("num",),
    "from": ("min",),
    "to": ("max",),
    "lambd": ("lam",),
    "eps": ("epsilon",),
    "target": ("label",),
}
_COMMON = ("name", "out", "device", "requires_grad", "pin_memory")


class _Check(NamedTuple):
    """How one parameter is read."""

    position: int
    name: str
    reader: Reader
    is_optional: bool


_readers: dict[str, tuple[Reader | None, bool]] = {}  # by annotation: evaluating each once keeps imports quick


def _reader(annotation: str, namespace: dict[str, Any]) -> tuple[Reader | None, bool]:
    """What reads an argument with that annotation, if anything does, and whether it may be None."""
    if annotation not in _readers:
        required = annotation.removesuffix(" | None")
        kind = eval(required, namespace) if required.startswith("Literal[") else namespace.get(required)
        origin, details = typing.get_origin(kind), typing.get_args(kind)
        reader = details[1] if origin is Annotated else Choices(details) if origin is Literal else None
        _readers[annotation] = reader, required != annotation
    return _readers[annotation]


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names that `function` takes by position or by keyword, in order."""
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def resolve_aliases(kwargs: dict[str, Any], own: Collection[str], function: str) -> dict[str, Any]:
    """`kwargs`, with PyTorch's keywords renamed to the `own` parameters of `function` that they stand for."""
    resolved = {}
    for key, given in kwargs.items():
        meant = key if key in own else next((name for name in _ALIASES.get(key, ()) if name in own), key)
        if meant != key and (meant in kwargs or meant in resolved):
            raise ValueError(f"{function} got both `{meant}` and its alias `{key}`")
        resolved[meant] = given
    return resolved


def with_aliases(body: Function) -> Function:
    """Let a layer's constructor take PyTorch's keywords."""
    own = parameters_of(body)

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        return body(*args, **resolve_aliases(kwargs, own, "a layer"))

    return cast(Function, call)


def with_conventions(body: Function) -> Function:
    """Have the arguments of `body` read as their annotations say, and give it the aliases and the common keywords."""
    code, names, function = body.__code__, parameters_of(body), body.__name__
    own, most = frozenset(names), 2**31 if code.co_flags & inspect.CO_VARARGS else code.co_argcount
    checks = []
    for position, name in enumerate(names):
        reader, is_optional = _reader(body.__annotations__[name], body.__globals__)
        if reader is not None:
            checks.append(_Check(position if position < code.co_argcount else 2**31, name, reader, is_optional))
    kinds = first.kinds if checks and not checks[0].position and isinstance(first := checks[0].reader, Kinds) else ""
    others = checks[1:] if kinds else checks
    # With this many arguments at most, and no other keywords than these, only the first needs a look.
    plain_count = min([most, *(check.position for check in others)])
    plain_names = own - {check.name for check in checks}

    def in_full(args: tuple[Any, ...], kwargs: dict[str, Any], pending: list[_Check]) -> Any:
        if len(args) > most or not own.issuperset(kwargs):
            if len(args) == most + 1 and isinstance(args[-1], str | None):
                args, kwargs["name"] = args[:-1], args[-1]
            common = {key: kwargs.pop(key) for key in _COMMON if key in kwargs and key not in own}
            require_cpu(common.pop("device", None))
            if common.pop("pin_memory", False):
                raise ValueError("pin_memory=True needs a GPU, and jitgraph runs on the CPU only")
            return _deliver(read(args, resolve_aliases(kwargs, own, function), pending), **common)
        return read(args, kwargs, pending)

    def read(args: tuple[Any, ...], kwargs: dict[str, Any], pending: list[_Check]) -> Any:
        for position, name, reader, is_optional in pending:
            if position < len(args):
                given = args[position]
                if (given is not None or not is_optional) and (new := reader(given, function, name)) is not given:
                    args = (*args[:position], new, *args[position + 1 :])
            elif name in kwargs and (kwargs[name] is not None or not is_optional):
                kwargs[name] = reader(kwargs[name], function, name)
        return body(*args, **kwargs)

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        # Eager mode pays for each step here, so the usual call is settled with as few as can be.
        if kinds and not (
            args and isinstance(x := args[0], Tensor) and current.capture is None and x._value.dtype.kind in kinds
        ):
            return in_full(args, kwargs, checks)
        if len(args) <= plain_count:
            if not kwargs:
                return body(*args)
            if plain_names.issuperset(kwargs):
                return body(*args, **kwargs)
        return in_full(args, kwargs, others)

    return cast(Function, call)


def _deliver(result: Any, name: str | None = None, out: Any = None, requires_grad: bool = False) -> Any:
    if out is not None and isinstance(result, tuple):
        for part, place in zip(result, out, strict=True):
            overwrite(place, value_of(part), "`out`")
    elif out is not None:
        result = overwrite(out, value_of(result), "`out`")
    if requires_grad:
        result.stop_gradient = False
    if name is not None and isinstance(result, Tensor):
        result.name = name
    return result


def in_place_form(pure: Callable[..., Tensor], rebinds: bool) -> Callable[..., Tensor]:
    """The function that stores the result of `pure` in its first argument. If it `rebinds`, the type may change."""
    what, first = f"{pure.__name__}_", parameters_of(inspect.unwrap(pure))[0]

    def write(*args: Any, **kwargs: Any) -> Tensor:
        x = args[0] if args else resolve_aliases(kwargs, (first,), what).get(first)
        if not isinstance(x, Tensor):
            raise TypeError(f"{what} writes to its first argument, which must be a tensor, but got {type(x).__name__}")

        def compute(old: Value) -> Value:
            new = value_of(pure(*args, **kwargs))
            if new.dtype.kind in "fc" and new.dtype.kind != old.dtype.kind != "c":
                raise TypeError(f"{what}: the result is {new.type}, which cannot be stored in {old.type}")
            return new

        if rebinds:
            return storage.rebind(x, value_of(pure(*args, **kwargs)), what)
        return storage.write_in_place(x, compute, what)

    functools.update_wrapper(write, pure)
    write.__name__ = write.__qualname__ = what
    write.__doc__ = f"`{pure.__name__}`, with the same arguments, stored in `{first}`."
    return write
