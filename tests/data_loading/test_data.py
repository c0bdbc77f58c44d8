import multiprocessing
import os
import time

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import io, metric

# Earlier tests leave the compiler's thread pool running, which survives a fork.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Samples(io.Dataset):
    def __init__(self, make, count=7):
        self.make, self.count = make, count

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.count


class Stream(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id, 7, info.num_workers))


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("workers", [0, 2])
def test_fields_are_stacked(workers):
    data = Samples(lambda i: (np.full(2, i, "float32"), {"label": i, "name": f"n{i}"}, jg.to_tensor([i / 2]), 0.5))
    loader = io.DataLoader(data, batch_size=3, num_workers=workers)
    batches = list(loader)
    assert len(loader) == len(batches) == 3
    x, extra, half, number = batches[1]
    assert (x.tolist(), half.tolist()) == ([[3, 3], [4, 4], [5, 5]], [[1.5], [2], [2.5]])
    assert (extra["label"].tolist(), extra["name"]) == ([3, 4, 5], ["n3", "n4", "n5"])
    assert (x.dtype, extra["label"].dtype, number.dtype) == (jg.float32, jg.int64, jg.float64)


def test_batch_options():
    data = Samples(int)
    assert listed(io.DataLoader(data, batch_size=3, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]
    assert list(io.DataLoader(data, batch_size=None)) == list(range(7))
    assert list(io.DataLoader(data, batch_size=4, collate_fn=sum)()) == [6, 15]
    assert listed(io.DataLoader(io.Subset(data, [5, 1, 2]), batch_sampler=[[0, 2], [1]])) == [[5, 2], [1]]
    assert listed(io.DataLoader(io.ConcatDataset([data, [9]]), batch_size=6))[1] == [6, 9]


def test_shuffling_follows_numpys_seed_and_keeps_rows_together():
    loader = io.DataLoader(io.TensorDataset([jg.arange(20), -np.arange(20)]), batch_size=20, shuffle=True)
    np.random.seed(3)
    [(first, negated)], [(second, _)] = loader, loader
    np.random.seed(3)
    assert first.tolist() == (-negated).tolist() == np.random.permutation(20).tolist() != second.tolist()


def test_random_samplers_and_splits():
    assert set(io.WeightedRandomSampler([0, 1, 0, 3], 200)) == {1, 3}
    assert len(list(io.RandomSampler(range(3), True, 10))) == 10
    assert list(io.RandomSampler(range(3), generator=iter([2, 2, 0, 1]))) == [2, 2, 0]
    parts = io.random_split(range(11), [0.5, 0.5])
    assert [len(part) for part in parts] == [6, 5] and sorted([*parts[0], *parts[1]]) == list(range(11))


def test_distributed_batches_are_paddles():
    def batches(**options):
        samplers = [io.DistributedBatchSampler(range(14), 2, 3, rank, **options) for rank in range(3)]
        found = [list(sampler) for sampler in samplers]
        assert len(samplers[0]) == len(found[0])
        return found

    assert batches() == [[[0, 1], [6, 7], [12]], [[2, 3], [8, 9], [13]], [[4, 5], [10, 11], [0]]]
    assert batches(shuffle=True, drop_last=True) == [[[1, 6], [2, 13]], [[8, 9], [10, 7]], [[0, 4], [11, 3]]]


def test_streams():
    assert listed(io.DataLoader(Stream(), batch_size=3, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]
    loader = io.DataLoader(Stream(), batch_size=3, num_workers=2, persistent_workers=True)
    assert listed(loader) == [x.tolist() for x in list(loader)] == [[0, 2, 4], [1, 3, 5], [6]]


def test_workers_run_at_once_with_their_own_seeds():
    meeting, started = multiprocessing.Barrier(2), []

    def sample(_):
        meeting.wait(30)
        return os.getpid(), np.random.rand(), float(jg.rand([])), started[0]

    [batch, other] = io.DataLoader(Samples(sample, 2), num_workers=2, worker_init_fn=started.append)
    assert all(a.item() != b.item() for a, b in zip(batch, other))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_end_with_the_pass_or_the_loader(persistent):
    before = set(multiprocessing.active_children())
    loader = io.DataLoader(Samples(lambda _: os.getpid(), 4), num_workers=2, persistent_workers=persistent)
    assert (listed(loader) == listed(loader)) == persistent
    next(iter(loader))
    assert len(listed(loader)) == 4
    del loader
    assert set(multiprocessing.active_children()) <= before


def test_large_requests_and_answers_do_not_deadlock():
    loader = io.DataLoader(Samples(int, 600_000), batch_size=100_000, num_workers=2, timeout=60)
    assert [int(batch[0]) for batch in loader] == list(range(0, 600_000, 100_000))


@pytest.mark.parametrize(
    ("sample", "error", "text"),
    [
        (lambda i: {}["gone"], KeyError, "In DataLoader worker 0"),
        (lambda i: os._exit(7), RuntimeError, "worker 0 ended with status 7"),
        (lambda i: time.sleep(60), TimeoutError, "timeout"),
        (np.zeros, ValueError, r"shapes \[0\] and \[1\]"),
        (lambda i: None, TypeError, "NoneType"),
    ],
)
def test_a_failing_worker(sample, error, text):
    with pytest.raises(error, match=text):
        list(io.DataLoader(Samples(sample), batch_size=2, num_workers=2, timeout=0.2 if error is TimeoutError else 0))


@pytest.mark.parametrize(
    "options", [dict(batch_size=0), dict(num_workers=-1), dict(places="gpu:0"), dict(batch_sampler=[], shuffle=True)]
)
def test_bad_options(options):
    with pytest.raises(ValueError):
        io.DataLoader([1], **options)


SCORES = [[0.1, 0.7, 0.2], [0.5, 0.2, 0.3], [0.4, 0.4, 0.2], [np.nan, 0.0, 0.0]]


@pytest.mark.parametrize("labels", [[1, 2, 2, 0], [[1], [2], [2], [0]], np.eye(3)[[1, 2, 2, 0]]])
def test_accuracy(labels):
    scores, labels, meter = jg.to_tensor(SCORES), jg.to_tensor(labels), metric.Accuracy((1, 2))
    assert meter.update(meter.compute(scores, labels)) == [0.25, 0.5]
    meter.update(meter.compute(scores[:1], labels[:1]))
    assert (meter.accumulate(), meter.name()) == ([0.4, 0.6], ["acc_top1", "acc_top2"])
    meter.reset()
    assert meter.accumulate() == [0, 0]


def test_accuracy_compiles_and_counts():
    counts = [jg.zeros([1], "int32") for _ in range(2)]
    compiled = jg.to_static(lambda x, y: metric.accuracy(x, y, 2, *counts), full_graph=True)
    assert compiled(jg.to_tensor(SCORES), jg.to_tensor([[1], [2], [1], [0]])).item() == 0.75
    assert [count.item() for count in counts] == [3, 4]
