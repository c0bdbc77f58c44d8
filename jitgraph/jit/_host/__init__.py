"""Calls back to Python from the middle of a program, and making real objects from what a trace holds."""
