"""Composite ops, by family. Operands are floats of one dtype; axes are non-negative, and sorted."""

# ruff: noqa: F403
from jitgraph.ir.ops.composites.activations import *
from jitgraph.ir.ops.composites.forms import *
from jitgraph.ir.ops.composites.moments import *
from jitgraph.ir.ops.composites.probabilities import *
