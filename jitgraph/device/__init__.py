"""Device queries. jitgraph runs on the CPU only."""

from jitgraph._core import places as _places
from jitgraph.device import cuda

__all__ = [
    "cuda",
    "get_all_custom_device_type",
    "get_device",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]


def get_device(input: object = None) -> str | int:
    """The current device, "cpu"; or the number of the device that holds the tensor `input`, -1."""
    return "cpu" if input is None else -1


def set_device(device: _places.Device) -> _places.CPUPlace:
    """Select the `device` "cpu". Any other is an error."""
    _places.require_cpu(device)
    return _places.CPUPlace()


def synchronize(device: _places.Device = None) -> None:
    """Wait for the work on `device`, the CPU, where every call has finished by the time that it returns."""
    _places.require_cpu(device)


def is_compiled_with_cuda() -> bool:
    """False: there is no support for GPUs or other accelerators."""
    return False


def is_compiled_with_custom_device(device_type: str) -> bool:
    """False, for any `device_type`."""
    return False


def get_all_custom_device_type() -> list[str]:
    """An empty list."""
    return []


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_cuda
