"""Tensor and what it is built from. Every other part of the library imports from here."""

from jitgraph._core.heap import reuse_freed_arrays

reuse_freed_arrays()
