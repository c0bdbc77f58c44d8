"""Message passing on graphs, and reductions over segments."""

# ruff: noqa: F401
from jitgraph import _api, _tensor

__all__ = _api.export(globals())
