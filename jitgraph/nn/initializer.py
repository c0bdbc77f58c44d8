"""Ways to give a parameter its first value. Calling an initializer on a tensor overwrites it."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.nn import _initializers

__all__ = _api.export(globals())
