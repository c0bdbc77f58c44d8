"""The loss layers, which `jitgraph.nn` also exports."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.nn import _layers

__all__ = _api.export(globals())
