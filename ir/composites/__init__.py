"""Composite ops, by family. Operands are floats of one dtype; axes are non-negative, and sorted."""

# ruff: noqa: F403
from jitgraph.ir.composites.activations import *
from jitgraph.ir.composites.forms import *
from jitgraph.ir.composites.moments import *
from jitgraph.ir.composites.probabilities import *
