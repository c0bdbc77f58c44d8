"""Calls of layers. Each op that is traced inside one carries the layer's path."""

from __future__ import annotations

from typing import Any

from jitgraph._core.running import note_layer
from jitgraph.ir.builder import context, setting
from jitgraph.jit._python import prelude
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.registry import models
from jitgraph.jit._trace.state import current
from jitgraph.nn._layer import Layer
from jitgraph.nn._tree import joined


@models(Layer.__call__, takes_staged=True)
def _call_layer(self: Layer, /, *inputs: Any, **kwargs: Any) -> Any:
    source = current().outside.source(self)
    path = source.name if source else joined(context.layer, type(self).__name__)
    try:
        with setting(layer=path):
            return callee(prelude.call_layer)(self, inputs, kwargs)
    except Exception as error:
        note_layer(error)
        raise
