"""Derivatives of graphs. `tape` says what a sweep walks over, and `reverse` and `forward` are the two sweeps."""

from jitgraph.ir.autodiff import control as control  # it gives the reverse sweep its rules for regions
