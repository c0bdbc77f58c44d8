"""Arrays, results of callbacks, strings and caches, for which a trace has something else than eager code has."""

import functools
import queue
import random
import types

import numpy as np
import scipy.integrate
from jit.cases import case, tensor
from jit.steps import run, signed

import jitgraph as paddle
import jitgraph.nn.functional as F


def tried(function, *args):
    try:
        return function(*args)
    except (AssertionError, AttributeError, TypeError) as error:
        return type(error).__name__


@case
def is_tensor_of_sampled_points(jit):
    rng = np.random.default_rng(0)

    def ensure(v):
        return v if paddle.is_tensor(v) else paddle.to_tensor(v, "float32")

    return run(jit(lambda x: ensure(rng.normal(size=3))))


@case
def is_tensor_of_batch_arrays(jit):
    @jit
    def f(batch):
        return {k: v * 2 if paddle.is_tensor(v) else "meta" for k, v in batch.items()}

    return [f({"x": x, "ids": np.arange(3) + i}) for i, x in enumerate(signed())]


@case
def queue_sentinel_object(jit):
    STOP, q = object(), queue.Queue()
    for v in (1.0, STOP, 2.0, STOP):
        q.put(v)

    @jit
    def f(x):
        item = q.get()
        return x * 0 if item is STOP else x + 1

    return run(f, 4)


@case
def random_activation_identity(jit):
    r = random.Random(0)

    @jit
    def f(x):
        fn = r.choice([np.sin, np.cos])
        return x + (1 if fn is np.sin else 2)

    return run(f) + run(f)


@case(refused=True)
def random_shape_identity(jit):
    r, SMALL, LARGE = random.Random(0), (2, 2), (4, 4)
    return run(jit(lambda x: x + (1 if r.choice([SMALL, LARGE]) is SMALL else 2)))


@case
def dtype_identity(jit):
    return run(jit(lambda x: x + (1 if x.numpy().dtype is np.dtype("float32") else 2)))


@case(full_graph=False)
def logger_formats_or_falls_back(jit):
    def show(v):
        try:
            return f"{v:.3f}"
        except Exception:
            return "n/a"

    return run(jit(lambda x: [show(x.sum()), show(x)]))


@case(full_graph=False)
def logger_formats_count(jit):
    def show(v):
        try:
            return f"{v:d}"
        except ValueError:
            return f"{v:.2f}"

    return run(jit(lambda x: [show(x.sum().item()), show((x > 0).sum().item())]))


@case
def recompute_with_numpy_mask(jit):
    def block(h, mask):
        return h * paddle.to_tensor(mask.astype("float32")) * (2 if isinstance(mask, np.ndarray) else 3)

    f = jit(lambda x, m: paddle.recompute(block, x, m))
    return [f(x, np.arange(3) > i) for i, x in enumerate(signed(True))]


@case
def recompute_with_sampled_noise(jit):
    rng = np.random.default_rng(0)

    def block(h, noise):
        return h * float(noise.std())

    f = jit(lambda x: paddle.recompute(block, x, rng.normal(size=4)))
    return [f(x) for x in signed(True)]


@case
def recompute_fills_dict(jit):
    def block(h, aux):
        aux["norm"] = h.norm()
        return h * 2

    @jit
    def f(x):
        aux = {"grid": x.detach().numpy()}
        y = paddle.recompute(block, x, aux)
        return y, sorted(aux)

    return [f(x) for x in signed(True)]


@case
def pylayer_with_sampled_array(jit):
    rng = np.random.default_rng(0)

    class Scale(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, w):
            ctx.k = float(w.std())
            return x * ctx.k

        @staticmethod
        def backward(ctx, g):
            return g * ctx.k

    @jit
    def f(x):
        y = Scale.apply(x, rng.normal(size=3))
        return y, paddle.grad(y.sum(), x)[0]

    return [f(x) for x in signed(True)]


