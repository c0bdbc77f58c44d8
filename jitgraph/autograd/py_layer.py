"""Operations with a gradient of your own."""

from jitgraph.autograd._context import PyLayerContext
from jitgraph.autograd._py_layer import PyLayer, once_differentiable

__all__ = ["PyLayer", "PyLayerContext", "once_differentiable"]
