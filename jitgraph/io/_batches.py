"""From samples to a batch of arrays, and from that to tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitgraph._core.tensor import Tensor, value_of
from jitgraph.io._datasets import TensorDataset
from jitgraph.io._samplers import in_batches


def _plain(item: Any) -> Any:
    return value_of(item).array if isinstance(item, Tensor) else item


def collate(samples: Sequence[Any]) -> Any:
    """Stack the samples field by field. Strings stay a list."""
    first = samples[0]
    if isinstance(first, np.ndarray | Tensor):
        arrays = [_plain(sample) for sample in samples]
        if len(shapes := dict.fromkeys(map(np.shape, arrays))) > 1:
            found = " and ".join(str(list(shape)) for shape in list(shapes)[:2])
            raise ValueError(f"samples of shapes {found} cannot be stacked into a batch; pad them in a collate_fn")
        return np.stack(arrays)
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, numbers.Number | np.generic):
        return np.array(samples)
    if not isinstance(first, Mapping | Sequence):
        raise TypeError(f"a sample holds a {type(first).__name__}, which needs a collate_fn to be batched")
    if any(len(sample) != len(first) for sample in samples):
        raise ValueError("the samples of a batch have different numbers of fields; even them out in a collate_fn")
    if isinstance(first, Mapping):
        return {key: collate([sample[key] for sample in samples]) for key in first}
    return [collate(field) for field in zip(*samples)]


def to_tensors(batch: Any) -> Any:
    """Arrays of numbers become tensors, and tuples lists."""
    if isinstance(batch, np.ndarray | Tensor):
        return batch if _plain(batch).dtype.kind in "OSU" else Tensor(batch)
    if isinstance(batch, Mapping):
        return {key: to_tensors(item) for key, item in batch.items()}
    return [to_tensors(item) for item in batch] if isinstance(batch, list | tuple) else batch


@dataclass
class Reader:
    """Makes batches, in this process or in a worker. With a `batch_size` of None, each is one sample."""

    dataset: Any
    collate_fn: Callable[[Any], Any] | None
    batch_size: int | None
    drop_last: bool

    def _combine(self, samples: Any) -> Any:
        if self.collate_fn is not None:
            return self.collate_fn(samples)
        return samples if self.batch_size is None else collate(samples)

    def read(self, indices: Any) -> Any:
        """One batch of a dataset that has indices."""
        if self.batch_size is None:
            return self._combine(self.dataset[indices])
        if type(self.dataset) is TensorDataset and self.collate_fn is None:
            fields = [_plain(tensor) for tensor in self.dataset.tensors]
            if all(isinstance(field, np.ndarray) and field.dtype.kind in "biuf" for field in fields):
                return [field[list(indices)] for field in fields]
        return self._combine([self.dataset[index] for index in indices])

    def stream(self) -> Iterator[Any]:
        """Every batch of an iterable dataset."""
        size = self.batch_size
        for samples in self.dataset if size is None else in_batches(self.dataset, size, self.drop_last):
            yield self._combine(samples)
