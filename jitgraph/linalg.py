"""Linear algebra. Each function takes a matrix or a batch of them."""

# ruff: noqa: F401
from jitgraph import _api, _tensor

__all__ = _api.export(globals())
