"""Writing LLVM text, and turning it into machine code."""
