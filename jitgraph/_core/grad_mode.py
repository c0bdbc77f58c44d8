"""Switching the recording of gradients on and off."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from jitgraph.ir.builder import context, grad_mode


def is_grad_enabled() -> bool:
    """Whether this thread records operations for gradients."""
    return context.grad_enabled


def _in_mode(enabled: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Switch(enabled):
            return function(*args, **kwargs)

    @functools.wraps(function)
    def generator_wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, given = generator.send, None
        while True:
            try:
                with grad_mode(enabled):  # only while the generator runs, not while its consumer does
                    item = resume(given)
            except StopIteration as stop:
                return stop.value
            try:
                resume, given = generator.send, (yield item)
            except BaseException as error:  # from `throw` or `close`: its handlers run in the mode too
                resume, given = generator.throw, error

    return generator_wrapper if inspect.isgeneratorfunction(function) else wrapper


class _Switch:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(context.grad_enabled)
        context.grad_enabled = self._enabled

    def __exit__(self, *exception: object) -> None:
        context.grad_enabled = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _in_mode(self._enabled, function)


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    """A context manager or decorator under which no gradients are recorded.

    As a decorator it takes the function, `func`.

    >>> with jitgraph.no_grad():
    ...     y = jitgraph.to_tensor(1.0, stop_gradient=False) * 2
    >>> y.stop_gradient
    True
    """
    return _Switch(False) if func is None else _in_mode(False, func)


def enable_grad(func: Callable[..., Any] | None = None) -> Any:
    """A context manager or decorator under which gradients are recorded.

    As a decorator it takes the function, `func`.
    """
    return _Switch(True) if func is None else _in_mode(True, func)


class set_grad_enabled(_Switch):
    """Record gradients, or not, as `mode` says: from now on, or as a context manager or decorator for its extent."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        if not self._before:
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)
