"""Probability distributions whose samples, densities and entropies are tensors."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.distribution import _continuous, _derived, _discrete, _gamma_family, _joint_transforms, _transforms

__all__ = _api.export(globals())
