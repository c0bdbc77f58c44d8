"""What differs between operating systems for Python. `runtime/system.py` has the calls of generated code."""
