"""Branches and loops that depend on tensor values, and the gradients through them."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)
SEQ = array(5, 3, seed=4)


def ints(values):
    return np.array(values, "int64")


def floats(values):
    return np.array(values, "float32")


# Branches


@case
def if_else(jit):
    def f(x):
        if x.mean() > 0:
            y = x * x
        else:
            y = paddle.exp(x) - 1
        return y + x

    return probe(jit(f), [POS], [NEG], [MIX])


@case
def elif_chain(jit):
    def f(x, step):
        if step < 10:
            y = x * 0.1
        elif step < 100:
            y = paddle.tanh(x)
        elif step == 100:
            y = x
        else:
            y = x * x
        return y * 2

    return probe(jit(f), *[[MIX, ints(step)] for step in (3, 50, 100, 700)])


@case
def nested_if(jit):
    def f(x, y):
        if x.sum() > 0:
            z = x * y
            if y.sum() > 0:
                z = z + paddle.sin(x)
        else:
            if y.sum() > 0:
                z = y * y
            else:
                z = x - y
            z = z * 3
        return z

    return probe(jit(f), [POS, POS], [POS, NEG], [NEG, POS], [NEG, NEG])


@case
def if_without_else(jit):
    def clip_by_norm(x):
        norm = paddle.sqrt((x * x).sum())
        if norm > 1:
            x = x / norm
        return x * 2, norm

    return probe(jit(clip_by_norm), [POS * 3], [POS * 0.1])


@case
def early_returns(jit):
    def f(x, y):
        if x.max() < 0:
            return y * 2, x.sum()
        z = x * y
        if z.min() > 0:
            if z.sum() > 10:
                return paddle.log(z), z.mean()
            z = z * z
        return z + 1, y.sum()

    return probe(jit(f), [NEG, POS], [POS * 20, POS], [POS, POS], [POS, NEG])


@case
def ternary(jit):
    def huber(x):
        error = x.abs().mean()
        loss = 0.5 * error * error if error < 1 else error - 0.5
        return loss * (2.0 if x.sum() > 0 else 0.5)

    return probe(jit(huber), [POS], [NEG], [POS * 5], [NEG * 5])


@case
def and_or_not(jit):
    def f(x, y):
        if (x.sum() > 0 and y.sum() > 0) or not x.abs().max() < 2:
            return x * y
        return x - y

    return probe(jit(f), [POS, POS], [POS, NEG], [NEG, POS], [NEG * 9, POS])


@case
def short_circuit_protects_an_index(jit):
    def leading_positive_sum(x, n):
        i = paddle.zeros([], "int64")
        total = paddle.zeros([])
        while i < n and paddle.gather(x, i) > 0:
            total = total + x[i] * x[i]
            i = i + 1
        return total, i

    return probe(jit(leading_positive_sum), [floats([1, 2, -1, 3]), ints(4)], [floats([1, 2, 3, 4]), ints(4)])


@case
def chained_comparison(jit):
    def f(x):
        if 0 < x.mean() <= 1:
            return x * x
        return -x

    return probe(jit(f), [POS], [NEG], [POS * 5])


@case
def python_and_tensor_conditions(jit):
    def pool(x, mask):
        if mask is not None and mask.any():
            weight = mask.astype("float32")
            return (x * weight).sum() / weight.sum()
        return x.mean()

    return probe(jit(pool), [MIX, None], [MIX, MIX > 0], [MIX, MIX > 5])


@case
def temporary_in_one_branch(jit):
    def f(x):
        if x.sum() > 0:
            gram = paddle.matmul(x, x, transpose_y=True)
            label = "mixed"  # noqa: F841
            x = paddle.matmul(gram, x)
        return paddle.tanh(x)

    return probe(jit(f), [POS], [NEG])


@case
def branches_choose_layers(jit):
    class Router(nn.Layer):
        def __init__(self):
            super().__init__()
            self.left = nn.Linear(3, 2)
            self.right = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

        def forward(self, x):
            if x.mean() > 0:
                y = self.left(x)
            else:
                y = self.right(x)
            return F.softmax(y)

    net = fixed(Router())
    return probe(jit(net), [POS], [NEG], [POS], params=net.parameters())


@case
def branches_differ_in_length(jit):
    def f(x):
        if x.sum() > 0:
            y = paddle.concat([x, x * x])
        else:
            y = x[:1]
        return y / y.shape[0]

    return probe(jit(f), [POS], [NEG])


@case
def nan_in_untaken_branch(jit):
    def f(x):
        if x.min() > 0:
            y = paddle.log(x) + paddle.sqrt(x)
        else:
            y = x * 2
        return y * y

    return probe(jit(f), [POS], [NEG], [POS * 0])


@case
def python_scalars_set_in_branches(jit):
    def f(x):
        if x.sum() > 0:
            scale, repeats, flip = 0.5, 3, False
        else:
            scale, repeats, flip = 2.0, 1, True
        for _ in range(repeats):
            x = paddle.sin(x) * scale
        return -x if flip else x

    return probe(jit(f), [POS], [NEG])


@case
def dict_through_branches(jit):
    def f(x):
        losses = {"main": (x * x).mean(), "extra": paddle.zeros([])}
        if x.min() < 0:
            losses["extra"] = F.relu(-x).sum()
        else:
            losses["main"] = losses["main"] * 2
        return losses["main"], sum(losses.values())

    return probe(jit(f), [POS], [MIX])


@dataclass
class Body:
    position: object
    velocity: object


@case
def dataclass_through_branches(jit):
    def bounce(x, v):
        body = Body(x + 0.1 * v, v)
        if body.position.min() < 0:
            body = Body(body.position.abs(), -0.8 * body.velocity)
        else:
            body.velocity = body.velocity - 0.1
        return body.position, body.velocity

    return probe(jit(bounce), [POS, MIX], [NEG, MIX])


@case
def attribute_assigned_in_branches(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.gain = None

        def forward(self, x):
            if x.sum() > 0:
                self.gain = x.max()
            else:
                self.gain = x.mean() * 2
            return x * self.gain

    return probe(jit(Net()), [POS], [NEG], [POS * 2])


@case
def buffer_updated_in_a_branch(jit):
    class PeakScaler(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("peak", paddle.full([], 0.1))

        def forward(self, x):
            top = x.abs().max().detach()
            if top > self.peak:
                paddle.assign(top, self.peak)
            return x / self.peak

    net = jit(PeakScaler())
    return [[net(tensor(x)), net.peak.clone()] for x in (POS, POS * 0.5, NEG * 4, MIX)]


@case
def boolean_mask_then_branch(jit):
    def f(x):
        kept = x[x > 0]
        if kept.shape[0] > 0:
            return (kept * kept).mean()
        return x.sum() * 0.1

    return probe(jit(f), [MIX], [POS], [NEG])


@case
def assert_on_a_tensor(jit):
    def f(x):
        assert x.min() > 0, "needs positive input"
        return paddle.log(x)

    compiled = jit(f)
    before = probe(compiled, [POS])
    try:
        compiled(tensor(NEG, grad=True))
        raised = False
    except (AssertionError, ValueError):
        raised = True
    return before, raised, probe(compiled, [POS * 2])


# Loops


@case
def while_on_a_norm(jit):
    def f(x):
        while (x * x).sum() > 1:
            x = paddle.tanh(x) * 0.8
        return x * 3

    return probe(jit(f), [POS * 4], [NEG], [MIX * 0.1])


@case
def newton_iteration(jit):
    def root(a):
        x = paddle.ones_like(a)
        while (x * x - a).abs().max() > 1e-6:
            x = 0.5 * (x + a / x)
        return x

    return probe(jit(root), [POS.astype("float64")], [POS.astype("float64") * 50])


@case
def while_true_with_break(jit):
    def f(x):
        while True:
            x = x * 1.5 + 0.1
            if x.abs().sum() > 10:
                break
        return x

    return probe(jit(f), [POS], [NEG], [POS * 9])


@case
def python_int_and_float_become_loop_carried(jit):
    def f(x):
        steps, rate = 0, 0.5
        while x.abs().max() > 0.5 and steps < 4:
            x = x - rate * x
            rate *= 0.9
            steps += 1
        return x * rate + steps

    return probe(jit(f), [POS], [POS * 100], [POS * 0.1])


@case
def python_bool_becomes_loop_carried(jit):
    def f(x):
        done = False
        while not done:
            x = x * 0.5
            if x.abs().max() < 0.3:
                done = True
        return x

    return probe(jit(f), [POS], [NEG * 8], [MIX * 0.1])


@case
def python_zero_as_accumulator(jit):
    def f(x, n):
        loss = 0
        for t in range(n):
            loss += (x[t] ** 2).mean() * 0.9**t
        return loss / n.astype("float32")

    return probe(jit(f), [SEQ, ints(1)], [SEQ, ints(4)])


@case
def zero_trip_loops(jit):
    def f(x, w, n):
        y = x * 2
        for _ in range(n):
            y = y * w
        while y.sum() > 20:
            y = y / 3
        return y

    return probe(jit(f), [POS, MIX, ints(0)], [POS, MIX, ints(-2)], [POS * 30, POS, ints(2)])


@case
def rnn_over_a_tensor_length(jit):
    class Encoder(nn.Layer):
        def __init__(self):
            super().__init__()
            self.cell = nn.GRUCell(3, 2)

        def forward(self, x, length):
            h = paddle.zeros([1, 2])
            for t in range(length):
                _, h = self.cell(x[t].unsqueeze(0), h)
            return h

    net = fixed(Encoder())
    return probe(jit(net), [SEQ, ints(2)], [SEQ, ints(5)], params=net.parameters())


@case
def range_with_start_and_negative_step(jit):
    def discounted_return(rewards, first, last):
        total = paddle.zeros([3])
        for t in range(last, first - 1, -1):
            total = rewards[t] + 0.9 * total
        for t in range(first, last, 2):
            total = total * rewards[t]
        return total

    return probe(jit(discounted_return), [SEQ, ints(0), ints(4)], [SEQ, ints(1), ints(2)])


@case
def for_over_the_rows_of_a_tensor(jit):
    def f(x):
        h = paddle.zeros([3])
        for row in x:
            if row.sum() > 0:
                h = paddle.tanh(h + row)
            else:
                h = h * row
        return h

    return probe(jit(f), [SEQ], [-SEQ], [SEQ[:2]])


@case
def enumerate_and_zip(jit):
    def f(xs, ys):
        total = paddle.zeros([])
        for i, (x, y) in enumerate(zip(xs, ys), start=1):
            if (x * y).sum() > 0:
                total = total + i * (x * y).sum()
        return total

    return probe(jit(f), [SEQ, SEQ[::-1].copy()], [SEQ, SEQ[:3]], [SEQ, -SEQ])


@case
def early_exit_from_a_layer_list(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.blocks = nn.LayerList([nn.Linear(3, 3) for _ in range(3)])

        def forward(self, x, limit):
            for block in self.blocks:
                x = x + block(x).abs()
                if x.sum() > limit:
                    break
            return x

    net = fixed(Net())
    return probe(jit(net), *[[POS, floats(limit)] for limit in (0, 5, 99)], params=net.parameters())


@case
def continue_skips_padding(jit):
    def f(x, tokens, n):
        total = paddle.zeros([3])
        for t in range(n):
            if tokens[t] == 0:
                continue
            total = paddle.tanh(total + x[t])
        return total

    return probe(jit(f), [SEQ, ints([3, 0, 2, 0, 1]), ints(5)], [SEQ, ints([0, 0, 4, 4, 4]), ints(2)])


@case
def break_and_continue_in_nested_loops(jit):
    def f(x, rows, columns):
        total = paddle.zeros([])
        for i in range(rows):
            for j in range(columns):
                if j > i:
                    break
                if x[i, j] < 0:
                    continue
                total = total + x[i, j] * x[j, 0]
            if total.abs() > 5:
                break
        return total

    return probe(jit(f), [SEQ, ints(5), ints(3)], [-SEQ, ints(4), ints(2)], [SEQ * 4, ints(5), ints(3)])


@case
def for_else(jit):
    def line_search(x, tries):
        step = paddle.ones([])
        for _ in range(tries):
            if (x * step).abs().max() < 0.3:
                break
            step = step * 0.5
        else:
            step = paddle.zeros([])
        return x * step + x

    return probe(jit(line_search), [POS, ints(5)], [POS, ints(1)], [POS, ints(0)])


@case
def while_else(jit):
    def f(x):
        while x.sum() < 10:
            x = x * 2
            if x.min() < -3:
                break
        else:
            x = x / x.sum()
        return x

    return probe(jit(f), [POS], [NEG], [POS * 9])


@case
def return_inside_a_loop(jit):
    def first_above(x, n, limit):
        for t in range(n):
            if x[t].sum() > limit:
                return x[t] * x[t]
        return x.mean(axis=0)

    return probe(jit(first_above), [SEQ, ints(5), floats(-9)], [-SEQ, ints(5), floats(0)], [SEQ, ints(5), floats(9)])


@case
def loop_variable_outlives_the_loop(jit):
    def f(x):
        for i in range(5):
            last = x[i] * 2
            if last.sum() < 0:
                break
        return last * (i + 1)

    return probe(jit(f), [SEQ], [-SEQ], [np.abs(SEQ)])


@case
def loop_carried_values_swap(jit):
    def chebyshev(x, n):
        previous, current = paddle.ones_like(x), x
        for _ in range(n):
            previous, current = current, 2 * x * current - previous
        return previous, current

    return probe(jit(chebyshev), [MIX, ints(1)], [MIX, ints(4)], [MIX, ints(0)])


State = namedtuple("State", "h c")


@case
def namedtuple_and_tuple_through_a_loop(jit):
    def f(x, n):
        state = State(paddle.zeros([3]), paddle.ones([3]))
        bounds = (x[0], x[0])
        for t in range(n):
            c = state.c * F.sigmoid(x[t])
            state = State(paddle.tanh(c + state.h), c)
            bounds = (paddle.minimum(bounds[0], state.h), paddle.maximum(bounds[1], state.h))
        return state.h, bounds[1] - bounds[0]

    return probe(jit(f), [SEQ, ints(2)], [SEQ, ints(5)])


@case
def append_then_stack(jit):
    def f(x, n):
        h, outputs = paddle.zeros([3]), []
        for t in range(n):
            h = paddle.tanh(h * 0.5 + x[t])
            outputs.append(h)
        return paddle.stack(outputs, axis=1), outputs[-1]

    return probe(jit(f), [SEQ, ints(2)], [SEQ, ints(5)], [SEQ, ints(1)])


@case
def conditional_append_then_concat(jit):
    def f(x, n):
        kept = [x[0]]
        for t in range(1, n):
            if x[t].sum() > 0:
                kept.append(x[t] * x[t])
        return paddle.concat(kept) / len(kept)

    return probe(jit(f), [SEQ, ints(5)], [-SEQ, ints(5)], [SEQ, ints(1)])


@case
def setitem_with_a_tensor_index(jit):
    def scan(x, n):
        out = paddle.zeros([6, 3])
        for t in range(n):
            out[t + 1] = paddle.tanh(out[t] + x[t])
        return out

    return probe(jit(scan), [SEQ, ints(2)], [SEQ, ints(5)])


@case
def slices_with_tensor_bounds(jit):
    def f(x, start, stop):
        window = x[start:stop]
        y = x * 1
        y[:start] = 0.0
        return window * window.mean(), y

    return probe(jit(f), [SEQ, ints(1), ints(3)], [SEQ, ints(2), ints(9)], [SEQ, ints(0), ints(-1)])


@case
def greedy_decoding_grows_a_tensor(jit):
    class Decoder(nn.Layer):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(6, 4)
            self.head = nn.Linear(4, 6)

        def forward(self, tokens, end):
            score = paddle.zeros([])
            while tokens.shape[0] < 7 and tokens[-1] != end:
                context = self.embed(tokens)
                logits = self.head(paddle.sin(8 * context.sum(axis=0)))
                score = score + F.log_softmax(logits).max()
                tokens = paddle.concat([tokens, logits.argmax().reshape([1])])
            return tokens, score

    net = fixed(Decoder())
    return probe(jit(net), *[[ints([1, 2]), ints(end)] for end in (4, 2, 9)], params=net.parameters())


@case
def attention_over_a_growing_cache(jit):
    def f(x, steps):
        cache, query = x, x[-1:]
        for _ in range(steps):
            weights = F.softmax(paddle.matmul(query, cache, transpose_y=True))
            query = paddle.tanh(paddle.matmul(weights, cache) + query)
            cache = paddle.concat([cache, query])
        return cache

    return probe(jit(f), [MIX, ints(1)], [MIX, ints(4)], [MIX, ints(0)])


@case
def adaptive_ode_solver(jit):
    def heun_step(y, k, dt):
        euler = y - dt * k * y
        heun = y - 0.5 * dt * k * (y + euler)
        return heun, (heun - euler).abs().max()

    def solve(y, k):
        t, dt = paddle.zeros([], "float64"), paddle.full([], 0.5, "float64")
        while t < 1:
            proposal, error = heun_step(y, k, dt)
            if error > 0.02:
                dt = dt / 2
            else:
                y, t = proposal, t + dt
        return y, dt

    y = POS.astype("float64")
    return probe(jit(solve), [y, np.array(0.1)], [y, np.array(3.0)])


@case
def control_flow_in_a_called_function(jit):
    def shrink(x):
        if x.abs().max() < 1:
            return x
        while x.abs().max() >= 1:
            x = x * 0.6
        return x

    def f(x, n):
        for _ in range(n):
            x = shrink(x * 1.7) + 0.05
        return x

    return probe(jit(f), [POS * 0.2, ints(1)], [MIX * 3, ints(3)])


# Paths that disagree in rank, dtype or type, and updates hidden from the loop: right, or refused.


@case(may_refuse=True)
def branches_differ_in_rank(jit):
    def f(x):
        y = x.sum(axis=0) if x.sum() > 0 else x
        return y * y.ndim

    return probe(jit(f), [POS], [NEG])


@case(may_refuse=True)
def branches_differ_in_dtype(jit):
    def f(x):
        if x.sum() > 0:
            y = (x * 10).astype("int64")
        else:
            y = x * 10
        return y

    compiled = jit(f)
    return compiled(tensor(POS)), compiled(tensor(NEG))


@case(may_refuse=True)
def one_branch_returns_none(jit):
    def f(x):
        if x.sum() > 0:
            return x * 2

    compiled = jit(f)
    return compiled(tensor(POS)), compiled(tensor(NEG))


@case(may_refuse=True)
def variable_from_one_branch_used_later(jit):
    def f(x):
        if x.sum() > 0:
            y = x * 2
        return y + 1

    compiled = jit(f)
    first = compiled(tensor(POS))
    try:
        return first, compiled(tensor(NEG))
    except (NameError, ValueError):
        return first, "raised"


@case(may_refuse=True)
def state_starts_as_none(jit):
    def f(x, n):
        h = None
        for t in range(n):
            h = x[t] if h is None else paddle.tanh(h + x[t])
        return h

    return probe(jit(f), [SEQ, ints(1)], [SEQ, ints(4)])


@case(may_refuse=True)
def method_mutates_its_object_in_a_loop(jit):
    class Average:
        def __init__(self):
            self.total, self.count = paddle.zeros([3]), 0

        def add(self, value):
            self.total = self.total + value
            self.count += 1

    def f(x, n):
        average = Average()
        for t in range(n):
            average.add(x[t])
        return average.total / average.count

    return probe(jit(f), [SEQ, ints(2)], [SEQ, ints(5)])
