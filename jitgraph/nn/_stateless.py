"""Layers that only hold the settings of a function."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any

from jitgraph._api.calling import resolve_aliases
from jitgraph._core.tensor import Tensor
from jitgraph.nn._layer import Layer, describe

_ATTRIBUTES = {"kernel_size": "ksize", "divisor_override": "divisor"}  # where Paddle's layers have another word
_REQUIRED = "<required>"


def _bind(
    layer: str, defaults: tuple[tuple[str, Any], ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The settings that a constructor's arguments give. Unlike `Signature.bind`, a trace can follow this."""
    settings = dict(defaults)
    named = resolve_aliases(kwargs, settings, layer)
    if len(args) > len(settings):
        raise TypeError(f"{layer}() takes {len(settings)} arguments at most but {len(args)} were given")
    for key in named:
        if key not in list(settings)[len(args) :]:
            problem = "multiple values for argument" if key in settings else "an unexpected keyword argument"
            raise TypeError(f"{layer}() got {problem} {key!r}")
    settings.update(zip(settings, args), **named)
    if missing := [key for key, setting in settings.items() if setting is _REQUIRED]:
        raise TypeError(f"{layer}() needs {' and '.join(missing)}")
    return settings


class Stateless(Layer):
    """What `layer_of` makes."""

    _defaults: tuple[tuple[str, Any], ...]
    _function: Callable[..., Any]
    _settings: dict[str, Any]

    def forward(self, x: Tensor) -> Any:
        return self._function(x, **self._settings)

    def extra_repr(self) -> str:
        return describe(**self._settings)


def _attribute(setting: str) -> property:
    def read(layer: Stateless) -> Any:
        return layer._settings[setting]

    def write(layer: Stateless, value: Any) -> None:
        layer._settings = {**layer._settings, setting: value}

    return property(read, write)


def layer_of(
    name: str, function: Callable[..., Any], *, inputs: int = 1, settings: str | None = None, prefix: str = "_"
) -> type[Stateless]:
    """A layer class that is called with the first `inputs` arguments of `function`, and made with the others.

    `settings` names those that the constructor takes, in its order, where that is not the function's. Each is also an
    attribute, whose name starts with `prefix`.
    """
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(function).parameters
    names = [key for key in list(parameters)[inputs:] if key != "name"] if settings is None else settings.split()
    taken = [*(parameters[key] for key in names), this.replace(name="name", default=None, annotation="str | None")]

    def __init__(self: Stateless, *args: Any, **kwargs: Any) -> None:
        Layer.__init__(self)
        self._function, self._settings = function, _bind(name, self._defaults, args, kwargs)
        self.name = self._name = self._settings.pop("name")  # Paddle's layers have one or the other

    def forward(self: Stateless, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs, **self._settings)

    vars(__init__)["__signature__"] = inspect.Signature([this, *taken])
    vars(forward)["__signature__"] = inspect.Signature([this, *list(parameters.values())[:inputs]])
    members = {
        "__module__": sys._getframe(1).f_globals["__name__"],  # so that pickle finds the class
        "__doc__": f"`functional.{function.__name__}` as a layer: {function.__doc__}",
        "__init__": __init__,
        "_defaults": tuple((p.name, _REQUIRED if p.default is p.empty else p.default) for p in taken),
        **({"forward": forward} if inputs > 1 else {}),
        **{prefix + word: _attribute(key) for key in names for word in (key, _ATTRIBUTES.get(key, key))},
    }
    return type(name, (Stateless,), members)
