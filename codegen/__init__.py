"""The llvmlite back end. Internal: it may change between releases."""
