"""The ranges of the dtypes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph._core.dtypes import to_numpy_dtype


@dataclass(init=False)
class finfo:
    """The limits of a float dtype, as Python numbers."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: Any) -> None:
        limits = np.finfo(to_numpy_dtype(dtype))
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.smallest_normal = self.tiny = float(limits.tiny)
        self.resolution, self.bits, self.dtype = 10.0**-limits.precision, limits.bits, limits.dtype.name


@dataclass(init=False)
class iinfo:
    """The limits of an integer dtype, as Python numbers."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: Any) -> None:
        limits = np.iinfo(to_numpy_dtype(dtype))
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, limits.dtype.name
