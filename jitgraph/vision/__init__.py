"""Preparing images for a model, and the operations of detection models."""

from jitgraph.vision import ops, transforms
from jitgraph.vision._transforms import Compose, Normalize, ToTensor

__all__ = ["Compose", "Normalize", "ToTensor", "ops", "transforms"]
