"""Stepping out of a trace."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jitgraph._core import state
from jitgraph.ir.builder import eagerly


@contextmanager
def capturing(capture: state.Capture | None) -> Iterator[None]:
    """Make `capture` this thread's, with no builder open."""
    before, state.current.capture = state.current.capture, capture
    try:
        with eagerly():
            yield
    finally:
        state.current.capture = before


@contextmanager
def suspended() -> Iterator[None]:
    """Inside, tensors compute at once and nothing is traced."""
    with capturing(None):
        yield
