"""The generators of the loops that do a program's arithmetic."""
