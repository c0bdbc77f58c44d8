"""Fusion: from a program of primitives to the steps of one native call. See docs/back-end.md."""

from jitgraph.codegen.schedule.blocks import schedule
from jitgraph.codegen.schedule.report import Group, fusion_groups

__all__ = ["Group", "fusion_groups", "schedule"]
