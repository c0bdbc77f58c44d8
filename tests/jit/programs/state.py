"""Writes to Python state and to tensors, aliasing, and training steps."""

import collections
import contextlib
import copy
import dataclasses
import enum
import itertools
import math
import types

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
SEQ = array(5, 3, seed=4)
CALLS = 0


def ints(value):
    return np.array(value, "int64")


@case
def global_class_and_cell_counters(jit):
    global CALLS
    CALLS, seen = 0, 0

    class Tally:
        total = 0.0

    def f(x):
        global CALLS
        nonlocal seen
        CALLS += 1
        Tally.total += 0.5
        if x.sum() > 0:
            seen += 1
        return x * CALLS + Tally.total

    g = jit(f)
    return [g(tensor(x)) for x in (POS, NEG, POS, POS, NEG, POS)], CALLS, seen, Tally.total


@case
def conditional_append_to_an_outer_list(jit):
    log = []

    def f(x, n):
        for t in range(n):
            if x[t].sum() > 0:
                log.append((t, x[t] * 2))
        return x.sum()

    g = jit(f)
    return [g(tensor(x), tensor(ints(n))) for x, n in ((SEQ, 5), (-SEQ, 3), (SEQ, 0))], log


@case
def dict_keys_come_and_go(jit):
    table = {"a": 1, "b": 2, "c": 3}

    def f(x):
        table["a"] = table.pop("a") + 1
        if x.sum() > 0:
            table["positive"] = x.max()
        return x * table.setdefault("d", 4)

    g = jit(f)
    return [[g(tensor(x)), dict(table)] for x in (NEG, POS, NEG)]


@case
def sliding_window_in_a_list(jit):
    window = []

    def f(x):
        window.append(x.mean())
        if len(window) > 2:
            window.pop(0)
        return paddle.stack(window).sum()

    g = jit(f)
    return [g(tensor(POS * k)) for k in range(1, 7)], window


@case
def two_arguments_become_one_object(jit):
    def f(a, b, x, y):
        a.scale = 2.0
        x.add_(paddle.ones_like(x))
        return y * b.scale

    g, results = jit(f), []
    for same in (False, True, False):
        a, x = types.SimpleNamespace(scale=1.0), tensor(POS)
        b, y = (a, x) if same else (types.SimpleNamespace(scale=1.0), tensor(POS))
        results.append(g(a, b, x, y))
    return results


@case
def write_through_a_view_argument(jit):
    def f(row):
        row.scale_(2.0)
        return row + 1

    g, whole = jit(f), tensor(POS)
    return [g(whole[0]), g(whole[1]), g(whole[0])], whole


@case
def argument_is_a_view_of_another(jit):
    def f(whole, row):
        whole.add_(paddle.ones_like(whole))
        return row * 1

    g, whole = jit(f), tensor(POS)
    return g(whole, tensor(NEG[0])), g(whole, whole[0]), g(whole, whole[1]), whole


@case
def result_is_a_view_of_an_argument(jit):
    x = tensor(POS)
    row = jit(lambda x: x[1])(x)
    row.scale_(3.0)
    return x, row


@case(refused=True)
def write_through_a_merged_name(jit):
    def f(x):
        a, b = x * 1, x * 2
        chosen = a if x.sum() > 0 else b
        chosen.add_(x)
        return a + b

    g = jit(f)
    return g(tensor(POS)), g(tensor(NEG))


@case
def argument_made_a_leaf_inside(jit):
    def f(x):
        x.stop_gradient = False
        (slope,) = paddle.grad((x**3).sum(), x, create_graph=True)
        return slope

    g, results = jit(f), []
    for data in (POS, NEG):
        x = tensor(data)
        g(x).sum().backward()
        results.append([x.stop_gradient, x.grad])
    return results


@case
def gradient_of_an_argument_is_filled(jit):
    def f(x):
        (x * x).sum().backward()
        return x.grad * 2

    g, x = jit(f), tensor(POS, grad=True)
    return g(x), g(x), x.grad, g(tensor(NEG, grad=True))


@case(refused=True)
def backward_reaches_a_computed_argument(jit):
    def f(h):
        (h * h).sum().backward()

    x = tensor(POS, grad=True)
    jit(f)(paddle.tanh(x))
    return x.grad


@case(refused=True)
def gradient_through_earlier_trips(jit):
    def f(w, n):
        h, total = paddle.ones_like(w), paddle.zeros_like(w)
        for _ in range(n):
            h = h * w
            total = total + paddle.grad(h.sum(), w, create_graph=True)[0]
        return total

    return probe(jit(f), [POS, ints(3)])


@case
def step_under_a_tensor_condition(jit):
    net = fixed(nn.Linear(3, 1))
    optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters())

    def step(x):
        loss = net(x).square().mean()
        loss.backward()
        if x.sum() > 0:
            optimizer.step()
        optimizer.clear_grad()
        return loss

    g = jit(step)
    return [g(tensor(x)) for x in (POS, NEG, POS, POS, NEG)], net.parameters()


