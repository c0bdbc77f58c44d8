"""Gradients: `backward` and `grad`, Jacobians and Hessians, and operations with a gradient of your own."""

from jitgraph._core.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from jitgraph._core.gradients import backward, grad
from jitgraph.autograd import function, py_layer
from jitgraph.autograd._jacobian import hessian, jacobian
from jitgraph.autograd._products import vhp
from jitgraph.autograd._recompute import recompute
from jitgraph.autograd._vmap import vmap
from jitgraph.autograd.function import Function
from jitgraph.autograd.py_layer import PyLayer, PyLayerContext

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "function",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "py_layer",
    "recompute",
    "set_grad_enabled",
    "vhp",
    "vmap",
]
