"""`DataLoader`, which joins a sampler, a reader and perhaps workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from jitgraph._core.places import Device, require_cpu
from jitgraph.io._batches import Reader, to_tensors
from jitgraph.io._datasets import IterableDataset
from jitgraph.io._samplers import BatchSampler, RandomSampler, SequenceSampler, require_count
from jitgraph.io._workers import Workers


class DataLoader:
    """Iterates over `dataset` in batches of tensors.

    Batches come from `batch_sampler`, or else from `batch_size`, `shuffle` and `drop_last`; `batch_size=None` gives
    the samples one by one. `collate_fn` turns a list of samples into a batch, by default by stacking each field.

    With `num_workers`, that many processes make the batches, each `prefetch_factor` ahead, after calling
    `worker_init_fn(id)`. Waiting over `timeout` seconds for one is an error, and `persistent_workers` keeps them
    between passes. `return_list`, `use_buffer_reader`, `reader_buffer_size` and `use_shared_memory` tune how Paddle
    moves batches, and do not affect what an eager loop gets, there or here. `places` is the CPU, and `feed_list` must
    be None.

    >>> rows = jitgraph.io.TensorDataset([jitgraph.arange(5)])
    >>> [batch.tolist() for (batch,) in jitgraph.io.DataLoader(rows, batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: None = None,
        places: Device | list[Device] | tuple[Device, ...] = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if feed_list:
            raise ValueError("feed_list belongs to Paddle's static-graph mode, which jitgraph does not have")
        for place in places if isinstance(places, list | tuple) else [places]:
            require_cpu(place)
        require_count("num_workers", num_workers, 0)
        require_count("prefetch_factor", prefetch_factor)
        if batch_size is not None:
            require_count("batch_size", batch_size)
        if timeout < 0:
            raise ValueError(f"timeout must not be negative, but got {timeout}")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("batch_size, shuffle and drop_last cannot be combined with a batch_sampler")
        if isinstance(dataset, IterableDataset):
            if shuffle or batch_sampler is not None:
                raise ValueError("an IterableDataset sets its own order, so it takes no shuffle or batch_sampler")
        elif batch_sampler is None and batch_size is not None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.drop_last, self._shuffle = batch_size, drop_last, shuffle
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self._persistent_workers = worker_init_fn, persistent_workers
        self._idle_workers: Workers | None = None

    def _sampler(self) -> Any:
        if self.batch_sampler is not None or isinstance(self.dataset, IterableDataset):
            return self.batch_sampler
        return RandomSampler(self.dataset) if self._shuffle else SequenceSampler(self.dataset)

    def __len__(self) -> int:
        if (sampler := self._sampler()) is None:
            raise _NoLengthError("a DataLoader over an IterableDataset has no length")
        return len(sampler)

    def __iter__(self) -> Iterator[Any]:
        reader, sampler = Reader(self.dataset, self.collate_fn, self.batch_size, self.drop_last), self._sampler()
        if not self.num_workers:
            for batch in reader.stream() if sampler is None else (reader.read(indices) for indices in sampler):
                yield to_tensors(batch)
            return
        workers, self._idle_workers = self._idle_workers, None
        workers = workers or Workers(reader, self.num_workers, self.worker_init_fn)
        try:
            order = None if sampler is None else iter(sampler)
            for batch in workers.batches(order, self.prefetch_factor, self.timeout):
                yield to_tensors(batch)
            if self._persistent_workers:  # only after a whole pass: otherwise answers are still on their way
                self._idle_workers = workers
        finally:
            if self._idle_workers is not workers:
                workers.close()

    def __call__(self) -> Iterator[Any]:
        """The same as iterating."""
        return iter(self)


class _NoLengthError(ValueError, TypeError):
    """Paddle raises `ValueError`; `list(loader)` asks for a length, and forgives only `TypeError`."""
