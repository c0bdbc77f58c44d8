"""Slices such as `x[t : t + k]`, whose start is staged and whose length is not.

Python cuts such a slice short at the end of the axis, so its size would be known only at run time. A trace first
takes it to be `k`, which keeps shapes static, and is traced again without that if a call proves it wrong.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from jitgraph._core.indexing import FixedSpan
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.jit._errors import Misjudged
from jitgraph.jit._python import sequences
from jitgraph.jit._trace.state import Daring, current

_MAX_DEPTH = 6


def with_fixed_spans(key: Any) -> Any:
    if type(key) is tuple:
        return tuple(map(with_fixed_spans, key))
    if type(key) is not slice or key.step is not None or not all(map(sequences.is_staged_index, (key.start, key.stop))):
        return key
    trace, start = current(), sequences.as_index(key.start)
    difference = _terms(sequences.as_index(key.stop))
    difference.subtract(_terms(start))
    length = difference.pop(None, 0)
    # A saved program cannot be traced again, so there only a slice that would be empty may raise.
    if any(difference.values()) or length < 1 or (trace.tensors.are_examples and length > 1):
        return key
    if not trace.dares(Daring.WINDOWS):
        return key
    return slice(FixedSpan(start, length, IndexError if trace.tensors.are_examples else Misjudged))


def _terms(value: Value, depth: int = _MAX_DEPTH) -> Counter[Value | None]:
    """An integer as a sum of multiples of other values, and of 1 under the key None."""
    if (known := ops.known_array(value)) is not None:
        return Counter({None: int(known.item())})
    node = value.node
    if node is None or not depth:
        return Counter({value: 1})
    if isinstance(node.op, ops.Reshape | ops.Cast) and node.inputs[0].dtype.kind == "i":
        return _terms(node.inputs[0], depth - 1)
    if node.op in (ops.add, ops.sub, ops.mul):
        left, right = (_terms(operand, depth - 1) for operand in node.inputs)
        if node.op is not ops.mul:
            left.update(right) if node.op is ops.add else left.subtract(right)
            return left
        for factor, other in ((left, right), (right, left)):
            if set(factor) == {None}:
                return Counter({term: count * factor[None] for term, count in other.items()})
    return Counter({value: 1})
