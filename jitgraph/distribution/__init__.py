"""Probability distributions whose samples, densities and entropies are tensors."""

from jitgraph.distribution._base import Distribution, kl_divergence
from jitgraph.distribution._continuous import Normal, Uniform
from jitgraph.distribution._discrete import Bernoulli, Categorical

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "Uniform", "kl_divergence"]
