"""What Paddle keeps under `incubate`."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.incubate import autograd, nn, optimizer

__all__ = _api.export(globals())
