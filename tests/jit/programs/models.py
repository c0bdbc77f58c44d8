"""Programs as a model author writes them."""

import functools
import math
import operator
import typing
from dataclasses import dataclass, field

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional
InputSpec = paddle.static.InputSpec

X = array(4, 3, seed=1)
SEQ = array(6, 3, seed=4)


def ints(value):
    return np.array(value, "int64")


@case
def conjugate_gradients(jit):
    def solve(a, b):
        matrix = a.T @ a + paddle.eye(3)
        x, r = paddle.zeros_like(b), b
        p, rs = r, r.dot(r)
        for i in range(len(b) * 4):  # noqa: B007
            ap = paddle.mv(matrix, p)
            alpha = rs / p.dot(ap)
            x, r = x + alpha * p, r - alpha * ap
            rs, before = r.dot(r), rs
            if math.sqrt(rs) < 1e-3:
                break
            p = r + rs / before * p
        return x

    return probe(jit(solve), [X, X[0]], [SEQ, SEQ[1]])


@case
def diffusion_sampler(jit):
    net = fixed(nn.Linear(3, 3))
    betas = np.linspace(1e-3, 0.1, 60).astype("float32")

    def sample(x):
        alphas = np.cumprod(1 - betas)
        for t in reversed(range(len(betas))):
            x = (x - float(betas[t]) / math.sqrt(1 - alphas[t]) * net(x)) * math.cos(t / 100)
            if t > 0:
                x = x + 0.01 * paddle.randn(x.shape)
        return x

    paddle.seed(3)
    with paddle.no_grad():
        return jit(sample)(tensor(X))


@case
def cosine_schedule_of_a_loop_counter(jit):
    def f(x, n):
        for t in range(n):
            x = x - 0.5 * (1 + math.cos(math.pi * t / int(n))) * x * max(t, 1) / 10
        return x

    return probe(jit(f), [X, ints(4)], [X, ints(1)])


@case
def key_value_cache_in_lists(jit):
    layers = fixed(nn.LayerList([nn.Linear(3, 3) for _ in range(2)]))

    def decode(x, steps):
        caches = [{"k": None} for _ in layers]
        for _ in range(steps):
            for layer, cache in zip(layers, caches):
                k = layer(x)
                cache["k"] = k if cache["k"] is None else paddle.concat([cache["k"], k])
                x = F.softmax(x @ cache["k"].T) @ cache["k"]
        return x

    return probe(jit(decode), [X[:1], ints(3)], [X[:1], ints(1)], params=layers.parameters())


@case
def gan_step_freezes_and_thaws(jit):
    maker, critic = fixed(nn.Linear(3, 3)), fixed(nn.Linear(3, 1), seed=2)
    optimizers = [paddle.optimizer.Adam(0.05, parameters=net.parameters()) for net in (maker, critic)]

    def step(z, real):
        optimizers[1].clear_grad()
        loss_d = (critic(maker(z).detach()) - critic(real)).tanh().mean()
        loss_d.backward()
        optimizers[1].step()
        for p in critic.parameters():
            p.stop_gradient = True
        optimizers[0].clear_grad()
        loss_g = -critic(maker(z)).tanh().mean()
        loss_g.backward()
        optimizers[0].step()
        for p in critic.parameters():
            p.stop_gradient = False
        return {"d": loss_d, "g": loss_g}

    g = jit(step)
    return [g(tensor(X * k), tensor(SEQ[:4])) for k in (1, 2, 3)], maker.parameters(), critic.weight.grad


@case
def accumulation_average_and_schedule_inside(jit):
    net, teacher = fixed(nn.Linear(3, 1)), fixed(nn.Linear(3, 1), seed=5)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.1, 10)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=net.parameters(), grad_clip=nn.ClipGradByNorm(0.5))

    def step(x, index):
        (net(x).square().mean() / 2).backward()
        if (index + 1) % 2 == 0:
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            with paddle.no_grad():
                for mine, theirs in zip(teacher.parameters(), net.parameters()):
                    mine.set_value(0.9 * mine + 0.1 * theirs)

    g = jit(step)
    for index in range(10):
        g(tensor(X + index / 10), index)
    return net.parameters(), teacher.parameters(), schedule.last_lr


@case
def hand_written_descent(jit):
    net = fixed(nn.Linear(3, 1))

    def step(x, rate):
        net(x).square().mean().backward()
        norm = paddle.sqrt(sum(p.grad.square().sum() for p in net.parameters() if p.grad is not None))
        with paddle.no_grad():
            for _, p in net.named_parameters():
                if norm > 0.1:
                    p.grad.scale_(0.1 / norm)
                p.subtract_(rate * p.grad)
        net.clear_gradients()
        return norm

    g = jit(step)
    return [g(tensor(X), 0.5 / k) for k in range(1, 5)], net.parameters()


