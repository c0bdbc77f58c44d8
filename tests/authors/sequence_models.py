"""Recurrent models, decoders and solvers, as their authors write them."""

import math

from authors.harness import data, ints, mlp, with_gradients

import jitgraph as paddle
from jitgraph import nn

F = nn.functional


def masked_lstm_over_padded_batch(jit):
    cell = nn.LSTMCell(3, 4)

    def encode(x, lengths):
        h = c = paddle.zeros([x.shape[0], 4])
        for t in range(lengths.max()):
            live = (t < lengths).astype("float32").unsqueeze(1)
            _, (new_h, new_c) = cell(x[:, t], (h, c))
            h, c = live * new_h + (1 - live) * h, live * new_c + (1 - live) * c
        return h

    f = jit(encode)
    return [with_gradients(f(data(2, 6, 3), ints(n)), cell) for n in ([2, 5], [6, 1])]


def bidirectional_by_hand(jit):
    forward, backward = nn.GRUCell(3, 2), nn.GRUCell(3, 2)

    def encode(x):
        left, right, h, g = [], [], None, None
        for t in range(x.shape[1]):
            out, h = forward(x[:, t], h)
            left.append(out)
        for t in reversed(range(x.shape[1])):
            out, g = backward(x[:, t], g)
            right.insert(0, out)
        return paddle.concat([paddle.stack(left, 1), paddle.stack(right, 1)], -1)

    f = jit(encode)
    return [with_gradients(f(data(2, n, 3)), forward, backward) for n in (3, 20)]


def stacked_cells_with_a_state_list(jit):
    cells = nn.LayerList([nn.GRUCell(3, 3) for _ in range(2)])

    def run(x, steps):
        states = [paddle.zeros([2, 3]) for _ in cells]
        for _ in range(steps):
            for i, cell in enumerate(cells):
                x, states[i] = cell(x, states[i])
        return x + states[0]

    f = jit(run)
    return [with_gradients(f(data(2, 3), ints(n)), cells) for n in (1, 4)]


def teacher_forcing_with_a_random_draw(jit):
    cell, embed, head = nn.GRUCell(4, 4), nn.Embedding(5, 4), nn.Linear(4, 5)

    def decode(targets, ratio):
        token, h, loss = targets[:, 0], paddle.zeros([2, 4]), 0.0
        for t in range(1, targets.shape[1]):
            out, h = cell(embed(token), h)
            logits = head(out)
            loss += F.cross_entropy(logits, targets[:, t])
            token = targets[:, t] if paddle.rand([]) < ratio else logits.argmax(-1)
        return loss

    f = jit(decode)
    return [with_gradients(f(ints([[0, 1, 4, 2], [3, 3, 0, 1]]), ratio), head) for ratio in (0.9, 0.5, 0.1)]


def batched_greedy_decoding_until_all_finish(jit):
    table = data(6, 6, seed=3)

    def decode(token):
        finished, out = paddle.zeros([3], "bool"), []
        while not finished.all() and len(out) < 8:
            token = paddle.where(finished, token, (table[token] + 0.1 * len(out) * table[0]).argmax(-1))
            finished = finished | (token == 2)
            out.append(token)
        return paddle.stack(out, 1)

    f = jit(decode)
    return f(ints([0, 1, 5])), f(ints([4, 4, 3]))


