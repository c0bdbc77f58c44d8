"""The IR as text, out and back in."""
