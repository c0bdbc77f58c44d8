"""Discrete Fourier transforms."""

from jitgraph._tensor.fourier import fftfreq, fftshift, ifftshift, rfftfreq

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]
