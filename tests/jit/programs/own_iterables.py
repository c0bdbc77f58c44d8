"""Iterators, sequences and caches of the user's own, and the builtins that walk them."""

import collections
import functools
import itertools

import numpy as np
from jit.cases import case, fixed
from jit.programs.iterators import trips
from jit.steps import run

import jitgraph as paddle
from jitgraph import nn


@case(full_graph=False)
def solver_iterator_stops_on_a_tensor(jit):

    class Halving:
        def __init__(self, x):
            self.x, self.k = (x, 0)

        def __iter__(self):
            return self

        def __next__(self):
            if self.k == 4:
                raise StopIteration
            if self.x.abs().max() < 0.2:
                raise StopIteration
            self.k += 1
            self.x = self.x / 2
            return self.x

    def f(x):
        for y in Halving(x):
            x = x + y
        return x

    return run(jit(f), 3)


@case(full_graph=False)
def next_with_default_stops_on_a_tensor(jit):

    class Proposals:
        def __init__(self, x):
            self.x = x

        def __next__(self):
            if self.x.sum() < 0:
                raise StopIteration
            return self.x * 2

    return run(jit(lambda x: next(Proposals(x), x)), 3)


@case
def unzipped_columns_are_tuples(jit):

    def f(x, n):
        path = []
        for _ in range(n):
            x = x * 0.5
            path.append((x, x.sum()))
        xs, es = zip(*path)
        return (isinstance(xs, tuple), xs, es)

    return trips(jit(f))


@case
def unzipped_column_is_extended(jit):

    def f(x, n):
        path = []
        for _ in range(n):
            x = x * 0.5
            path.append((x, x.sum()))
        xs, es = zip(*path)
        return paddle.stack((x,) + xs)

    return trips(jit(f))


@case
def numpy_mask_at_a_counter(jit):
    observed = np.array([True, False, True, False, True])

    def f(x, n):
        for t in range(n):
            if ~observed[t]:
                x = x * 2
        return x

    return trips(jit(f))


@case
def numpy_bytes_at_a_counter(jit):
    species = np.array([1, 200, 8, 100, 6], np.uint8)

    def f(x, n):
        for t in range(n):
            x = x + int(~species[t])
        return x

    return trips(jit(f))


@case(refused=True)
def loader_zipped_with_a_tensor_range(jit):

    class Loader:
        served = 0

        def __len__(self):
            return 5

        def __iter__(self):
            for i in range(5):
                self.served += 1
                yield float(i)

    loader = Loader()

    def f(x, n):
        for _, b in zip(range(n), loader):
            x = x + b
        return x

    return (trips(jit(f)), loader.served)


@case(refused=True)
def noisy_dataset_zipped_with_a_tensor_range(jit):
    paddle.seed(0)

    class Noise:
        def __len__(self):
            return 5

        def __getitem__(self, i):
            if i >= 5:
                raise IndexError
            return paddle.randn([3])

    data = Noise()

    def f(x, n):
        for _, b in zip(range(n), data):
            x = x + b
        return x

    return trips(jit(f))


@case
def reversed_schedule_object(jit):

    class Sigmas:
        def __len__(self):
            return 3

        def __getitem__(self, i):
            assert i < 3
            return 0.5**i

    def f(x):
        for s in reversed(Sigmas()):
            x = x * s + 1
        return x

    return run(jit(f), 2)


@case
def reversed_noise_path(jit):
    paddle.seed(0)

    class Path:
        def __len__(self):
            return 3

        def __getitem__(self, i):
            if i >= 3:
                raise IndexError
            return paddle.randn([3]) * (i + 1)

    def f(x):
        for w in reversed(Path()):
            x = x * 0.5 + w
        return x

    return run(jit(f), 2)


@case
def enumerate_from_a_run_time_int(jit):

    def f(x, n):
        for i, w in enumerate([0.5, 2.0], start=int(n)):
            x = x * w + i
        return (x, i)

    return trips(jit(f))


@case
def enumerate_from_a_step_tensor(jit):

    def f(x, n):
        for i, w in enumerate(range(9), n):
            x = x + w * (i / 7)
        return (x, i)

    return trips(jit(f))


@case
def enumerate_from_a_numpy_int(jit):
    start = np.int32(4)

    def f(x):
        for i, w in enumerate(range(9), start):  # noqa: B007
            x = x + w
        return (x, type(i).__name__)

    return run(jit(f), 2)


@case
def map_next_over_streams(jit):

    def f(x):
        streams = [iter([x, x * 2]), iter([x * 3])]
        return (list(map(next, streams)), list(map(next, streams)))

    return run(jit(f), 2)


