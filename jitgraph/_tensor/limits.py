"""The ranges of the dtypes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike
from jitgraph._core.dtypes import to_numpy_dtype

api = Section("Data types", "jitgraph")


@api
@dataclass(init=False)
class finfo:
    """The limits of a float `dtype`, as Python numbers."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        limits = np.finfo(to_numpy_dtype(dtype))
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.smallest_normal = self.tiny = float(limits.tiny)
        self.resolution, self.bits, self.dtype = 10.0**-limits.precision, limits.bits, limits.dtype.name


@api
@dataclass(init=False)
class iinfo:
    """The limits of an integer `dtype`, as Python numbers."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        limits = np.iinfo(to_numpy_dtype(dtype))
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, limits.dtype.name
