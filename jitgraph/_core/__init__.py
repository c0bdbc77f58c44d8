"""Tensor and what it is built from. Every other part of the library imports from here."""

from jitgraph._core.heap import retain_freed_memory

retain_freed_memory()
