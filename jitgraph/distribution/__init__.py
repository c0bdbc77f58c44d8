"""Probability distributions whose samples, densities and entropies are tensors."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.distribution import _continuous, _discrete

__all__ = _api.export(globals())
