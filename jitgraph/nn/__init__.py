"""Layers, and the parts that models are built from."""

# ruff: noqa: F401
from jitgraph import _api

from jitgraph.nn._layer import Layer  # isort: skip  (`distributed` reads it while the layers are imported)
from jitgraph.nn import _clip, _layers, functional, initializer, loss, utils

__all__ = _api.export(globals())
