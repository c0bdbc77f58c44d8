"""The basic primitives, and functions that apply them. Other families are imported from their own modules."""

# ruff: noqa: F403
from jitgraph.ir.graph import scalar as scalar
from jitgraph.ir.ops.checked import *
from jitgraph.ir.ops.checks import *
from jitgraph.ir.ops.elementwise import *
from jitgraph.ir.ops.indexing import *
from jitgraph.ir.ops.products import *
from jitgraph.ir.ops.reduce import *
from jitgraph.ir.ops.scans import *
from jitgraph.ir.ops.shape import *
from jitgraph.ir.ops.source import *
from jitgraph.ir.ops.windows import *