@case
def pylayer_with_changing_array(jit):
    class Scale(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, w):
            return x * float(w.std())

        @staticmethod
        def backward(ctx, g):
            return g

    f = jit(lambda x, w: Scale.apply(x, w))
    return [f(x, np.arange(3.0) * i) for i, x in enumerate(signed(True))]


@case
def vmap_with_shared_array(jit):
    f = jit(lambda x, w: paddle.vmap(lambda s, w: s * float(w.std()), in_axes=(0, None))(x, w))
    return [f(x, np.arange(3.0) * i) for i, x in enumerate(signed())]


@case(refused=True)
def solver_changes_uncopied(jit):
    counts = np.zeros(1)

    def rhs(t, y):
        c = counts.astype(float, copy=False)
        c += 1
        return -y

    @jit
    def f(x):
        y = scipy.integrate.solve_ivp(rhs, (0, 0.1), x.numpy()).y[:, -1]
        return paddle.to_tensor(y), x * float(counts[0])

    return run(f)


@case(refused=True)
def cached_grid_cleared_inside(jit):
    cfg = types.SimpleNamespace(k=1.0)

    @functools.lru_cache
    def grid(n):
        return paddle.arange(n).astype("float32") * cfg.k

    @jit
    def f(x, refresh):
        if refresh:
            grid.cache_clear()
        return x * grid(3)

    out = []
    for i, x in enumerate(signed() + signed()):
        cfg.k += 1
        out.append(f(x, i % 2 == 1))
    return out


@case(full_graph=False)
def cached_builder_in_untaken_path(jit):
    cfg = types.SimpleNamespace(k=1.0)

    @functools.lru_cache
    def scale():
        return cfg.k

    @jit
    def f(x):
        if x.sum() < 0:
            return x * scale()
        return x

    out = []
    for x in signed():
        cfg.k += 1
        out.append(f(x))
    return out


@case(full_graph=False)
def unused_format_raises(jit):
    @jit
    def f(x, verbose):
        line = f"loss {x:.3f}"
        if verbose:
            print(line)
        return x

    return [tried(f, x, False) for x in signed()]


@case(refused=True)
def chosen_tensor_is(jit):
    r, a, b = random.Random(0), tensor([1.0]), tensor([2.0])
    return run(jit(lambda x: x + (1 if r.choice([a, b]) is a else 2)))


@case
def chosen_act_is(jit):
    r = random.Random(0)
    return run(jit(lambda x: x + (1 if r.choice([F.relu, paddle.tanh]) is F.relu else 2)))


@case
def while_loop_array(jit):
    f = jit(
        lambda x, w: paddle.static.nn.while_loop(
            lambda y, w: y.abs().sum() < 20, lambda y, w: [y * (2 + float(w.std())), w], [x, w]
        )[0]
    )
    return [f(x, np.arange(3.0) * i) for i, x in enumerate(signed())]


@case
def pylayer_array_in_backward(jit):
    rng = np.random.default_rng(0)

    class S(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, w, k):
            ctx.w, ctx.k = w, k
            return x * paddle.to_tensor(w) * k

        @staticmethod
        def backward(ctx, g):
            return g * paddle.to_tensor(ctx.w) * ctx.k

    f = jit(lambda x: S.apply(x, rng.normal(size=3).astype("float32"), rng.random()))
    g = jit(lambda x: paddle.grad(f(x).sum(), x)[0])
    h = jit(lambda x, w: S.apply(x, w, 2.0))
    return [(paddle.grad(f(x).sum(), x)[0], g(x), paddle.grad(h(x, x.numpy()).sum(), x)[0]) for x in signed(True)]


@case
def pylayer_host_log(jit):
    class S(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, log):
            log.extend(x.numpy().tolist())
            return x * 2

        @staticmethod
        def backward(ctx, g):
            return g

    log = []
    f = jit(lambda x: S.apply(x, log))
    return [f(x) for x in signed(True)], log


