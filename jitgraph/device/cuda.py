"""What a script asks about GPUs before it settles for the CPU."""

__all__ = ["device_count", "empty_cache"]


def device_count() -> int:
    """0: jitgraph uses no GPU."""
    return 0


def empty_cache() -> None:
    """Free the unused memory of the GPUs, of which there is none."""
