"""Device queries. jitgraph runs on the CPU only."""

import typing as _typing

from jitgraph._core import places as _places
from jitgraph.device import cuda

__all__ = [
    "cuda",
    "get_device",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]


def get_device(input: _typing.Any = None) -> _typing.Any:
    """The current device, "cpu"; or the number of the device that holds the tensor `input`, -1."""
    return "cpu" if input is None else -1


def set_device(device: _typing.Any) -> _places.CPUPlace:
    """Select the `device` "cpu". Any other is an error."""
    _places.require_cpu(device)
    return _places.CPUPlace()


def synchronize(device: _typing.Any = None) -> None:
    """Wait for the work on `device`, the CPU, where every call has finished by the time that it returns."""
    _places.require_cpu(device)


def is_compiled_with_cuda() -> bool:
    """False: there is no support for GPUs or other accelerators."""
    return False


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_cuda
