"""Derivatives of functions, where `jitgraph.autograd` takes those of tensors."""

from jitgraph.autograd._jacobian import FunctionHessian as Hessian
from jitgraph.autograd._jacobian import FunctionJacobian as Jacobian
from jitgraph.autograd._products import jvp, vjp

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]
