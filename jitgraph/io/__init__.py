"""Datasets, samplers, and the loader that makes batches of tensors from them."""

from jitgraph.io._datasets import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from jitgraph.io._loader import DataLoader
from jitgraph.io._samplers import (
    BatchSampler,
    DistributedBatchSampler,
    RandomSampler,
    Sampler,
    SequenceSampler,
    WeightedRandomSampler,
)
from jitgraph.io._workers import get_worker_info

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "TensorDataset",
    "WeightedRandomSampler",
    "get_worker_info",
    "random_split",
]
