"""The operations of detection models."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.vision import _boxes, _deformable

__all__ = _api.export(globals())
