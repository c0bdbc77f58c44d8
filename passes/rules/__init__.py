"""Local rewrites. Each says whether it is exact; the others only reorder a sum, or change the sign of a zero in one."""

from jitgraph.passes.rules import algebra, movement
from jitgraph.passes.rules.registry import RULES

__all__ = ["RULES", "algebra", "movement"]
