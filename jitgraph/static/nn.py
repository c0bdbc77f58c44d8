"""Control flow as functions. Python's own `if` and `while` compile to the same programs."""

from jitgraph.nn._control_flow import case, cond, switch_case, while_loop

__all__ = ["case", "cond", "switch_case", "while_loop"]
