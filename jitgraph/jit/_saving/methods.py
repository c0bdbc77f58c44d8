"""Which methods of a layer `jit.save` keeps."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from jitgraph.jit._dispatch.function import StaticFunction
from jitgraph.jit._saving import file, snapshot
from jitgraph.jit._saving.file import Saved
from jitgraph.jit._saving.layer import SavedMethod
from jitgraph.nn._layer import Layer


def take_all(target: Callable[..., Any], input_spec: Sequence[Any] | None, skips_forward: bool) -> dict[str, Saved]:
    """`forward`, on `input_spec`, and each other compiled method that can be saved, on its own arguments."""
    names: snapshot.Names = {}
    methods: dict[str, Saved] = {}
    others = _compiled_methods(target) if isinstance(target, Layer) else []
    if others and getattr(target.forward, "__func__", None) is Layer.forward:  # type: ignore[attr-defined]
        skips_forward = True
    if not skips_forward:
        try:
            methods["forward"] = snapshot.take(target, input_spec, opens_batch=True, names=names)
        except snapshot.NoSpec as error:
            if input_spec is not None or not others:
                raise
            _warn_left_out(target, "forward", error)
    elif input_spec is not None:
        raise ValueError("input_spec is for forward, which is not being saved; give each method's to its to_static")
    for key in others:
        # A layer must still be saved if it has, say, a compiled training step, which writes to its weights.
        try:
            file.require_method_name(key)
            name, gained = f"{type(target).__name__}.{key}", dict(names)
            saved = snapshot.take(getattr(target, key), None, opens_batch=True, names=gained, name=name, owner=target)
            file.program_text(saved.program, [])
        except Exception as error:
            _warn_left_out(target, key, error)
        else:
            methods[key], names = saved, gained
    if not methods:
        raise ValueError(f"{type(target).__name__} has no method that can be saved; give input_spec to its to_static")
    for saved in methods.values():
        snapshot.warn_of_lost_gradients(saved)
    return methods


def _compiled_methods(layer: Layer) -> list[str]:
    # Not by getattr, which would run the layer's properties.
    members = {key: inspect.getattr_static(layer, key, None) for key in dir(layer) if key != "forward"}
    functions = {key: item.__func__ if type(item) is staticmethod else item for key, item in members.items()}
    return [key for key, function in functions.items() if isinstance(function, StaticFunction | SavedMethod)]


def _warn_left_out(target: object, key: str, error: Exception) -> None:
    reason = "it has no input_spec, and has not been called" if isinstance(error, snapshot.NoSpec) else error
    snapshot.warn(f"{type(target).__name__} is saved without its method `{key}`: {reason}")
