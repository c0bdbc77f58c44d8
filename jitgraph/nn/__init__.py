"""Layers, and the parts that models are built from."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.nn import _clip, _layer, _layers, functional, initializer, loss, utils

__all__ = _api.export(globals())
