"""What calls to Python are given and give back: lazy iterators, mappings that grow, and results that may be None."""

import collections
import copy
import heapq
import io
import re
import types

import numpy as np
from jit.cases import case, fixed, tensor
from tqdm import tqdm

import jitgraph as paddle

INPUTS = [1.0, 2.0, 3.0], [-1.0, -2.0, 0.5], [4.0, -1.0, 2.0], [-3.0, -1.0, -2.0]


def run(compiled):
    return [copy.deepcopy(compiled(tensor(values))) for values in INPUTS]


@case
def a_chosen_callback_result_is_none(jit):
    def f(x):
        m = re.search("-", f"{x[1].item():.1f}") if x.sum() > 0 else None
        return x if m is None else -x

    return run(jit(f))


@case
def fromiter_takes_a_few(jit):
    def f(x):
        it = (float(k) for k in range(6))
        a = np.fromiter(it, "float32", count=3)
        return x * paddle.to_tensor(a), list(it)

    return run(jit(f))


@case(refused=True)
def mean_of_a_generator(jit):
    def f(x):
        return np.mean(v.item() for v in x)

    try:
        return run(jit(f))
    except TypeError:
        return "TypeError"


@case(refused=True)
def merged_schedules(jit):
    log = []

    def times(d):
        for k in range(1, 5):
            log.append(k * d)
            yield k * d

    def f(x):
        for t in heapq.merge(times(2), times(3)):
            if t > 4:
                break
            x = x + t
        return x

    return run(jit(f)), log


@case(refused=True)
def progress_over_generator(jit):
    s = types.SimpleNamespace(n=0)

    def batches():
        for k in range(4):
            s.n += 1
            yield k

    def f(x):
        for _ in tqdm(batches(), disable=True):
            x = x + s.n
        return x

    return run(jit(f)), s.n


@case
def percent_format_fills_a_defaultdict(jit):
    m = collections.defaultdict(float)

    def f(x):
        m["loss"] += x.sum().item()
        return "%(loss).2f %(acc).1f" % m  # noqa: UP031

    return run(jit(f)), dict(m)


@case(refused=True)
def a_callbacks_list_extended_by_rows(jit):
    def f(x):
        a = x.numpy().tolist()
        b = a
        a += x.detach()
        return len(a), len(b)

    return run(jit(f))


@case(refused=True)
def progress_bar_and_loop_share_a_random_generator(jit):
    s = types.SimpleNamespace(n=0)
    rng = np.random.default_rng(0)
    o = io.StringIO()

    def batches(x):
        for _ in range(3):
            s.n += 1
            yield x * float(rng.normal())

    def f(x):
        with tqdm(enumerate(batches(x)), total=3, file=o, bar_format="{n}") as bar:
            for _, b in bar:
                x = x + b * s.n * float(rng.normal())
                bar.set_postfix(loss=x.sum().item())
        return x, bar.n

    return run(jit(f)), s.n


@case(refused=True)
def leaving_a_progress_bar_early(jit):
    def f(x):
        for k in tqdm((k * 0.5 for k in range(5)), file=io.StringIO()):
            x = x + k
            if x.sum() > 5:
                break
        return x

    return run(jit(f))


@case
def format_field_fills_a_defaultdict(jit):
    m = collections.defaultdict(int)

    def f(x):
        m["n"] += 1
        return f"{m['seen']} {x[0]:.1f} {x.numpy()[0]}", len(m)

    return run(jit(f)), dict(m)


@case(full_graph=False)
def hasattr_through_a_wrapper_of_a_file(jit):
    class Tee:
        def __init__(s, f):
            s.f = f

        def __getattr__(s, n):
            return getattr(s.f, n)

    t = Tee(io.StringIO())

    def f(x):
        u = Tee(io.StringIO())
        return x, hasattr(t, "zz"), hasattr(u, "zz"), getattr(u, "zz", 3)

    return run(jit(f))


@case(refused=True)
def the_loop_changes_what_a_generator_behind_a_bar_reads(jit):
    settings = types.SimpleNamespace(scale=1.0)

    def f(x):
        for step in tqdm((settings.scale * k for k in range(3)), file=io.StringIO()):
            x = x + step
            settings.scale *= 0.5
        return x

    return run(jit(f))


@case(refused=True)
def the_loop_changes_a_variable_of_a_generator_behind_a_bar(jit):
    def f(x):
        for step in tqdm((x * k for k in range(3)), file=io.StringIO()):
            x = x + step
        return x

    return run(jit(f))


@case(refused=True)
def training_on_shuffled_batches_behind_a_bar(jit):
    class Trainer:
        def __init__(self):
            self.net, self.rng, self.steps = fixed(paddle.nn.Linear(1, 1)), np.random.default_rng(0), 0
            self.optimizer = paddle.optimizer.SGD(0.01, parameters=self.net.parameters())

        def batches(self, x):
            x = x[paddle.to_tensor(self.rng.permutation(3))]
            for start in range(3):
                yield x[start : start + 1]

        def epoch(self, x):
            for batch in tqdm(self.batches(x), file=io.StringIO()):
                self.net(batch).square().sum().backward()
                self.optimizer.step()
                self.optimizer.clear_grad()
                self.steps += 1
            return self.net.weight.detach().clone()

    return run(jit(Trainer().epoch))


@case(refused=True)
def the_rest_of_a_generator_behind_a_bar(jit):
    def f(x):
        times = (0.5 * k for k in range(5))
        for time in tqdm(times, file=io.StringIO()):
            if time > 0.5:
                break
        return x, list(times)

    return run(jit(f))


@case
def a_list_is_popped_until_a_sentinel(jit):
    waiting, found = [], []

    @jit
    def step(x):
        for item in iter(waiting.pop, None):
            x = x * 2 + item
        return x

    for items in [None, 1.0], [5.0, None, 1.0, 2.0], [None, 3.0]:
        waiting.extend(items)
        found.append((step(paddle.ones([1])), list(waiting)))
    return found
