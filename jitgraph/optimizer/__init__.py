"""Optimizers. Their `step` and `clear_grad` work eagerly and inside a compiled function."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.optimizer import _adam, _adaptive, _descent, _lbfgs, lr

__all__ = _api.export(globals())
