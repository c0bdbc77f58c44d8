"""`to_static`, and the callable that it makes."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from jitgraph._core.build_strategy import BuildStrategy
from jitgraph._core.state import current
from jitgraph.codegen.system import process
from jitgraph.jit._dispatch.cache import Cache
from jitgraph.jit._dispatch.call import Call
from jitgraph.jit._dispatch.entry import Stopped
from jitgraph.jit._dispatch.fallback import fall_back
from jitgraph.jit._dispatch.inspect import is_layer, trace_program, transformed_source
from jitgraph.jit._dispatch.program import back_end
from jitgraph.jit._errors import tidy
from jitgraph.jit._pickling import Picklable
from jitgraph.jit._trace.emitter import MISS
from jitgraph.jit._view import Program

F = TypeVar("F")

_enabled = True


class StaticFunction(Picklable):
    """A function that is compiled for each kind of arguments that it is called with. `to_static` makes it.

    `input_spec` and `full_graph` are as in `to_static`.
    """

    __module__ = "jitgraph.jit"
    _inlined_when_traced = True

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None, full_graph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._input_spec, self._full_graph = input_spec, full_graph
        is_bound = isinstance(function, types.MethodType | functools.partial)
        self._binds = hasattr(type(function), "__get__") and not is_bound  # as a function does, and many a decorator
        self._cache = Cache(fall_back, full_graph=full_graph)
        if type(self) is StaticFunction and getattr(function, "__dict__", None):
            self.__class__ = _Decorated
        if process.why_no_native_code() is None:
            back_end()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current.capture is not None:
            return current.capture.call(self.__wrapped__, *args, **kwargs)
        if not _enabled:
            return self.__wrapped__(*args, **kwargs)
        quick = self._cache.quick  # Python is slower to call an attribute of an instance as a method
        try:
            try:
                result = quick(None, args, kwargs, None)
            except Stopped as error:
                stopped = error
            else:
                return self._cache.call(self._call(args, kwargs)) if result is MISS else result
            return self._cache.recover(self._call(args, kwargs), stopped)
        except Exception as error:
            tidy(error)
            raise

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self.__wrapped__, args, kwargs, self._input_spec)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._binds:
            return self
        return _BoundStaticFunction(self, instance)

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        """The function as it was written."""
        return self.__wrapped__

    def rollback(self) -> Callable[..., Any]:
        """Undo `to_static`: give the function as it was written, and put it back if it is a layer's method."""
        function = self.__wrapped__
        if isinstance(function, types.MethodType) and getattr(function.__self__, function.__name__, None) is self:
            setattr(function.__self__, function.__name__, function)
        return function

    @property
    def code(self) -> str:
        """The source of the function, as it is rewritten for tracing."""
        return transformed_source(self)

    @property
    def _last_specs(self) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        """The (args, kwargs) of the latest compile, with an InputSpec for each tensor."""
        return self._cache.last_specs  # type: ignore[no-any-return]

    def program(self, /, *args: Any, **kwargs: Any) -> Any:
        """The program for these arguments, which may be InputSpecs; with none, for `input_spec`. Nothing is run."""
        return Program(
            trace_program(self, *args, **kwargs).region, getattr(self, "__name__", "program"), lambda: self.code
        )

    def explain(self) -> str:
        """Each compile so far, each recompile with the guard that failed, and each fallback with its line."""
        return (
            "\n".join(map(str, self._cache.events))
            or f"{getattr(self, '__qualname__', 'this function')} has not been called"
        )

    def _bound_to(self, owner: object) -> StaticFunction:
        assert isinstance(self.__wrapped__, types.MethodType)
        return StaticFunction(types.MethodType(self.__wrapped__.__func__, owner), *self._settings())

    def __deepcopy__(self, memo: dict[int, Any]) -> StaticFunction:
        return StaticFunction(copy.deepcopy(self.__wrapped__, memo), self._input_spec, self._full_graph)

    def _settings(self) -> tuple[Any, ...]:
        return self._input_spec, self._full_graph

    def __repr__(self) -> str:
        return f"<StaticFunction {getattr(self, '__qualname__', self.__wrapped__)}>"


class _Decorated(StaticFunction):
    """Also has what a decorator below has put on the function. On all, `__getattr__` would slow every call."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.__wrapped__, name)


class _BoundStaticFunction(functools.partial[Any]):
    # A method under `to_static`. Its instances share programs, as far as the guards allow.

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.func.__doc__

    @property
    def __self__(self) -> Any:
        return self.args[0]

    @property
    def __func__(self) -> Any:
        return self.func

    def __eq__(self, other: object) -> bool:
        return type(other) is _BoundStaticFunction and self.func is other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    @property
    def dygraph_function(self) -> Any:
        return types.MethodType(self.func.dygraph_function, self.args[0])  # type: ignore[attr-defined]

    def rollback(self) -> Any:
        setattr(self.args[0], self.func.__name__, self.dygraph_function)
        return self.dygraph_function

    @property
    def _last_specs(self) -> Any:
        specs = self.func._last_specs  # type: ignore[attr-defined]
        return specs and (specs[0][1:], specs[1])

    def program(self, /, *args: Any, **kwargs: Any) -> Any:
        return StaticFunction(self.dygraph_function, self._input_spec, True).program(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            return self.dygraph_function
        return getattr(self.func, name)


@overload
def to_static(
    function: None = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = False,
) -> Callable[[F], F]: ...
@overload
def to_static(
    function: F,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = False,
) -> F: ...
def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = False,
) -> Any:
    """Compile a function, a method or a layer; use it as a decorator or call it.

    A layer is returned itself, with its `forward` compiled. With `full_graph=False`, a statement that cannot be
    compiled runs eagerly, with one warning; with True it raises `CompileError`. `input_spec` lists an `InputSpec` for
    each leading argument, to leave sizes open. There is one backend, which "CINN" also names, and it
    makes its own choices whatever `build_strategy` says.

    >>> @jitgraph.to_static
    ... def halved(x):
    ...     while x.max() > 1:
    ...         x = x / 2
    ...     return x
    >>> halved(jitgraph.to_tensor([6.0])).tolist()
    [0.75]
    """
    if backend not in (None, "CINN"):
        raise ValueError(f"to_static: backend must be None or 'CINN', but got {backend!r}")
    if not isinstance(build_strategy, BuildStrategy | None):
        raise ValueError(f"to_static: build_strategy must be a static.BuildStrategy, but got {build_strategy!r}")
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError(f"to_static: input_spec must be a list or tuple, but got {type(input_spec).__name__}")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(to_static(function.__func__, input_spec, full_graph=full_graph))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"to_static takes a function, a method or a layer, but got {function!r}")
    if is_layer(function):
        function.forward = to_static(function.forward, input_spec, full_graph=full_graph)
        return function
    if getattr(function, "_not_to_static", False):
        return function
    if isinstance(function, StaticFunction | _BoundStaticFunction):
        function, input_spec = function.dygraph_function, function._input_spec if input_spec is None else input_spec
    return StaticFunction(function, input_spec, bool(full_graph))


def not_to_static(func: Any = None) -> Any:
    """Mark a function never to be compiled by itself. A compiled caller still takes it into its own program.

    `func` is that function.
    """
    if func is None:
        return not_to_static
    getattr(func, "__func__", func)._not_to_static = True
    return func


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every function under `to_static` runs eagerly, as for debugging, until it is switched back.

    `enable_to_static_bool` is the switch.
    """
    global _enabled
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static takes a bool, but got {type(enable_to_static_bool).__name__}")
    _enabled = enable_to_static_bool
