"""The `jitgraph` command."""

from jitgraph.cli._main import main

__all__ = ["main"]
