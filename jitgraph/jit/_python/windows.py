"""Slices such as `x[t : t + k]`, whose start is staged and whose length is not.

Python cuts such a slice short at the end of the axis, so its size would be known only at run time. A trace first
takes it to be `k`, which keeps shapes static, and is traced again without that if a call proves it wrong.
"""

from __future__ import annotations

from typing import Any

from jitgraph._core.indexing import FixedSpan
from jitgraph.ir import integers
from jitgraph.jit._errors import Deopt, user_line
from jitgraph.jit._python import sequences
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.state import current


def with_fixed_spans(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(with_fixed_spans, key))
    if type(key) is not slice or key.step is not None or not all(map(sequences.is_staged_index, (key.start, key.stop))):
        return key
    trace, start = current(), sequences.as_index(key.start)
    length, terms = integers.affine(sequences.as_index(key.stop)).plus(integers.affine(start), -1)
    # A saved program cannot be traced again, so there only a slice that would be empty may raise.
    if terms or not isinstance(length, int) or length < 1 or (trace.sizes.are_examples and length > 1):
        return key
    if not trace.speculation.assume(Guess.WINDOW, user_line()):
        return key
    return slice(FixedSpan(start, length, IndexError if trace.sizes.are_examples else Deopt))
