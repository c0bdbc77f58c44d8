"""Corners of the language, where a rewrite could quietly change the meaning."""

import abc
import collections
import functools
import math

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
SEQ = array(6, 3, seed=4)


def ints(value):
    return np.array(value, "int64")


def over(function, *calls):
    return [function(*(tensor(a) if isinstance(a, np.ndarray) else a for a in call)) for call in calls]


@case
def lists_as_queues_and_stacks(jit):
    def f(x, n):
        returns, total, hidden = [], paddle.zeros([3]), ()
        for t in reversed(range(n)):
            total = x[t] + 0.9 * total
            returns.insert(0, total)
            hidden += (total * 2,)
        recent = paddle.stack(returns[-2:])
        while len(returns) > 1 and total.sum() < 100:
            total = total * returns.pop() + returns[0]
        return total, recent, paddle.concat(hidden), len(returns)

    return probe(lambda x, n: jit(f)(x, n)[:3], [SEQ, ints(5)], [SEQ, ints(1)])


@case
def tables_indexed_by_a_counter(jit):
    weights, strides = np.linspace(0, 1, 6), [1, 2, 0, 2, 1, 0]

    def f(x, n):
        total = 0
        for t in range(n):
            total = total + x[t, strides[t]] * weights[t]
        return total

    return over(jit(f), [SEQ, ints(6)], [SEQ, ints(0)])


@case
def jumps_through_try_and_with(jit):
    def f(x, n):
        cleanups = 0
        for t in range(n):
            try:
                with paddle.no_grad():
                    if t == 1:
                        continue
                    if x.sum() > 50:
                        return x, cleanups
            except KeyError:
                x = x * 0
            else:
                x = x * 3
            finally:
                cleanups += 1
        return -x, cleanups

    return over(jit(f), [POS, ints(3)], [POS, ints(9)], [NEG, 4])


@case
def many_early_returns(jit):
    def f(x):
        for bound in (1, 2, 3):
            if bound > 1:
                if x.sum() < bound:
                    return x * bound
                x = x - 0.1
            if x.sum() > 20 * bound:
                break
        else:
            return x * 100
        return x

    return probe(jit(f), *[[POS * k] for k in (0.1, 0.9, 2, 30)])


@case
def int_and_float_stay_apart(jit):
    def f(x, labels):
        weight = 1
        if x.sum() > 0:
            weight = 0.5
        return labels * weight, weight, x.sum() > 0 or 7

    return over(jit(f), [POS, ints([1, 2])], [NEG, ints([1, 2])])


@case
def walrus_in_a_loop_condition(jit):
    def f(x):
        while (size := x.abs().sum()) > 1 and (peak := x.abs().max()) > 0.1:
            x = x / (1 + peak)
        return x * size

    return probe(jit(f), [POS * 3], [POS * 0.1])


@case
def closures_see_later_assignments(jit):
    def f(x, n):
        scale = x.mean()

        def scaled(h):
            return h * scale

        for _ in range(n):
            x = scaled(x) + 1
            scale = x.mean() / 4
        act = (lambda h: h * scale) if x.sum() > 7 else paddle.sin
        return act(x)

    return probe(jit(f), [POS, ints(2)], [NEG, ints(0)], [POS * 5, ints(1)])


@case
def one_list_under_two_names(jit):
    def f(x):
        a = b = [x]
        if x.sum() > 0:
            a[0] = x * 2
            b.append(x)
        else:
            b += [x * 3]
        return a[0] + a[1], a is b

    return over(jit(f), [POS], [NEG])


@case(refused=True)
def one_of_two_lists_is_changed(jit):
    def f(x):
        high, low = [x], [x]
        chosen = high if x.sum() > 0 else low
        chosen.append(x * 2)
        return len(high), len(low)

    return over(jit(f), [POS], [NEG])


@case
def buffers_swap_and_are_written(jit):
    def f(x, n):
        current, following = x.clone(), paddle.zeros_like(x)
        for _ in range(n):
            following[1:] = current[:-1] * 0.5
            current, following = following, current
        return current, following

    return over(jit(f), [SEQ, 3], [SEQ, 200])


@case(refused=True)
def buffers_swap_in_a_tensor_loop(jit):
    def f(x, n):
        current, following = x.clone(), paddle.zeros_like(x)
        first = current
        for _ in range(n):
            following[1:] = current[:-1] * 0.5
            current, following = following, current
        return current, first

    return over(jit(f), [SEQ, ints(3)], [SEQ, ints(2)])


