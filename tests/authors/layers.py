"""Layers with state, options and dynamic shapes, as their authors write them."""

import contextlib
import dataclasses
import enum
import functools
import itertools
import math

import numpy as np
from authors.harness import data, ints, mlp, with_gradients

import jitgraph as paddle
from jitgraph import nn

F = nn.functional
InputSpec = paddle.static.InputSpec


def mixture_of_experts(jit):
    gate, experts = nn.Linear(3, 3), nn.LayerList([mlp(3, 3) for _ in range(3)])

    def forward(x):
        weights, choice = F.softmax(gate(x)).topk(1)
        out = paddle.zeros_like(x)
        for index, expert in enumerate(experts):
            chosen = choice[:, 0] == index
            if chosen.any():
                out[chosen] = expert(x[chosen]) * weights[chosen]
        return out

    f = jit(forward)
    return [with_gradients(f(data(3, 3, seed=seed)), gate, experts) for seed in range(3)]


def stochastic_depth(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.blocks = nn.LayerList([mlp(3, 3) for _ in range(3)])

        def forward(self, x):
            for depth, block in enumerate(self.blocks, 1):
                if self.training and paddle.rand([1]) < 0.2 * depth:
                    continue
                x = x + block(x)
            return x

    net = jit(Net())
    results = [with_gradients(net(data(2, 3, grad=True)), net) for _ in range(4)]
    net.eval()
    return results, net(data(2, 3))


def data_dependent_initialisation(jit):
    class ActNorm(nn.Layer):
        def __init__(self):
            super().__init__()
            self.shift, self.ready = self.create_parameter([3], is_bias=True), False

        def forward(self, x):
            if not self.ready:
                self.shift.set_value(-x.mean(0))
                self.ready = True
            return x + self.shift

    net = jit(ActNorm())
    return [with_gradients(net(data(4, 3, seed=seed)), net) for seed in range(3)]


def rotary_table_that_grows_on_demand(jit):
    class Rotary(nn.Layer):
        table = None

        def forward(self, x):
            length = x.shape[0]
            if self.table is None or self.table.shape[0] < length:
                self.table = paddle.arange(length, dtype="float32")[:, None] * paddle.to_tensor([1.0, 0.1])
            angle, (a, b) = self.table[:length], x.chunk(2, -1)
            return paddle.concat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1)

    net = jit(Rotary())
    return [net(data(n, 4)) for n in (3, 2, 5, 4, 7, 1)]


