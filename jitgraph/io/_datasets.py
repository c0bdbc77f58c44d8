"""Datasets: samples by index, or as a stream."""

from __future__ import annotations

import bisect
import itertools
import math
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jitgraph._core import random


class Dataset:
    """Samples by index. Override `__getitem__` and `__len__`."""

    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must override __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must override __len__")


class _NotIndexedError(RuntimeError, TypeError):
    """Paddle raises `RuntimeError`; `list(dataset)` asks for a length, and forgives only `TypeError`."""


class IterableDataset(Dataset):
    """A stream of samples. Override `__iter__`. Each worker runs a copy: divide it by `get_worker_info()`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must override __iter__")

    def __getitem__(self, idx: Any) -> Any:
        raise _NotIndexedError(f"{type(self).__name__} is an IterableDataset, which has no indices")

    def __len__(self) -> int:
        raise _NotIndexedError(f"{type(self).__name__} is an IterableDataset, which has no length")


class TensorDataset(Dataset):
    """Sample i is the tuple of row i of each of `tensors`, which may be arrays too."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if not isinstance(tensors, Sequence):
            raise TypeError(f"TensorDataset takes a list of tensors, but got {type(tensors).__name__}")
        if len({len(tensor) for tensor in tensors}) != 1:
            raise ValueError(f"the tensors must have one number of rows, but have {[len(x) for x in tensors]}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset):
    """The samples of several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset needs at least one dataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"index {idx} is out of range for {len(self)} samples")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(dataset: Any, lengths: Sequence[float], generator: None = None) -> list[Subset]:
    """Disjoint random subsets of `dataset`. `lengths` are counts, or fractions that add up to 1.

    `seed` fixes the split, and `generator` must be None.
    """
    if generator is not None:
        raise ValueError("random_split takes no generator; call seed() before it")
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for index in range(int(total - sum(counts))):
            counts[index % len(counts)] += 1
    if sum(counts) != total or any(count < 0 or count != int(count) for count in counts):
        raise ValueError(f"lengths must be counts that add up to {total}, or fractions of 1, but got {list(lengths)}")
    order = np.argsort(random.random_bits((total,)).array)
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(counts[:-1], dtype=int))]