@case(refused=True)
def cached_noise_of_an_intermediate(jit):

    @functools.lru_cache(None)
    def mask(h):
        return paddle.rand(h.shape)

    def f(x):
        h = x * 2
        return mask(h) - mask(h)

    return run(jit(f), 2)


@case(refused=True)
def cached_method_of_a_new_object(jit):

    class Path:
        @functools.lru_cache(None)  # noqa: B019
        def dw(self, k):
            return paddle.randn([3])

    def f(x):
        p = Path()
        return x + p.dw(0) - p.dw(0)

    return run(jit(f), 2)


@case
def own_iterator_keeps_its_attributes(jit):

    class Steps:
        def __init__(self):
            self.k = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.k += 1
            return self.k

    def f(x):
        it = iter(Steps())
        next(it)
        next(it)
        return x * it.k

    return run(jit(f), 2)


@case
def stage_closures_in_a_comprehension(jit):

    def f(x):
        fs = [g for k in (1.0, 2.0) for g in [lambda v: v * k]]  # noqa: B023
        return [g(x) for g in fs]

    return run(jit(f), 2)


@case(full_graph=False)
def getattr_default_with_a_tensor_property(jit):

    class S:
        def __init__(self, x):
            self.x = x

        @property
        def rate(self):
            if self.x.sum() < 0:
                raise AttributeError("no rate")
            return self.x.sum()

    return run(jit(lambda x: x * getattr(S(x), "rate", 1.0)), 3)


@case
def enumerate_start_tensor_changes_in_place(jit):

    def f(x, n):
        step = n.clone()
        for i, w in enumerate(range(9), step):  # noqa: B007
            step.add_(paddle.to_tensor(1))
            x = x + i
        return x

    return trips(jit(f))


@case
def reversed_dict_values_are_updated_ahead(jit):

    def f(x):
        adj = {0: x, 1: x * 2, 2: x * 3}
        for k, g in reversed(adj.items()):
            if k:
                adj[k - 1] = adj[k - 1] + g
        return adj

    return run(jit(f), 2)


@case
def reversed_deque_is_updated_ahead(jit):

    def f(x):
        q = collections.deque([x, x * 2, x * 3])
        k = 2
        for g in reversed(q):
            if k:
                q[k - 1] = q[k - 1] + g
            k -= 1
        return list(q)

    return run(jit(f), 2)


@case
def reversed_path_is_updated_ahead(jit):

    def f(x, n):
        p = [x]
        for _ in range(n):
            p.append(p[-1] * 0.5)
        t = 0
        for y in reversed(p):
            t = t + y
            p[0] = t
        return t

    return trips(jit(f))


@case
def layer_list_is_zipped_and_reversed(jit):
    ls = nn.LayerList([fixed(nn.Linear(3, 3)) for _ in range(3)])

    def f(x, n):
        for _, part in zip(range(n), ls):
            x = part(x)
        for part in reversed(ls):
            x = part(x)
        for r in reversed(x):
            x = x + r
        return (x, next(iter(ls))(x), next(iter(x)))

    return trips(jit(f))


@case
def loader_without_effects_is_zipped(jit):

    class It:
        def __init__(self):
            self.i = 0

        def __iter__(self):
            return self

        def __next__(self):
            if self.i == 4:
                raise StopIteration
            self.i += 1
            return float(self.i)

    class L:
        def __len__(self):
            return 4

        def __iter__(self):
            return It()

    part = L()

    def f(x, n):
        for _, b in zip(range(n), part):
            x = x + b
        it = iter(part)
        next(it)
        return (x, list(itertools.islice(it, 2)), sum(it))

    return trips(jit(f))


@case
def cached_method_without_effects(jit):

    class P:
        @functools.lru_cache(None)  # noqa: B019
        def w(self, k):
            return paddle.ones([3]) * k

    def f(x):
        p = P()
        return x + p.w(2) * p.w(2)

    return run(jit(f), 2)


@case
def reversed_path_is_popped(jit):

    def f(x, n):
        p = [x]
        for _ in range(n):
            p.append(p[-1] * 0.5)
        t = 0
        for y in reversed(p):
            t = t * 2 + y
            p.pop()
        return (t, len(p))

    return trips(jit(f))


@case
def enumerate_from_a_tensor_with_a_break(jit):

    def f(x, n):
        for i, w in enumerate([1.0, 2.0, 3.0], int(n)):
            x = x + w * i
            if x.sum() > 12:
                break
        return (x, i, [i for i, _ in enumerate("ab", n)])

    return trips(jit(f))
