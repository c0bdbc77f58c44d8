"""Python's own semantics on traced values: the operators that rewritten code calls. `tracer` ties them together."""
