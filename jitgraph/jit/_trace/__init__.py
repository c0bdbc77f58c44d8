"""The state of a trace: what it read, as guards, and what it wrote, as a journal."""
