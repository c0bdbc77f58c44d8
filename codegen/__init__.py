"""The back end: from primitives to one native call through LLVM. Internal; see docs/back-end.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jitgraph.codegen.system.process import compiling
from jitgraph.ir.collector import without_collections

if TYPE_CHECKING:
    from jitgraph.codegen.executable import Executable, compile_program, llvm_text

__all__ = ["Executable", "compile_program", "llvm_text"]


def __getattr__(name: str) -> Any:
    """Load the compiler on first use, so that `codegen.cache` and `codegen.target` stay cheap to import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with compiling, without_collections():
        from jitgraph.codegen import executable
    return getattr(executable, name)
