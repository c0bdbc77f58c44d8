"""Arrays, containers and iterators that both compiled code and callbacks use."""

import bisect
import collections
import copy
import heapq
import io
import random
import statistics

import numpy as np
import scipy.interpolate
from jit.cases import array, case, probe, tensor
from jit.steps import counting, run

import jitgraph as paddle


@case
def row_of_own_array_by_item(jit):
    def f(x):
        table = np.zeros((3, 3), "float32")
        row = table[x.argmax().item()]
        row += 1
        return x * 2, table

    return run(jit(f))


@case
def own_array_changes_under_its_view(jit):
    def f(x, i):
        table = np.zeros((6, 3), "float32")
        row = table[i]
        table += 2
        return x + paddle.to_tensor(row)

    return counting(jit(f))


@case
def zip_of_an_array_and_own_dicts(jit):
    def f(x):
        rows = [{}, {}, {}]
        for v, row in zip(x.numpy(), rows):
            row["v"] = float(v)
        return rows

    return run(jit(f))


@case
def random_choice_among_own_lists(jit):
    rng = random.Random(0)

    def f(x):
        bins = [[], []]
        rng.choice(bins).append(1)
        return x + len(bins[0])

    return run(jit(f))


@case
def deepcopy_of_a_dict_of_arrays(jit):
    def f(x):
        a = {"w": x.numpy()}
        b = copy.deepcopy(a)
        b["w"] += 1
        return a["w"], b["w"]

    return run(jit(f))


@case
def positional_out_of_a_method(jit):
    a = np.ones(3)

    def f(x):
        a.cumsum(0, None, a)
        return x + 1

    return run(jit(f)), a


@case
def flat_and_transposed_writes(jit):
    a = np.zeros((2, 2))

    def f(x):
        a.flat[1] += 1
        a.T[0, 1] += 2
        a.ravel()[0] += 3
        return x + a.sum()

    return run(jit(f)), a


@case
def reshape_is_a_view_on_a_later_call(jit):
    def f(x, a):
        a.reshape(-1)[0] = 7
        return x + 1

    g, arrays = jit(f), [np.zeros((2, 2)).T, np.zeros((2, 2)), np.zeros((2, 2)).T]
    return [g(tensor(array(3)), a) for a in arrays], arrays


@case
def tensor_in_a_heap_stays_itself(jit):
    heap, buf = [], tensor(array(2))

    def f(x, i):
        heapq.heappush(heap, (x.sum().item(), i, buf))
        return x + 1

    counting(jit(f))
    buf.add_(tensor(array(2)))
    return [entry[2] for entry in heap]


@case
def match_on_results(jit):
    it = iter([("scale", 2.0), {"shift": 1.0}, None, [1, 2, 3], "neg"])

    def f(x):
        match next(it):
            case ("scale", k):
                return x * k
            case {"shift": k}:
                return x + k
            case [_, *rest]:
                return x * len(rest)
            case str():
                return -x
        return x

    return run(jit(f))


@case(refused=True)
def iterator_made_from_an_outside_one(jit):
    it = iter(range(100))

    def f(x):
        scaled = enumerate(it)
        return sum(p[1] * t for t, p in zip([x, x * 2], scaled))

    return run(jit(f), 2), next(it)


@case(refused=True)
def any_stops_an_outside_iterator(jit):
    it = iter(range(100))
    return run(jit(lambda x: x + any(k % 3 == 2 for k in iter(it))), 2), next(it)


@case(refused=True)
def file_lines_taken_lazily(jit):
    def f(x):
        src = io.StringIO("1\n2\n3\n4\n")
        first = next(float(s) for s in src)
        return x * first, src.readline()

    return run(jit(f), 2)


@case
def lazy_result_reads_a_list_later(jit):
    names = ["a", "b", "c"]

    def f(x):
        pairs = zip(names, np.sign(x.numpy()).tolist())
        names[0] += "x"
        return list(pairs)

    return run(jit(f))


@case
def interpolator_keeps_an_array(jit):
    def f(x):
        y = np.array([0.0, 1.0])
        g = scipy.interpolate.interp1d([-9, 9], y, copy=False, assume_sorted=True)
        y *= 2
        return g(x.numpy())

    return run(jit(f))


@case
def map_over_a_result_is_lazy(jit):
    def f(x):
        log = []
        for _ in map(lambda v: log.append("m") or v, x.numpy()):
            log.append("b")
        return log

    return run(jit(f), 2)


@case
def structured_and_masked_arrays(jit):
    rec, m = np.zeros(2, [("a", "f4"), ("b", "i4")]), np.ma.array([1.0, 2.0], mask=[0, 1])

    def f(x):
        rec[0]["a"] += 1
        rec["b"] += 2
        m[0] += 1
        return x + float(rec["a"].sum()) + float(m.sum())

    return run(jit(f)), rec.tolist()


@case
def record_of_an_array_is_read(jit):
    rec = np.zeros(2, [("a", "f4")])
    row = rec[0]
    g, out = jit(lambda x: x + float(row["a"])), []
    for k in range(3):
        rec["a"] = k
        out += run(g, 1)
    return out


@case
def nditer_and_memoryview_write(jit):
    a = np.zeros(2)

    def f(x):
        for v in np.nditer(a, op_flags=["readwrite"]):
            v[...] += 1
        return x + 1

    return run(jit(f)), a


@case
def pylayer_backward_changes_its_array(jit):
    class P(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.a = np.ones(3, "float32")
            ctx.seen = []
            return x * 2

        @staticmethod
        def backward(ctx, g):
            ctx.a *= 2
            ctx.seen.append(1)
            return g * paddle.to_tensor(ctx.a) * len(ctx.seen)

    return probe(jit(lambda x: P.apply(x)), [array(3)], [array(3, seed=1)], [array(3)])


@case
def counter_and_heap_on_constants(jit):
    def f(x):
        c = collections.Counter("aab")
        c["c"] += 1
        h = [3, 1]
        heapq.heapify(h)
        heapq.heappush(h, 0)
        s = [1, 3]
        bisect.insort(s, 2)
        return x * c.most_common(1)[0][1] + heapq.heappop(h) + bisect.bisect(s, 2) + statistics.mean(s)

    return run(jit(f), 2)


@case
def masked_array_shares_its_data(jit):
    def f(x):
        a = np.ones(3)
        m = np.ma.masked_array(a, x.numpy() > 0.6)
        m += 1
        return a

    return run(jit(f), 2)


@case
def roll_axis_by_a_result(jit):
    def f(x):
        a = np.zeros((2, 2))
        v = np.rot90(a, x.argmax().item())
        v[0, 0] = 1
        return a

    return run(jit(f), 3)