@case
def skip_a_step_that_is_not_finite(jit):
    net = fixed(nn.Linear(3, 1))
    optimizer = paddle.optimizer.Momentum(0.1, parameters=net.parameters())
    skipped = {"count": 0}

    def step(x):
        loss = net(x).log().mean()
        if not paddle.isfinite(loss):
            skipped["count"] += 1
            return None
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    g, good = jit(step), np.sign(net.weight.numpy().T) * np.ones((2, 3), "float32") * 9
    return [g(tensor(x)) for x in (-good, good, good, -good, good)], net.parameters(), skipped


@case
def adversarial_attack(jit):
    net = fixed(nn.Linear(3, 2))

    def attack(x, labels, steps):
        adversary = x.clone()
        for _ in range(steps):
            adversary.stop_gradient = False
            (slope,) = paddle.grad(F.cross_entropy(net(adversary), labels), adversary)
            adversary = paddle.clip(adversary + 0.1 * slope.sign(), x - 0.25, x + 0.25).detach()
        return adversary

    g, labels = jit(attack), tensor(ints([0, 1, 1, 0]))
    return g(tensor(X), labels, tensor(ints(4))), g(tensor(X), labels, 2), g(tensor(X), labels, 40)


@case
def mixture_of_experts(jit):
    gate, experts = fixed(nn.Linear(3, 3)), fixed(nn.LayerList([nn.Linear(3, 3) for _ in range(3)]))

    def f(x):
        choice, out = (gate(x) * 9).sin().argmax(-1), paddle.zeros_like(x)
        for index, expert in enumerate(experts):
            chosen = choice == index
            if chosen.any():
                out[chosen] = expert(x[chosen])
        return out

    return probe(jit(f), [SEQ], [-SEQ], params=experts.parameters())


@case
def suppression_shrinks_a_tensor(jit):
    def f(points):
        order, kept = points[:, 0].argsort(descending=True), []
        while len(order) > 0:
            kept.append(order[0])
            if order.shape[0] == 1:
                break
            rest = order[1:]
            order = rest[(points[rest] - points[order[0]]).norm(axis=1) > 0.9]
        return paddle.stack(kept), len(kept)

    g = jit(f)
    return g(tensor(SEQ)), g(tensor(SEQ * 3))


@case
def skip_connections_on_a_stack(jit):
    down, up = (fixed(nn.LayerList([nn.Linear(3, 3) for _ in range(3)]), seed) for seed in (0, 9))

    def f(x):
        skips = []
        for layer in down[:-1]:
            skips.append(x := F.relu(layer(x)))
        for layer in up[::-1][1:]:
            x = layer(x) + skips.pop()
        return functools.reduce(operator.add, [x, x * 2], 1)

    return probe(jit(f), [X], params=down.parameters())


class Step(typing.NamedTuple):
    value: paddle.Tensor
    error: float = 0.0

    def scaled(self, k):
        return self._replace(value=self.value * k)


@dataclass
class Report:
    steps: list = field(default_factory=list)
    total: float = 0.0

    def __post_init__(self):
        self.count = len(self.steps)


@case
def records_collected_in_a_loop(jit):
    def f(x, n):
        report = Report()
        for t in range(n):
            report.steps.append(Step(x[t], t / 2).scaled(2))
            report.total += x[t].sum()
            report.count += 1
        values, errors = [step.value for step in report.steps], [step.error for step in report.steps]
        return paddle.stack(values[::-1]), errors, report.total, report.count

    g = jit(f)
    return g(tensor(SEQ), tensor(ints(3))), g(tensor(SEQ), tensor(ints(1)))


@case
def pairs_collected_then_unzipped(jit):
    def f(x, n):
        pairs = []
        for t in range(n):
            pairs.append((x[t], x[t].sum()))
        rows, sums = zip(*pairs)
        return paddle.stack(rows), paddle.stack(list(sums))

    return probe(jit(f), [SEQ, ints(3)], [SEQ, ints(5)])


@case(refused=True)
def an_appended_tensor_is_changed_later(jit):
    def f(x, n):
        h, seen = x * 1, []
        for _ in range(n):
            h.add_(x)
            h = h * 2
            seen.append(h)
        return paddle.stack(seen)

    return jit(f)(tensor(X), tensor(ints(3)))


