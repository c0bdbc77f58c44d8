"""Transformations of SSA programs. Internal: they may change between releases."""