@case
def loop_result_is_written_afterwards(jit):
    def f(x, n):
        u = x.clone()
        for _ in range(n):
            u = u + 0.1 * paddle.roll(u, 1, 0)
            u[0] = 0
        u[-1] = 1
        return u

    return probe(jit(f), [SEQ, ints(3)], [SEQ, ints(0)])


@case
def view_written_in_a_loop(jit):
    def f(x, n):
        grid = x * 1
        column, flat = grid[:, 0], grid.reshape([-1])
        for t in range(n):
            column[t] += flat[t]
            if t % 2:
                grid[t].scale_(2.0)
        return grid, column

    return over(jit(f), [SEQ, ints(4)])


@case
def descriptors_and_attribute_dicts(jit):
    class Config(dict):
        __getattr__ = dict.__getitem__

    class Base(abc.ABC):
        power = 2

        @classmethod
        def exponent(cls):
            return cls.power

        @abc.abstractmethod
        def __call__(self, x): ...

    class Loss(Base):
        def __init__(self):
            self._weight = 1.0

        @property
        def weight(self):
            return self._weight

        @weight.setter
        def weight(self, value):
            self._weight = max(value, 0.3)

        def __call__(self, x):
            self.weight *= 0.5
            return x ** self.exponent() * self.weight * config.model.gain

    config, loss = Config(model=Config(gain=1.0)), Loss()
    g, results = jit(lambda x: loss(x)), []
    for change in (lambda: 0, lambda: setattr(Base, "power", 3), lambda: setattr(Loss, "power", 1), lambda: 0):
        change()
        config["model"]["gain"] += 1
        results.append(g(tensor(POS)))
    return results, loss.weight


@case
def methods_and_defaults_are_replaced(jit):
    class Net(nn.Layer):
        def act(self, x, gain=2.0):
            return x * gain

        def forward(self, x):
            return self.act(x)

    net, x = jit(Net()), tensor(POS)
    results = [net(x)]
    Net.act.__defaults__ = (3.0,)
    results.append(net(x))
    Net.act = lambda self, x: -x
    results.append(net(x))
    net.act = functools.partial(paddle.scale, scale=5.0)
    results.append(net(x))
    net.act = functools.partial(paddle.scale, scale=7.0)
    return results, net(x)


@case
def zero_signs_and_nan_are_told_apart(jit):
    g = jit(lambda x, k: 1 / (x * k))
    return [str(g(tensor([1.0]), k).numpy()) for k in (0.0, -0.0, math.nan, 0.0, math.inf)]


@case
def sets_counters_and_membership(jit):
    frozen, names = {"a"}, ["a", "b"]

    def f(batch):
        counts = collections.Counter()
        for name in names:
            counts[name in frozen] += 1
        return {name: x * (name not in frozen) * counts[True] for name, x in batch.items() if name in names}

    g, batch = jit(f), {"a": tensor(POS), "b": tensor(NEG), "c": tensor(POS)}
    first = g(batch)
    frozen.add("c")
    names.append("c")
    return first, g(batch)


@case
def arguments_are_changed_in_place(jit):
    def f(batch, out):
        batch["x"] = batch["x"] * 2
        del batch["unused"]
        out[0], out[1] = out[1], batch["x"]
        out.reverse()
        return batch

    g, results = jit(f), []
    for data in (POS, NEG):
        batch, out = {"unused": 1, "x": tensor(data), "y": 2}, [tensor(data), None]
        results.append([g(batch, out) is batch, batch, out])
    return results


@case
def argument_is_reshaped_in_place(jit):
    x = tensor(POS)
    jit(lambda x: x.unsqueeze_(0).sum())(x)
    return x


@case
def state_with_a_graph_is_kept_between_calls(jit):
    class Stream(nn.Layer):
        def __init__(self):
            super().__init__()
            self.cell, self.h = fixed(nn.GRUCell(3, 2)), None

        def forward(self, x):
            y, self.h = self.cell(x, self.h)
            return y.sum()

    net = jit(Stream())
    sum(net(tensor(x)) for x in (POS, NEG, POS)).backward()
    return net.cell.weight_hh.grad, net.h


@case
def inner_loop_depends_on_the_outer_counter(jit):
    def f(x):
        total = x[0, 0] * 0
        for i in range(40):
            for j in range(i % 5):
                total = paddle.tanh(total + x[j, i % 3]) if j != 2 else total * 2
        return total

    return probe(jit(f), [SEQ])


