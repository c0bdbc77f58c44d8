"""Samplers: the order of indices, and their grouping into batches. As in Paddle, `numpy.random.seed` fixes it."""

from __future__ import annotations

import itertools
import numbers
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jitgraph._ranks.world import get_rank, get_world_size
from jitgraph.io._datasets import IterableDataset


def require_count(name: str, count: object, least: int = 1) -> None:
    if not isinstance(count, numbers.Integral) or int(count) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but got {count!r}")


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while (batch := list(itertools.islice(rest, size))) and (len(batch) == size or not drop_last):
        yield batch


def _count_batches(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class Sampler:
    """An order of indices into `data_source`. Override `__iter__` and `__len__`."""

    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must override __iter__")


class SequenceSampler(Sampler):
    """Each index into `data_source`, in order."""

    def __init__(self, data_source: Any) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler):
    """`num_samples` random indices, by default one per sample; or the next ones that the iterator `generator` gives.

    They are indices into `data_source`, and repeat only with `replacement`.
    """

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        if num_samples is not None:
            require_count("num_samples", num_samples)
            if not replacement and num_samples > len(data_source):
                raise ValueError(f"cannot draw {num_samples} of {len(data_source)} samples without replacement")

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        return map(int, np.random.choice(len(self.data_source), self.num_samples, self.replacement))

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler):
    """`num_samples` random indices, with chances in proportion to `weights`.

    They repeat only with `replacement`.
    """

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        require_count("num_samples", num_samples)
        self.weights, self.num_samples, self.replacement = np.array(weights, float), num_samples, replacement
        if self.weights.ndim != 1 or not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ValueError("weights must be a list of finite numbers that are not negative")
        if np.count_nonzero(self.weights) < (1 if replacement else num_samples):
            raise ValueError(f"too few weights are positive to draw {num_samples} samples")

    def __iter__(self) -> Iterator[int]:
        chances = self.weights / self.weights.sum()
        return map(int, np.random.choice(len(chances), self.num_samples, self.replacement, chances))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler):
    """Lists of `batch_size` indices, from `sampler` or else over `dataset`. `drop_last` omits a short last one.

    With `shuffle`, each pass over `dataset` has a new order.
    """

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler takes either a dataset or a sampler")
        if sampler is not None and shuffle:
            raise ValueError("shuffle cannot be combined with a sampler, which sets the order")
        if isinstance(dataset, IterableDataset):
            raise ValueError("an IterableDataset has no indices to sample")
        require_count("batch_size", batch_size)
        self.sampler = sampler if dataset is None else RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _count_batches(len(self.sampler), self.batch_size, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """The batches of one rank among `num_replicas`, by default those of this job.

    The first samples are repeated until every rank has as many. With `shuffle`, all ranks shuffle alike, and
    differently on each pass. Each batch has `batch_size` indices into `dataset`, and `drop_last` omits a short last
    one.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.nranks = get_world_size() if num_replicas is None else num_replicas
        self.local_rank = get_rank() if rank is None else rank
        require_count("batch_size", batch_size)
        require_count("num_replicas", self.nranks)
        if self.local_rank not in range(self.nranks):
            raise ValueError(f"rank must be from 0 to {self.nranks - 1}, but got {self.local_rank!r}")
        self.dataset, self.batch_size, self.shuffle, self.drop_last = dataset, batch_size, shuffle, drop_last
        self.epoch = 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass shuffle as pass number `epoch` does."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        indices = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(indices)
            self.epoch += 1
        for shared in in_batches(indices.tolist(), self.batch_size * self.nranks, self.drop_last):
            size = len(shared) // self.nranks
            yield shared[self.local_rank * size : (self.local_rank + 1) * size]

    def __len__(self) -> int:
        return _count_batches(self.num_samples, self.batch_size, self.drop_last)
