"""Compile functions and layers to native code."""

from jitgraph.ir.types import CompileError
from jitgraph.jit._dispatch.function import StaticFunction, enable_to_static, not_to_static, to_static
from jitgraph.jit._dispatch.settings import ignore_module, set_code_level, set_verbosity
from jitgraph.jit._errors import FallbackWarning, RecompileWarning
from jitgraph.jit._saving import load, save
from jitgraph.jit._saving.layer import TranslatedLayer
from jitgraph.jit._stats import Stats, stats

__all__ = [
    "CompileError",
    "FallbackWarning",
    "RecompileWarning",
    "StaticFunction",
    "Stats",
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "stats",
    "to_static",
]
