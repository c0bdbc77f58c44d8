"""Compile functions and layers to native code."""

from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.function import StaticFunction, enable_to_static, not_to_static, to_static
from jitgraph.jit._errors import FallbackWarning, RecompileWarning
from jitgraph.jit._saving import load, save
from jitgraph.jit._stats import Stats, stats

__all__ = [
    "CompileError",
    "FallbackWarning",
    "RecompileWarning",
    "StaticFunction",
    "Stats",
    "enable_to_static",
    "load",
    "not_to_static",
    "save",
    "stats",
    "to_static",
]
