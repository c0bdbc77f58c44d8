"""Loops whose trips, or whose exits, depend on tensors."""

from collections import namedtuple

import numpy as np
from jit.cases import array, case, fixed, probe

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