@case(full_graph=False)
def cached_method_in_loops(jit):
    class M:
        k = 1.0

        @functools.lru_cache  # noqa: B019
        def w(self, n, scale=1):
            return paddle.ones([n]) * self.k

    m, m2, m3 = M(), M(), M()

    @jit
    def f(x):
        for _ in range(20):
            x = (x * m.w(3, scale=2) + 0.1).tanh() * 1.1
        while x.abs().sum() < 9:
            x = x * 2 * m2.w(3)
        if x.sum() < 0:
            x = x * m3.w(3)
        return x * m3.w(3)

    out = run(f)
    return out


@case
def cache_cleared_at_end(jit):
    @functools.lru_cache
    def sq(x):
        return x * x

    @jit
    def f(x):
        y = sq(x) + sq(x)
        sq.cache_clear()
        return y

    return run(f)


@case(full_graph=False)
def nan_percent_handled(jit):
    @jit
    def f(x):
        try:
            return "%d%%" % x.sum().sqrt().item()  # noqa: UP031
        except ValueError:
            return "nan"

    return run(f)


@case(refused=True)
def array_where_only_a_tensor_will_do(jit):
    steps = (
        lambda x: paddle.is_floating_point(x.numpy()),
        lambda x: F.relu_(x.numpy()),
        lambda x: paddle.incubate.autograd.jvp(paddle.tanh, x.numpy()),
        lambda x: paddle.incubate.autograd.vjp(paddle.tanh, [x.numpy()]),
        lambda x: paddle.incubate.autograd.Jacobian(paddle.tanh, x.numpy())[:],
        lambda x: paddle.assign(x, x.numpy()),
        lambda x: paddle.tanh(x, out=x.numpy()),
    )
    return [tried(jit(step), signed()[0]) for step in steps]


@case(refused=True)
def array_as_a_gradient(jit):
    def assigned(x):
        x.grad = x.numpy()

    steps = (
        assigned,
        lambda x: paddle.grad(x * x, x, x.numpy()),
        lambda x: paddle.grad(x.numpy(), x, allow_unused=True),
        lambda x: (x * x).backward(x.numpy()),
        lambda x: paddle.autograd.backward([x * x], grad_tensors=[x.numpy()]),
        lambda x: paddle.incubate.autograd.vjp(paddle.sin, x, x.numpy()),
        lambda x: paddle.incubate.autograd.jvp(paddle.sin, x, v=x.numpy()),
        lambda x: paddle.nn.utils.clip_grad_norm_([x.numpy()], 1.0),
    )
    return [tried(jit(step), tensor([1.0, 2.0], grad=True)) for step in steps]


@case
def sampled_array_is_one_from_outside(jit):
    r, a, b = random.Random(0), np.ones(4), np.zeros(4)
    step = jit(lambda x: x + (1 if r.choice([a, b]) is a else 2))
    return [step(signed()[0]) for _ in range(7)]


@case
def uncopied_array_is_the_one_made_inside(jit):
    r = random.Random(0)

    def f(x):
        a = np.ones(4)
        return x + (1 if a.astype(r.choice(["float64", "float32"]), copy=False) is a else 2)

    step = jit(f)
    return [step(signed()[0]) for _ in range(7)]


@case
def sampled_number_is_no_tuple_sentinel(jit):
    r, skip = random.Random(0), ()

    def f(x):
        scale = r.choice([1.0, 2.0])
        return x if scale is skip else x * scale

    return run(jit(f))


@case
def vmap_computes_with_a_sampled_array(jit):
    rng = np.random.default_rng(0)

    def row(u, v):
        return u * v + paddle.to_tensor(v, "float32")

    def f(x):
        return paddle.vmap(row, in_axes=(0, None))(x, rng.random(2).astype("float32"))

    return run(jit(f))


@case
def two_uncopied_arrays_are_one(jit):
    r = random.Random(0)

    def f(x):
        a, dtype = np.ones(4), r.choice(["float64", "float32"])
        return x + (1 if a.astype(dtype, copy=False) is a.astype(dtype, copy=False) else 2)

    step = jit(f)
    return [step(signed()[0]) for _ in range(7)]
