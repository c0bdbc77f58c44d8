"""Composite ops, by family."""
