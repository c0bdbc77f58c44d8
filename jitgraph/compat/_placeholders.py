"""Modules that are out of scope, but that libraries import from whether or not they use them.

Any name can be imported from one, and calling it says what is missing.
"""

from __future__ import annotations

import functools
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from jitgraph.compat._paths import lacks


class _Placeholder(ModuleType):
    """Stands for a module or a function: Paddle has some of one name."""

    def __getattr__(self, name: str) -> ModuleType | type:
        if name.startswith("_"):
            raise AttributeError(lacks(f"{self.__name__}.{name}"))
        return placeholder(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(lacks(self.__name__))


@functools.cache
def placeholder(path: str) -> ModuleType | type:
    """What stands for the name at `path`. One with a capital is a class, so that it can be a base."""
    module, name = _Placeholder(path), path.rpartition(".")[2]
    vars(module).update(__path__=[], __spec__=ModuleSpec(path, None, is_package=True))
    return type(name, (), {"__new__": module}) if name[0].isupper() else module
