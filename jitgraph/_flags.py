"""Paddle's global flags. All but one tune its allocators, GPU kernels and executors, none of which jitgraph has."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._core import nan_check
from jitgraph._core.state import load

api = Section("Device and mode", "jitgraph")

_CHECK = "FLAGS_check_nan_inf"


class _Flags:
    # Pairs, since a trace guards all of a tuple that it loads, and nothing in a dict.
    pairs: tuple[tuple[str, Any], ...] = (
        ("FLAGS_allocator_strategy", "auto_growth"),
        (_CHECK, os.environ.get(_CHECK, "").lower() in ("1", "true")),
        ("FLAGS_cudnn_deterministic", False),
        ("FLAGS_eager_delete_tensor_gb", 0.0),
        ("FLAGS_use_mkldnn", False),
        ("FLAGS_use_onednn", False),
    )


_flags = _Flags()
nan_check.switch(dict(_flags.pairs)[_CHECK])


@api.plain
def set_flags(flags: Mapping[str, Any]) -> None:
    """Set `flags`, a dict by names that start with "FLAGS_".

    With "FLAGS_check_nan_inf", the first NaN or infinity that an op or a gradient gives raises a RuntimeError that
    names it and its line, in eager and in compiled code. The other flags are only kept for `get_flags`.
    """
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags takes a dict, but got {type(flags).__name__}")
    if strangers := [name for name in flags if not str(name).startswith("FLAGS_")]:
        raise ValueError(f'the name of a flag starts with "FLAGS_", but got {strangers[0]!r}')
    merged = {**dict(_flags.pairs), **flags}
    if (checks := merged[_CHECK]) not in (False, True):
        raise ValueError(f"{_CHECK} must be True or False, but got {checks!r}")
    _flags.pairs = tuple({**merged, _CHECK: bool(checks)}.items())
    nan_check.switch(bool(checks))


@api.plain
def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of `flags`, a name or a list of names, as a dict."""
    names = [flags] if isinstance(flags, str) else list(flags)
    known = dict(load(_flags, "pairs"))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"the flag {unknown[0]} has not been set, and has no meaning in jitgraph")
    return {name: known[name] for name in names}
