"""The error that a command raises for a mistake in its arguments."""


class UsageError(Exception):
    """Shown as one line, with exit status 2."""
