"""Calls of layers. Each op that is traced inside one carries the layer's path."""

from __future__ import annotations

from typing import Any, cast

from jitgraph._core.running import note_layer
from jitgraph.ir.builder import context, setting
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import prelude
from jitgraph.jit._python.functions import python_function
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.registry import models
from jitgraph.jit._trace.stand_ins import Host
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


@models(Layer.set_state_dict, takes_staged=True)
def _set_state_dict(self: Layer, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
    if type(state_dict) is Host:
        refuse(
            "`set_state_dict` is given a checkpoint that is read while the program runs, so its keys are not known",
            "Load it before the call",
        )
    return python_function(cast(Any, Layer.set_state_dict))(self, state_dict, *args, **kwargs)