def vector_quantiser_with_an_ema_codebook(jit):
    class Quantiser(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("codes", data(4, 3, seed=7))

        def forward(self, x):
            nearest = (x[:, None] - self.codes).square().sum(-1).argmin(1)
            quantised = self.codes[nearest]
            if self.training:
                self.codes = 0.9 * self.codes + 0.1 * F.one_hot(nearest, 4).T @ x.detach()
            return x + (quantised - x).detach()

    net, xs = jit(Quantiser()), [data(5, 3, seed=seed, grad=True) for seed in range(3)]
    return [with_gradients(net(x), x) for x in xs], dict(net.state_dict())


def ring_buffer_of_negatives(jit):
    class Queue(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("items", paddle.zeros([6, 3]))
            self.register_buffer("head", ints(0))

        def forward(self, keys):
            scores = keys @ self.items.clone().T
            start = int(self.head)
            self.items[start : start + len(keys)] = keys.detach()
            self.head[...] = (start + len(keys)) % 6
            return scores

    net = jit(Queue())
    return [net(data(2, 3, seed=seed)) for seed in range(5)], net.head


def unet_with_a_stack_of_skips(jit):
    down, up = (nn.LayerList([nn.Conv2D(c, 2, 3, padding=1) for c in widths]) for widths in ((1, 2), (4, 4)))

    def forward(x):
        skips = []
        for conv in down:
            skips.append(x := F.relu(conv(x)))
            x = F.max_pool2d(x, 2)
        for conv in up:
            skip = skips.pop()
            x = conv(paddle.concat([F.interpolate(x, size=skip.shape[-2:]), skip], 1))
        return x

    f = jit(forward)
    return [with_gradients(f(data(1, 1, *size)), down, up) for size in ((4, 4), (5, 6), (7, 9))]


def causal_attention_at_any_length(jit):
    qkv = nn.Linear(4, 12)

    def attend(x):
        b, t, c = x.shape
        q, k, v = qkv(x).reshape([b, t, 3, 2, c // 2]).transpose([2, 0, 3, 1, 4])
        scores = paddle.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(c // 2)
        scores = scores.masked_fill(paddle.triu(paddle.ones([t, t]), 1) == 1, -math.inf)
        return (F.softmax(scores) @ v).transpose([0, 2, 1, 3]).reshape([b, t, -1]) / t**0.5

    f = jit(attend, input_spec=[InputSpec([None, None, 4])])
    return [with_gradients(f(data(b, t, 4)), qkv) for b, t in ((2, 3), (1, 1), (3, 5))]


def pad_to_a_multiple_of_the_window(jit):
    def windows(x):
        length = x.shape[0]
        if extra := -length % 4:
            x = F.pad(x, [0, extra, 0, 0])
        blocks = x.reshape([-1, 4, 2])
        return (blocks - blocks.mean(1, keepdim=True)).reshape([-1, 2])[:length]

    f = jit(windows, input_spec=[InputSpec([None, 2])])
    return [f(data(n, 2)) for n in (5, 8, 1)]


def chunked_inference(jit):
    net = mlp(3, 2)

    def predict(x, chunk=4):
        return paddle.concat([net(x[i : i + chunk]) for i in range(0, x.shape[0], chunk)])

    f = jit(predict, input_spec=[InputSpec([None, 3])])
    return [f(data(n, 3)) for n in (9, 4, 2)]


def frozen_config_with_an_enum(jit):
    class Pool(enum.Enum):
        MEAN, MAX = 1, 2

    @dataclasses.dataclass(frozen=True)
    class Config:
        pool: Pool = Pool.MEAN
        activation: str = "relu"
        scales: tuple = (1, 2)

    def forward(x, config):
        x = sum(getattr(F, config.activation)(x * scale) for scale in config.scales)
        return x.mean(0) if config.pool is Pool.MEAN else x.max(0)

    f, base = jit(forward), Config()
    configs = base, dataclasses.replace(base, pool=Pool.MAX), Config(activation="silu", scales=(3,)), Config()
    return [f(data(3, 2), config) for config in configs]


def layers_named_by_formatted_strings(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            for i in range(3):
                setattr(self, f"fc{i}", nn.Linear(3, 3))

        def forward(self, x, wanted=("fc0", "fc2")):
            features = {}
            for i in itertools.count():
                if not hasattr(self, name := f"fc{i}"):
                    break
                features[name] = x = getattr(self, name)(x)
            return {name: features[name] for name in sorted(wanted)}

    net = jit(Net())
    return net(data(2, 3)), net(data(2, 3), wanted={"fc1"})


def features_collected_by_forward_hooks(jit):
    net, seen = mlp(3, 4, 2), {}
    for name, layer in net.named_children():
        layer.register_forward_post_hook(lambda layer, inputs, out, name=name: seen.__setitem__(name, out))

    def loss(x):
        seen.clear()
        return net(x).sum() + sum(value.abs().mean() for value in seen.values())

    f = jit(loss)
    return [(with_gradients(f(data(2, 3, seed=seed)), net), dict(seen)) for seed in range(2)]


def context_manager_that_switches_modes(jit):
    net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout(0.5))

    @contextlib.contextmanager
    def evaluating(layer):
        layer.eval()
        try:
            yield layer
        finally:
            layer.train()

    def consistency(x):
        with evaluating(net) as teacher, paddle.no_grad():
            target = teacher(x)
        return net(x) - target

    f = jit(consistency)
    return [with_gradients(f(data(4, 3, seed=seed)), net) for seed in range(3)], net.training


def cached_numpy_constants(jit):
    @functools.lru_cache
    def hann(size):
        return np.hanning(size).astype("float32")

    def energy(x):
        frames = x.reshape([-1, int(np.prod(x.shape[1:]))])
        return (frames * paddle.to_tensor(hann(frames.shape[1]))).square().sum(1) * np.log(2)

    f = jit(energy)
    return f(data(2, 2, 3)), f(data(2, 5))


def dual_numbers_with_operators(jit):
    class Dual:
        def __init__(self, value, slope):
            self.value, self.slope = value, slope

        def __mul__(self, other):
            return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

        def __abs__(self):
            if self.value.sum() < 0:
                return Dual(-self.value, -self.slope)
            return self

    def power(x, n):
        base = result = Dual(x, paddle.ones_like(x))
        for _ in range(n):
            result = abs(result * base)
        return result.slope

    f = jit(power)
    return [f(data(3), ints(n)) for n in (0, 2, 3)]


def spectral_and_weight_norm(jit):
    net = nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 3)), nn.utils.weight_norm(nn.Linear(3, 2)))
    f = jit(net)
    return [with_gradients(f(data(2, 3, seed=seed)), net) for seed in range(3)]


def optional_losses_that_may_be_empty(jit):
    def loss(logits, boxes, labels):
        parts = {"class": F.cross_entropy(logits, labels)}
        positive = labels > 0
        parts["box"] = boxes[positive].abs().mean() if positive.sum() > 0 else boxes.sum() * 0
        hardest = logits[:, 0].sort(descending=True)[: (3 * positive.sum()).clip(1, 4)]
        return sum(parts.values()) + hardest.mean()

    f, logits, boxes = jit(loss), data(4, 3, grad=True), data(4, 2, grad=True)
    return [with_gradients(f(logits, boxes, ints(labels)), logits, boxes) for labels in ([0, 2, 0, 0], [0] * 4)]


def k_means_until_assignments_settle(jit):
    def cluster(points):
        centres, labels = points[:2].clone(), paddle.full([len(points)], -1, "int64")
        while True:
            previous, labels = labels, (points[:, None] - centres).square().sum(-1).argmin(1)
            if (labels == previous).all():
                return centres, labels
            for k in range(2):
                members = points[labels == k]
                if len(members):
                    centres[k] = members.mean(0)

    f = jit(cluster)
    return f(data(8, 2)), f(data(8, 2, seed=5))


def validation_that_raises_and_is_caught(jit):
    def normalise(p):
        if (p < 0).any():
            raise ValueError("probabilities must not be negative")
        return p / p.sum()

    f, results = jit(normalise), []
    for p in data(3).abs(), data(3), data(3).abs() * 2:
        try:
            results.append(f(p))
        except ValueError as error:
            results.append("must not be negative" in str(error))
    return results


def tree_of_feature_maps(jit):
    def tree_map(fn, tree):
        if isinstance(tree, dict):
            return type(tree)((key, tree_map(fn, value)) for key, value in tree.items())
        if isinstance(tree, list | tuple):
            return type(tree)(map(functools.partial(tree_map, fn), tree))
        return fn(tree) if paddle.is_tensor(tree) else tree

    def shrink(tree):
        return tree_map(lambda t: t / t.norm() if t.norm() > 1 else t, tree)

    f = jit(shrink)
    return [f({"a": [data(3) * k, (data(2), "tag")], "b": None}) for k in (0.1, 9)]
