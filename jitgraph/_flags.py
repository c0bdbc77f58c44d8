"""Paddle's global flags. They tune its allocators, GPU kernels and executors, none of which jitgraph has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from jitgraph._api import Section

api = Section("Device and mode", "jitgraph")

_flags: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_check_nan_inf": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
}


@api.plain
def set_flags(flags: Mapping[str, Any]) -> None:
    """Record `flags`, a dict by names that start with "FLAGS_", for `get_flags`. None changes a result."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags takes a dict, but got {type(flags).__name__}")
    if strangers := [name for name in flags if not str(name).startswith("FLAGS_")]:
        raise ValueError(f'the name of a flag starts with "FLAGS_", but got {strangers[0]!r}')
    if flags.get("FLAGS_check_nan_inf"):
        raise NotImplementedError("jitgraph does not provide FLAGS_check_nan_inf; test tensors with isfinite")
    _flags.update(flags)


@api.plain
def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of `flags`, a name or a list of names, as a dict."""
    names = [flags] if isinstance(flags, str) else list(flags)
    if unknown := [name for name in names if name not in _flags]:
        raise ValueError(f"the flag {unknown[0]} has not been set, and has no meaning in jitgraph")
    return {name: _flags[name] for name in names}