@case
def backward_under_a_tensor_condition(jit):
    left, right = fixed(nn.Linear(3, 1)), fixed(nn.Linear(3, 1), seed=3)
    optimizer = paddle.optimizer.Momentum(0.1, parameters=left.parameters() + right.parameters())

    def step(x):
        if x.sum() > 0:
            left(x).square().mean().backward()
        else:
            right(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad(False)

    g = jit(step)
    return [g(tensor(x)) for x in (POS, NEG, POS, POS, NEG)], left.parameters(), right.parameters()


@case
def training_loop_inside(jit):
    net = fixed(nn.Linear(3, 1))
    optimizer = paddle.optimizer.Adam(0.05, parameters=net.parameters())

    def fit(x, steps):
        losses = []
        for _ in range(steps):
            loss = (net(x) - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.detach())
        return paddle.stack(losses)

    g = jit(fit)
    return g(tensor(POS), tensor(ints(3))), g(tensor(NEG), tensor(ints(2))), g(tensor(POS), 20), net.parameters()


@case
def an_older_graph_keeps_its_weights(jit):
    net = fixed(nn.Linear(3, 3))
    optimizer = paddle.optimizer.SGD(0.5, parameters=net.parameters())

    def step(x):
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    g, x = jit(step), tensor(POS, grad=True)
    g(tensor(NEG))
    snapshot, y = net.weight.clone(), net(x).sum()
    g(tensor(NEG))
    return snapshot, paddle.grad(y, x)[0]


@case
def hook_runs_on_every_outside_backward(jit):
    seen = []

    def f(x):
        h = x * x
        h.register_hook(lambda grad: seen.append(grad.sum()) or grad * x)
        return paddle.tanh(h)

    return probe(jit(f), [POS], [NEG], [POS * 2]), seen


@case
def operators_and_protocols_of_user_classes(jit):
    class Vector:
        __slots__ = ("x", "y")

        def __init__(self, x, y):
            self.x, self.y = x, y

        def __add__(self, other):
            return Vector(self.x + other.x, self.y + other.y)

        def __rmul__(self, k):
            return Vector(k * self.x, k * self.y)

        def __iter__(self):
            yield self.x
            yield self.y

    wind = Vector(1.0, 2.0)

    def f(a):
        position = Vector(a, -a)
        while position.x.sum() < 20:
            position = position + 0.5 * wind
        return tuple(position)

    g = jit(f)
    first = g(tensor(POS))
    wind.x = 3.0
    return first, g(tensor(POS))


class Mode(enum.Enum):
    SUM = 1
    MEAN = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: Mode = Mode.SUM
    scales: list = dataclasses.field(default_factory=lambda: [1.0, 2.0])


@case
def standard_library(jit):
    @contextlib.contextmanager
    def scaled(box, factor):
        box["scale"] *= factor
        try:
            yield
        finally:
            box["scale"] /= factor

    box = {"scale": 1.0}

    def f(x, settings):
        totals = collections.defaultdict(float)
        other = dataclasses.replace(settings, mode=Mode.MEAN)
        for name, scale in zip("aba", itertools.cycle(copy.deepcopy(other.scales))):
            with scaled(box, scale):
                totals[name] += x.sum() * box["scale"] * math.sqrt(x.shape[1])
        ordered = sorted(totals.items(), key=lambda item: item[0], reverse=True)
        return dict(ordered), settings.mode is Mode.SUM, Settings().scales

    g = jit(f)
    return g(tensor(POS), Settings()), g(tensor(POS), Settings(Mode.MEAN, [3.0])), box


@case
def private_names_and_decorated_methods(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.__gain = 2.0

        @paddle.no_grad()
        def __norm(self, x):
            return x.abs().max() * self.__gain

        @jit
        def forward(self, x):
            return nn.ReLU()(x) / self.__norm(x)

        def amplify(self):
            self.__gain *= 2

    first, second = Net(), Net()
    second.amplify()
    return probe(first, [POS]), probe(second, [POS]), probe(copy.deepcopy(second), [POS])


@case(full_graph=False)
def parameters_made_on_the_first_call(jit):
    class Lazy(nn.Layer):
        def forward(self, x):
            if not hasattr(self, "gain"):
                self.gain = self.create_parameter([x.shape[1]], default_initializer=nn.initializer.Constant(2.0))
            return x * self.gain

    net = jit(Lazy())
    return probe(net, [POS], [NEG]), net.gain.grad


@case(full_graph=False)
def outside_iterators_and_arrays_are_changed_once(jit):
    numbers, counts, recent = iter(range(10)), np.zeros(2), collections.deque(maxlen=2)

    def draw(x):
        return x * next(numbers)

    def count(x):
        counts[0] += 1
        return x * float(counts.sum())

    def remember(x):
        recent.append(x.sum())
        return sum(recent)

    return [[g(tensor(POS)) for _ in range(3)] for g in map(jit, (draw, count, remember))], counts


@case(refused=True)
def hook_fills_a_returned_list(jit):
    def f(x):
        h, seen = x * x, []
        h.register_hook(seen.append)
        return h.sum(), seen

    loss, seen = jit(f)(tensor(POS, grad=True))
    loss.backward()
    return seen
