"""Reparameterisation of layers, and functions of many parameters at once."""

from jitgraph.nn._parameter_lists import clip_grad_norm_, clip_grad_value_, parameters_to_vector, vector_to_parameters
from jitgraph.nn._reparametrize import remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
