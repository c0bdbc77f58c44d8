"""Tensor and what it is built from. Every other part of the library imports from here."""