@case
def attention_with_open_sizes(jit):
    qkv = fixed(nn.Linear(4, 12))

    def f(x):
        batch, length, width = x.shape
        assert length <= 16, f"too long: {length}"
        q, k, v = qkv(x).reshape([batch, length, 3, 2, width // 2]).transpose([2, 0, 3, 1, 4])
        scores = q @ k.transpose([0, 1, 3, 2]) * length**-0.5
        mask = paddle.triu(paddle.full([length, length], float("-inf")), 1)
        y = (F.softmax(scores + mask) @ v).transpose([0, 2, 1, 3]).reshape([batch, length, -1])
        return y[:, -1] + paddle.arange(length).astype("float32").mean() / math.log(length + 1)

    g = jit(f, input_spec=[InputSpec([None, None, 4])])
    return probe(g, [array(2, 5, 4)], [array(1, 1, 4)], [array(3, 2, 4)])


@case
def chunks_of_a_changing_batch(jit):
    net = fixed(nn.Linear(3, 2))

    def f(x):
        parts = [net(x[start : start + 2]).sum(0) for start in range(0, x.shape[0], 2)]
        return paddle.stack(parts), x[: len(x) // 2].sum()

    return probe(jit(f), *[[array(n, 3)] for n in (2, 3, 4, 5, 8, 1)], params=net.parameters())


@case
def a_table_cached_on_first_use(jit):
    class Rotary(nn.Layer):
        def __init__(self):
            super().__init__()
            self.tables = {}

        @functools.cached_property
        def base(self):
            return paddle.full([], 10.0)

        def forward(self, x):
            if len(x) not in self.tables:
                self.tables[len(x)] = (paddle.arange(len(x)).astype("float32") / self.base).cos()
            return x * self.tables[len(x)].unsqueeze(1)

    net = jit(Rotary())
    return [net(tensor(array(n, 3))) for n in (2, 2, 3, 4, 5, 3, 5)], net.tables


@case
def evaluation_switches_the_mode(jit):
    net = fixed(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(0.5)))

    def evaluate(x):
        was_training = net.training
        net.eval()
        with paddle.no_grad():
            y = net(x)
        if was_training:
            net.train()
        return y

    g = jit(evaluate)
    first = g(tensor(X)), net[1].training
    net.eval()
    return first, g(tensor(X)), net[1].training


@case
def policy_with_a_distribution(jit):
    head = fixed(nn.Linear(3, 2))

    def f(x):
        mean = head(x)
        policy = paddle.distribution.Normal(mean, F.softplus(mean))
        action = policy.sample()
        return -(policy.log_prob(action).sum(-1) + 0.1 * policy.entropy().sum(-1)).mean()

    paddle.seed(1)
    return probe(jit(f), [X], [SEQ], params=head.parameters())


@case
def features_gathered_by_hooks(jit):
    net, features = fixed(nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1))), {}
    for name, layer in net.named_children():
        layer.register_forward_post_hook(lambda layer, inputs, output, name=name: features.__setitem__(name, output))

    g = jit(lambda x: net(x).sum())
    loss = g(tensor(X))
    (slope,) = paddle.grad(loss, features["1"])
    return slope, g(tensor(SEQ)), features


@case
def functional_derivatives(jit):
    net = fixed(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)))

    def energy(x):
        y = net(x).sum()
        return y * y if y > 0 else -y

    def f(x, v):
        _, tangent = paddle.incubate.autograd.jvp(net, x, v)
        _, cotangent = paddle.incubate.autograd.vjp(energy, x)
        return tangent, cotangent, paddle.autograd.vhp(energy, x, v)[1]

    g = jit(f)
    return g(tensor(X, grad=True), tensor(SEQ[:4])), g(tensor(X * -9, grad=True), tensor(SEQ[:4]))


@case
def custom_gradient_in_a_loop(jit):
    class Spike(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, v, width):
            ctx.width = width
            ctx.save_for_backward(v)
            return (v > 0).astype("float32")

        @staticmethod
        def backward(ctx, dy):
            (v,) = ctx.saved_tensor()
            return dy / (1 + ctx.width * v.abs()) ** 2

    def f(x, n):
        v = total = paddle.zeros([3])
        for t in range(n):
            v = 0.9 * v + x[t]
            spike = Spike.apply(v, 2.0)
            v, total = v - spike, total + spike
        return total, paddle.grad(total.sum(), x, create_graph=True)[0]

    return probe(jit(f), [SEQ, ints(5)])


@case
def running_statistics_in_an_object(jit):
    class Meter:
        def __init__(self):
            self.total, self.count, self.best = 0.0, 0, float("inf")

        def update(self, value):
            self.total += value
            self.count += 1
            self.best = min(self.best, value)

    meter = Meter()

    def f(x):
        meter.update(x.mean())
        return meter.total / meter.count

    g = jit(f)
    return [g(tensor(X * k)) for k in (1, -2, 3, 4, -5)], vars(meter)


@case
def writes_before_a_failed_assert_stay(jit):
    log = []

    def f(x):
        log.append(len(log))
        assert x.sum() > 0
        log.append("passed")

    g = jit(f)
    g(tensor(np.abs(X)))
    try:
        g(tensor(-np.abs(X)))
    except AssertionError:
        log.append("failed")
    return log
