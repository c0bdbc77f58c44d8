"""The hooks and PyLayers of a call share what eager code shares, and each trip of a loop has its own."""

import functools
import itertools
import types

from jit.cases import array, case, tensor

import jitgraph as paddle


def sample(seed, grad=False):
    return tensor(array(3, seed=seed, low=0.1) * (-1) ** seed, grad=grad)


def gradients(step, trips=(None,) * 4):
    inputs = [sample(seed, grad=True) for seed in range(len(trips))]
    for x, count in zip(inputs, trips):
        (step(x) if count is None else step(x, tensor(count))).sum().backward()
    return [x.grad for x in inputs]


@case
def hook_state_per_trip(jit):
    def once(y):
        fired = []

        def hook(g):
            fired.append(1)
            return g * len(fired)

        y.register_hook(hook)

    def f(x, n):
        for _ in range(n):
            x = x.tanh()
            once(x)
        return x * 2

    return gradients(jit(f), [3, 1, 2])


@case
def hook_object_per_trip(jit):
    class Smooth:
        def __init__(self):
            self.mean = None

        def __call__(self, g):
            self.mean = g if self.mean is None else 0.5 * (self.mean + g)
            return self.mean

    def f(x, n):
        for _ in range(n):
            x = x.sin()
            x.register_hook(Smooth())
        return x * 2

    return gradients(jit(f), [3, 1, 2])


@case
def hook_shared_by_trips(jit):
    def f(x, n):
        seen = []

        def hook(g):
            seen.append(1)
            return g / len(seen)

        for _ in range(n):
            x = x.sin()
            x.register_hook(hook)
        return x * 2

    return gradients(jit(f), [3, 1, 2])


@case
def hooks_of_nested_loops(jit):
    def make_hook(total):
        own = []

        def hook(g):
            own.append(1)
            total.append(1)
            return g * len(own) / len(total)

        return hook

    def outer(x, n):
        total = []
        for _ in range(n):
            x = x.sin()
            x.register_hook(make_hook(total))
            if x.sum() > 0:
                x = x.tanh()
                x.register_hook(make_hook(total))
        return x * 2

    def f(x, n):
        for _ in range(n):
            x = outer(x, n)
        return x

    return gradients(jit(f), [3, 1, 2])


@case
def hook_and_py_layer_share(jit):
    class Stash(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, box):
            ctx.box = box
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return g * ctx.box["scale"]

    def f(x):
        box = {"scale": 1.0}
        y = Stash.apply(x, box).sin()
        y.register_hook(lambda g: box.update(scale=3.0))
        return y * 2

    return gradients(jit(f))


@case
def py_layers_share_object(jit):
    class Tick(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, s):
            ctx.s = s
            return x * 1

        @staticmethod
        def backward(ctx, g):
            ctx.s.n += 1
            return g / ctx.s.n

    def f(x):
        s = types.SimpleNamespace(n=0)
        return Tick.apply(Tick.apply(x, s).sin(), s)

    return gradients(jit(f))


@case
def py_layer_calls_closure(jit):
    class Call(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, fn):
            ctx.fn = fn
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return ctx.fn(g)

    def f(x):
        n = 0

        def decay(g):
            nonlocal n
            n += 1
            return g / n

        return Call.apply(Call.apply(x, decay).sin(), decay)

    return gradients(jit(f))


@case
def py_layers_share_a_dict_in_an_inner_sweep(jit):
    class Tick(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, s):
            ctx.s = s.inner
            return x * 1

        @staticmethod
        def backward(ctx, g):
            ctx.s["n"] += 1
            return g / ctx.s["n"]

    def f(x):
        s = types.SimpleNamespace(inner={"n": 0})
        return paddle.grad(Tick.apply(Tick.apply(x, s).sin(), s).sum(), x), s.inner

    g = jit(f)
    return [g(sample(i, grad=True)) for i in range(3)]


@case(refused=True)
def hook_counts_with_iterator(jit):
    def f(x):
        depth = itertools.count(1)
        for _ in range(2):
            x = x.sin()
            x.register_hook(lambda g: g / next(depth))
        return x * 2

    return gradients(jit(f))


@case(refused=True)
def hook_pops_scales(jit):
    def f(x):
        scales = iter([1.0, 0.5, 0.25])
        for _ in range(2):
            x = x.sin()
            x.register_hook(lambda g: g * next(scales, 0.0))
        return x * 2

    return gradients(jit(f))


@case(refused=True)
def hook_box_made_in_branch(jit):
    def f(x):
        if x.sum() > 0:
            box = types.SimpleNamespace(s=1.0)
            y = x.sin()
            y.register_hook(functools.partial(lambda b, g: g * b.s, box))
        else:
            box = types.SimpleNamespace(s=1.0)
            y = x.cos()
        box.s = 7.0
        return y * 2

    return gradients(jit(f))
