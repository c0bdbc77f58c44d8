"""Run code that was written for Paddle."""

from jitgraph.compat._alias import install_as_paddle

__all__ = ["install_as_paddle"]
