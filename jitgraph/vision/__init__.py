"""Preparing images for a model."""

from jitgraph.vision import transforms
from jitgraph.vision._transforms import Compose, Normalize, ToTensor

__all__ = ["Compose", "Normalize", "ToTensor", "transforms"]
