"""Functions of one sample, as objects that a dataset holds."""

from jitgraph.vision._transforms import Compose, Normalize, ToTensor

__all__ = ["Compose", "Normalize", "ToTensor"]
