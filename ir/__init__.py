"""The SSA program representation. Internal: it may change between releases."""
