"""Everything that differs between operating systems: `process` for Python, and `calls` for generated code."""
