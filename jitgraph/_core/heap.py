"""Deciding when eager ops start to reuse the memory of freed arrays, as `codegen.runtime.recycling` lets them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import sys

from jitgraph.codegen.system import process
from jitgraph.ir.graph import large_result_listeners

_RESULTS_BEFORE_REUSE = 200  # the allocator needs LLVM, whose import a short script would not repay
_results = itertools.count(1)


def reuse_freed_arrays() -> None:
    if sys.platform == "linux" and process.why_no_native_code() is None:
        large_result_listeners.append(_count_result)


def _count_result(eager: contextvars.Context) -> None:
    if next(_results) == _RESULTS_BEFORE_REUSE:
        large_result_listeners.remove(_count_result)
        # Where no code can be linked, eager mode is only slower.
        with process.compiling, contextlib.suppress(ImportError, OSError, RuntimeError):
            from jitgraph.codegen.runtime import recycling

            eager.run(recycling.use_in_this_context)
