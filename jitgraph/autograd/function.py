"""`PyLayer` under PyTorch's name."""

from jitgraph.autograd._py_layer import PyLayer as Function
from jitgraph.autograd._py_layer import once_differentiable

__all__ = ["Function", "once_differentiable"]
