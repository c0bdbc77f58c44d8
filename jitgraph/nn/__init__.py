"""Layers, and the parts that models are built from."""

from jitgraph.nn import initializer
from jitgraph.nn._layer import Layer

__all__ = ["Layer", "initializer"]