def beam_search(jit):
    table = data(5, 5, seed=2) * 3

    def search(steps, width=2):
        beams, scores = paddle.zeros([1, 1], "int64"), paddle.zeros([1])
        for _ in range(steps):
            totals = scores[:, None] + F.log_softmax(table[beams[:, -1]])
            scores, best = totals.flatten().topk(width)
            beams = paddle.concat([beams[best // 5], (best % 5)[:, None]], axis=1)
        return beams, scores

    f = jit(search)
    return f(ints(1)), f(ints(4))


def viterbi_with_backtracking(jit):
    def viterbi(emissions, transitions, n):
        score, pointers = emissions[0], []
        for t in range(1, n):
            total = score[:, None] + transitions
            pointers.append(total.argmax(0))
            score = total.max(0) + emissions[t]
        path = [score.argmax()]
        for pointer in reversed(pointers):
            path.append(pointer[path[-1]])
        return paddle.stack(path[::-1]), score.max()

    f = jit(viterbi)
    return [f(data(5, 3), data(3, 3, seed=1), ints(n)) for n in (2, 5)]


def crf_partition_function(jit):
    def log_z(emissions, transitions):
        alpha = emissions[0]
        for emission in emissions[1:]:
            alpha = paddle.logsumexp(alpha[:, None] + transitions, axis=0) + emission
        return paddle.logsumexp(alpha)

    f = jit(log_z, input_spec=[paddle.static.InputSpec([None, 3]), paddle.static.InputSpec([3, 3])])
    pairs = [(data(n, 3, grad=True), data(3, 3, seed=1, grad=True)) for n in (1, 4, 7)]
    return [with_gradients(f(*pair), *pair) for pair in pairs]


def adaptive_computation_time(jit):
    step, halt = nn.Linear(3, 3), nn.Linear(3, 1)

    def ponder(h):
        total, out, n = 0.0, 0.0, 0
        while True:
            h = paddle.tanh(step(h))
            p = F.sigmoid(halt(h)).mean() * 0.5
            n += 1
            if total + p > 0.99 or n >= 10:
                return (out + (1 - total) * h) / n
            total, out = total + p, out + p * h

    f = jit(ponder)
    return [with_gradients(f(data(2, 3, seed=seed) * 3), step, halt) for seed in (0, 1)]


def generalised_advantage_estimation(jit):
    def gae(rewards, values, dones, gamma=0.99, lam=0.95):
        advantages, running = paddle.zeros_like(rewards), 0
        for t in range(len(rewards) - 1, -1, -1):
            following = 0.0 if t == len(rewards) - 1 else values[t + 1]
            if dones[t]:
                following = running = 0.0
            running = rewards[t] + gamma * following - values[t] + gamma * lam * running
            advantages[t] = running
        return advantages

    f = jit(gae)
    return [f(data(n), data(n, seed=1), data(n, seed=2) > 0.5) for n in (5, 24)]


def kalman_filter_that_skips_missing_readings(jit):
    def run(readings, a):
        mean, cov = paddle.zeros([2, 1]), paddle.eye(2)
        for z in readings:
            mean, cov = a @ mean, a @ cov @ a.T + 0.1 * paddle.eye(2)
            if paddle.isnan(z).any():
                continue
            gain = cov @ paddle.linalg.inv(cov + paddle.eye(2))
            mean, cov = mean + gain @ (z[:, None] - mean), cov - gain @ cov
        return mean

    readings, a = data(4, 2), data(2, 2, seed=1, grad=True)
    readings[2, 0] = math.nan
    return with_gradients(jit(run)(readings, a), a)


def conjugate_gradients_with_a_matvec_closure(jit):
    def cg(matvec, b, tol=1e-10):
        x, r = paddle.zeros_like(b), b.clone()
        p, rs = r, r.dot(r)
        for _ in range(50):
            q = matvec(p)
            alpha = rs / p.dot(q)
            x, r = x + alpha * p, r - alpha * q
            if (new := r.dot(r)) < tol:
                break
            p, rs = r + new / rs * p, new
        return x

    def solve(m, b):
        return cg(lambda v: m.T @ (m @ v) + v, b)

    m, b = data(3, 3, grad=True, dtype="float64"), data(3, seed=1, grad=True, dtype="float64")
    return with_gradients(jit(solve)(m, b), m, b)


def runge_kutta_from_a_tableau(jit):
    net, rows, weights = mlp(2, 5, 2), [[], [0.5], [0, 0.5], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6]

    def integrate(y, times):
        path = [y]
        for t0, t1 in zip(times[:-1], times[1:]):
            ks = []
            for row in rows:
                ks.append(net(y + (t1 - t0) * sum(a * k for a, k in zip(row, ks))))
            y = y + (t1 - t0) * sum(b * k for b, k in zip(weights, ks))
            path.append(y)
        return paddle.stack(path)

    f = jit(integrate)
    return [with_gradients(f(data(3, 2), paddle.linspace(0, 1, n)), net) for n in (3, 19)]


def deep_equilibrium_with_a_hook(jit):
    layer = nn.Linear(3, 3)

    def forward(x):
        with paddle.no_grad():
            z, change = paddle.zeros_like(x), float("inf")
            while change > 1e-6:
                z, previous = paddle.tanh(0.3 * layer(z) + x), z
                change = (z - previous).abs().max()
        z = paddle.tanh(0.3 * layer(z) + x)
        z.register_hook(lambda g: g * (1 + z.detach().abs()))
        return z

    x = data(2, 3, grad=True)
    return with_gradients(jit(forward)(x), x, layer)


def sinkhorn_with_a_periodic_check(jit):
    def transport(cost):
        k, u, v = paddle.exp(-cost), paddle.ones([3]), paddle.ones([3])
        for i in range(200):
            u = 1 / (k @ v)
            v = 1 / (k.T @ u)
            if i % 5 == 4 and (u * (k @ v) - 1).abs().max() < 1e-3:
                break
        return u[:, None] * k * v, i

    cost = data(3, 3, grad=True)
    plan, iterations = jit(transport)(cost)
    return with_gradients(plan, cost), iterations


def bisection_with_python_float_bounds(jit):
    def root(target):
        low, high = 0.0, 4.0
        while high - low > 1e-3:
            middle = (low + high) / 2
            if math.exp(middle) > target:
                high = middle
            else:
                low = middle
        return target * low

    f = jit(root)
    return f(paddle.to_tensor(3.0)), f(paddle.to_tensor(20.0))


def heat_equation_with_ghost_cells(jit):
    def simulate(u, nu, steps):
        u = u.clone()
        for _ in range(steps):
            u[1:-1] += nu * (u[2:] - 2 * u[1:-1] + u[:-2])
            u[0], u[-1] = u[1], 0.0
        return u

    f = jit(simulate)
    return [f(data(9), paddle.to_tensor(0.2), steps) for steps in (3, 40, ints(5))]


def dynamic_time_warping(jit):
    def distance(a, b, n):
        table = paddle.full([5, 5], 1e3)
        table[0, 0] = 0
        for i in range(1, n + 1):
            for j in range(max(1, i - 2), min(4, i + 2) + 1):
                best = min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
                table[i, j] = best + abs(a[i - 1] - b[j - 1])
        return table[n, 4]

    f = jit(distance)
    return [f(data(4), data(4, seed=1), ints(n)) for n in (2, 4)]


def sliding_window_forecast(jit):
    net = mlp(3, 4, 1)

    def forecast(history, horizon):
        window, outputs = history[-3:], []
        for _ in range(horizon):
            value = net(window)
            window = paddle.concat([window[1:], value])
            outputs += [value]
        return paddle.concat(outputs)

    f = jit(forecast)
    return [with_gradients(f(data(6), ints(n)), net) for n in (1, 5)]


def non_maximum_suppression(jit):
    def suppress(centres, scores):
        order, keep = scores.argsort(descending=True), []
        while order.numel() > 0:
            keep.append(order[0])
            rest = order[1:]
            order = rest[(centres[rest] - centres[order[0]]).abs() > 0.3]
        return paddle.stack(keep)

    f = jit(suppress)
    return [f(data(7, seed=seed), data(7, seed=9)) for seed in (0, 1)]


def diffusion_sampling(jit):
    net, betas = mlp(3, 4, 2), paddle.linspace(0.01, 0.1, 20)

    @paddle.no_grad()
    def sample(count):
        x = paddle.randn([count, 2])
        for t in reversed(range(20)):
            x = (x - betas[t] * net(paddle.concat([x, paddle.full([count, 1], t / 20)], 1))) / (1 - betas[t]).sqrt()
            if t > 0:
                x = x + betas[t].sqrt() * paddle.randn(x.shape)
        return x

    f = jit(sample)
    return f(2), f(2), f(3)


def decoding_that_collects_python_ints(jit):
    table = data(5, 5, seed=4)

    def decode(token):
        seen = []
        while token.item() not in seen:
            seen.append(token.item())
            token = table[token].argmax()
        return seen

    f = jit(decode)
    return f(ints(0)), f(ints(3))
