"""Devices and modes. There is only the CPU, and only eager semantics."""

from __future__ import annotations

from typing import TypeAlias


class CPUPlace:
    """Where every tensor lives."""

    def is_cpu_place(self) -> bool:
        """True."""
        return True

    def is_gpu_place(self) -> bool:
        """False."""
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CPUPlace)

    def __hash__(self) -> int:
        return hash(CPUPlace)

    def __repr__(self) -> str:
        return "Place(cpu)"


Device: TypeAlias = CPUPlace | str | None


def require_cpu(device: object) -> None:
    """Accept None, a `CPUPlace` or "cpu"."""
    if not (device is None or isinstance(device, CPUPlace) or str(device).lower() in ("cpu", "cpu:0")):
        raise ValueError(f"jitgraph runs on the CPU only, so the device cannot be {device!r}")


def in_dynamic_mode() -> bool:
    """True: code always has eager semantics, compiled or not."""
    return True


def disable_static(place: Device = None) -> None:
    """Select eager mode, the only one, on `place`, which must be the CPU."""
    require_cpu(place)