@case
def python_integers_do_not_wrap_in_a_long_loop(jit):
    def f(x):
        state = 1
        for _ in range(3000):
            state = state * 6364136223846793005 % (2**61 - 1)
            x = paddle.sin(x) + state % 7
        return x

    return over(jit(f), [POS])


@case
def any_all_and_extremes_of_tensors(jit):
    def f(xs):
        if any(x.max() > 0.9 for x in xs) and not all([x.min() < 0 for x in xs]):
            return max(xs, key=lambda x: x.sum())
        return min(x.sum() for x in xs) * xs[0]

    g = jit(f)
    return [g([tensor(x) for x in xs]) for xs in ((NEG, POS * 2, POS), (NEG, NEG * 2, NEG))]


@case
def while_over_a_changing_size(jit):
    def f(x):
        i, total = 0, x[0] * 0
        while i < x.shape[0]:
            total, i = total * 0.5 + x[i], i + 1
        return total

    g = jit(f)
    results = over(g, *[[array(n, 2)] for n in range(1, 9)])
    assert g is f or len(g.explain().splitlines()) == 3
    return results


@case
def cells_behind_descriptors_and_custom_gradients(jit):
    gain = 1.0

    class Scaled(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * gain

        @staticmethod
        def backward(ctx, dy):
            return dy

    class Holder:
        value = property(lambda self: gain)

        @classmethod
        def twice(cls):
            return 2 * gain

    holder = Holder()
    functions = [jit(f) for f in (lambda x: Scaled.apply(x), lambda x: x * holder.value, lambda x: x * Holder.twice())]
    results = []
    for gain in (1.0, 2.0, 3.0):  # noqa: B007
        results.append([g(tensor(POS)) for g in functions])
    return results


@case
def class_defined_inside(jit):
    def f(x):
        import itertools

        h = x * 2

        class Reverse(paddle.autograd.PyLayer):
            @staticmethod
            def forward(ctx, y):
                return y * 1

            @staticmethod
            def backward(ctx, dy):
                return -dy

        class Box:
            def get(self):
                return h

        return sum(itertools.chain([Reverse.apply(x)], [x])), Box().get()

    return probe(jit(f), [POS], [NEG])


@case
def windows_keep_their_size(jit):
    def f(x, n):
        outputs = []
        for t in range(n):
            outputs.append(x[t : t + 1] * x[2 * t : 2 * (t + 1), :].sum(axis=0))
        return paddle.concat(outputs)

    return probe(jit(f), [SEQ, ints(3)], [SEQ, ints(1)])


@case
def a_window_runs_off_the_end(jit):
    def f(x, n):
        total = x[0] * 0
        for t in range(0, n, 4):
            total = total + x[t : t + 4].mean(axis=0)
        return total

    return probe(jit(f), [SEQ, ints(4)], [SEQ, ints(6)], [SEQ, ints(5)])


@case
def lists_inside_lists(jit):
    def f(x, n, m):
        return paddle.stack([paddle.stack([(x[i] * x[j]).sum() for j in range(m)]) for i in range(n)])

    return probe(jit(f), [SEQ, ints(3), ints(2)], [SEQ, ints(1), ints(4)])


@case
def pieces_of_different_sizes_are_concatenated(jit):
    def f(x, n):
        positives, columns = [x[0]], []
        for i in range(n):
            positives.append(x[i][x[i] > 0])
            if i != 1:
                columns.append(x[: i + 1].T * 2)
        return paddle.concat(positives) * len(positives), paddle.concat(columns, axis=-1)

    return probe(jit(f), [SEQ, ints(4)], [SEQ, ints(1)])


@case
def closures_made_in_a_loop_and_a_mode_set_in_a_branch(jit):
    norm = nn.BatchNorm1D(3)

    def f(x, n):
        norm.train(False) if x.sum() > 0 else norm.train()
        for i in range(n):

            def shifted(v):
                return norm(v) + i  # noqa: B023

            x = shifted(x)
        return x

    return over(jit(f), [POS, ints(2)], [NEG, ints(2)], [POS, ints(1)]), norm.training


@case
def a_zero_in_a_shape_on_an_empty_batch(jit):
    f = jit(lambda x: x.reshape([0, 0, 2, 3]) + 1, input_spec=[paddle.static.InputSpec([None, 4, 6])])
    return [f(paddle.ones([rows, 4, 6])) for rows in (2, 0, 3)]
