"""What the caller does with the tensors of a call afterwards, and errors that eager code raises on some paths only."""

import gc
import weakref

from jit.cases import array, case, fixed, tensor
from jit.steps import run, signed

import jitgraph as paddle


def attempt(function, *args, **kwargs):
    """The result, or the name of the error."""
    try:
        result = function(*args, **kwargs)
    except paddle.jit.CompileError:
        raise
    except Exception as error:
        return type(error).__name__
    return result.numpy() if isinstance(result, paddle.Tensor) else result


def leaf(x):
    return x.detach().requires_grad_()


def weight():
    return tensor([1.0, 2.0, 3.0], grad=True)


@case(refused=True)
def inner_grad_meets_a_freed_argument(jit):
    w, v = weight(), weight()
    f = jit(lambda h: paddle.grad((h * w).sum(), w)[0])
    out = []
    for i, x in enumerate(signed()):
        h = x * v
        if i % 2:
            h.sum().backward()
        out.append(attempt(f, h))
    return out


@case
def hidden_leaf_backward_twice(jit):
    f = jit(lambda x: (leaf(x) ** 2).sum())
    return [(attempt(y.backward), attempt(y.backward)) for y in run(f, 2)]


@case
def hidden_leaf_grad_between_results(jit):
    @jit
    def f(x):
        y = leaf(x) * 2
        return y, (y * y).sum()

    return [attempt(paddle.grad, z, y) for y, z in run(f, 2)]


@case
def hidden_leaf_feature_is_retained(jit):
    w = weight()

    @jit
    def f(x):
        y = leaf(x) * 2
        return y, (y * w).sum()

    out = []
    for y, z in run(f, 2):
        y.retain_grads()
        z.backward()
        out.append(y.grad)
    return out


@case(refused=True)
def hidden_leaf_hook_logs(jit):
    w, log = weight(), []

    @jit
    def f(x):
        x = leaf(x)
        x.register_hook(lambda g: log.append(g * 1))
        return (x * w).sum()

    for z in run(f, 2):
        z.backward()
    return log


@case
def hidden_leaf_inner_hook_logs(jit):
    log = []

    @jit
    def f(x):
        y = leaf(x) * 2
        y.register_hook(lambda g: log.append(g * 1))
        return (y * y).sum()

    for z in run(f, 2):
        z.backward()
    return log


@case
def branch_result_twice_while_other_lives(jit):
    w = weight()

    @jit
    def f(x):
        a = (w * x).sum() if x.sum() > 0 else (w + x).sum()
        return a, (w * 3).sum()

    return [(attempt(a.backward), attempt(a.backward), attempt(b.backward)) for a, b in run(f, 2)], w.grad


@case
def branch_heads_share_a_trunk(jit):
    w = weight()

    @jit
    def f(x):
        if x.sum() > 0:
            h = (w * x).tanh()
            a, b = h.sum(), h.mean()
        else:
            a, b = (w * x).sum(), (w + x).sum()
        return a, b

    return [(attempt(a.backward), attempt(b.backward)) for a, b in run(f, 2)], w.grad


@case
def trunk_shared_on_one_path(jit):
    w = weight()

    @jit
    def f(x):
        h = (w * x).tanh()
        b = h.mean() if x.sum() > 0 else (w + x).sum()
        return h.sum(), b

    return [(attempt(a.backward), attempt(b.backward)) for a, b in run(f, 2)]


@case
def same_output_twice_on_one_path(jit):
    w = weight()

    @jit
    def f(x):
        y = (w * x).sum()
        z = y if x.sum() > 0 else y * 2
        return paddle.grad([y, z], w)[0]

    return [attempt(f, x) for x in signed()]


@case(refused=True)
def write_to_a_leaf_made_on_one_path(jit):
    @jit
    def f(x):
        y = x * 2
        if x.sum() > 0:
            y.stop_gradient = False
        y.add_(x)
        return y.detach() * 1

    return [attempt(f, x) for x in signed()]


@case
def write_to_carried_leaf(jit):
    w = weight()

    @jit
    def f(n):
        y = leaf(w * 1)
        for _ in range(n):
            y = y * 2
        y[0] = 1.0
        return y.detach() * 1

    return [attempt(f, tensor(n)) for n in (2, 0, 1)]


@case
def hook_on_a_tensor_stopped_on_one_path(jit):
    w = weight()

    @jit
    def f(x):
        y = x * w if x.sum() > 0 else x * 2
        y.register_hook(lambda g: g * 2)
        return y.sum()

    return [attempt(f, x) for x in signed()]


@case(refused=True)
def view_outlives_its_reshaped_base(jit):
    @jit
    def f(x):
        y = x * 2
        v = y[:2]
        y.unsqueeze_(0)
        return y, v

    return [(y, attempt(v.numpy)) for y, v in run(f, 2)]


@case
def seed_of_another_length(jit):
    w = weight()

    @jit
    def f(x):
        return paddle.grad(w * 2, w, x[x > 0])[0]

    return [attempt(f, x) for x in signed()]


@case
def complete_qr_on_one_path(jit):
    @jit
    def f(a, c):
        return paddle.linalg.qr(a, mode="complete")[0].sum() if c > 0 else (a * a).sum()

    out = []
    for c in (1, -1):
        a = tensor(array(3, 2), grad=True)
        y = f(a, tensor(c))
        out.append((y, attempt(y.backward), a.grad))
    return out


@case
def version_of_a_view_of_a_hidden_base(jit):
    @jit
    def f(x):
        y = x * 2
        y[0] = 1.0
        y.add_(x)
        return y.reshape([3, 1])

    return [(y, y.inplace_version) for y in run(f, 2)]


def gradients_around_a_view(f):
    w, out = weight(), []
    for x in signed():
        h = w * 2
        v = h[:2]
        v.retain_grads()
        f(v, x)
        (h * h).sum().backward()
        out.append((h, v.grad, w.grad * 1))
    return out


@case
def set_value_on_a_computed_view(jit):
    @jit
    def f(v, x):
        v.set_value(x[:2])
        return x * 2

    return gradients_around_a_view(f)


@case
def set_value_on_a_view_in_a_branch(jit):
    @jit
    def f(v, x):
        if x.sum() > 0:
            v.set_value(x[:2])
        return x * 2

    return gradients_around_a_view(f)


@case(refused=True)
def retained_then_written_inside(jit):
    w = weight()

    @jit
    def f(x):
        h = w * x
        h.retain_grads()
        h.scale_(2.0)
        return h, (h * 3).sum()

    out = []
    for h, y in run(f, 2):
        y.backward()
        out.append(h.grad)
    return out


@case(refused=True)
def retained_then_stopped_inside(jit):
    w = weight()

    @jit
    def f(x):
        h = w * x
        h.retain_grads()
        y = (h * h).sum()
        h.stop_gradient = True
        return h, y

    out = []
    for h, y in run(f, 2):
        y.backward()
        out.append(h.grad)
    return out


@case
def inner_hook_and_later_use_of_the_result(jit):
    w = weight()

    @jit
    def f(x):
        h = w * x
        h.register_hook(lambda g: g.clip(-1, 1))
        return h, (h * 3).sum()

    out = []
    for h, y in run(f, 2):
        h.register_hook(lambda g: g * 7)
        h.retain_grads()
        (y + h.sum() * 2).backward()
        out.append((h.grad, w.grad * 1))
    return out


@case
def inner_hook_then_grad_for_the_result(jit):
    w = weight()

    @jit
    def f(x):
        h = w * x
        h.register_hook(lambda g: g * 2)
        return h

    return [paddle.grad((h * h).sum(), h)[0] for h in run(f, 2)]


@case
def jvp_and_grad_after_partial_backward(jit):
    w = weight()
    f = jit(lambda x: ((w * x).tanh(), (w + x).exp()))
    out = []
    for a, b in run(f, 2):
        a.sum().backward()
        out.append(
            (
                attempt(paddle.grad, a.sum(), w),
                attempt(paddle.grad, b.sum(), w, create_graph=True),
                attempt(paddle.grad, (a * a).sum(), a),
                attempt(lambda y: paddle.autograd.jacobian(y, w)[:, 0], a),
            )
        )
    return out


@case
def hook_in_a_branch_on_the_result(jit):
    w = weight()

    @jit
    def f(x):
        if x.sum() > 0:
            h = w * x
            h.register_hook(lambda g: g * 2)
        else:
            h = w + x
        return h

    out = []
    for h in run(f, 2):
        out.append(paddle.grad((h * h).sum(), h)[0])
        h.register_hook(lambda g: g + 1)
        h.retain_grads()
        h.sum().backward()
        out.append((h.grad, w.grad * 1))
    return out


@case(refused=True)
def hook_in_a_branch_grad_inside(jit):
    w = weight()

    @jit
    def f(x):
        if x.sum() > 0:
            h = w * x
            h.register_hook(lambda g: g * 2)
        else:
            h = w + x
        return paddle.grad((h * h).sum(), h)[0]

    return run(f, 2)


@case
def hooks_on_listed_states(jit):
    w = weight()

    @jit
    def f(x, n):
        hs = []
        for _ in range(n):
            x = (x * w).tanh()
            x.register_hook(lambda g: g * 2)
            hs.append(x)
        return hs

    out = []
    for n in (2, 3):
        hs = f(signed()[0], tensor(n))
        for h in hs:
            h.retain_grads()
        hs[-1].sum().backward()
        out.append([h.grad for h in hs])
    return out, w.grad


@case
def listed_losses_each_backward(jit):
    w = weight()

    @jit
    def f(x, n):
        losses = []
        for i in range(n):
            losses.append((x * w * i).sin().sum())
        return losses

    return [[attempt(loss.backward) for loss in f(signed()[0], tensor(n))] for n in (3, 1)], w.grad


@case
def listed_losses_share(jit):
    w = weight()

    @jit
    def f(x, n):
        losses = []
        for _ in range(n):
            x = (x * w).sin()
            losses.append(x.sum())
        return losses

    return [[attempt(loss.backward) for loss in f(signed()[0], tensor(n))] for n in (3, 1)]


@case
def frozen_force_field(jit):
    paddle.seed(0)

    @jit
    def f(x):
        x = leaf(x + paddle.randn([3]))
        h = x.tanh()
        e = (h * h).sum()
        return h, e, paddle.grad(e, x, create_graph=True)[0]

    out = []
    for h, e, g in run(f, 3):
        out.append(
            (h, e, g, g.stop_gradient, g.is_leaf, paddle.grad(e, h)[0], attempt(e.backward), attempt(g.backward))
        )
    return out, paddle.rand([1])


@case
def hidden_leaf_under_no_grad(jit):
    b = paddle.zeros([3])

    @jit
    def f(x):
        with paddle.enable_grad():
            y = leaf(x) * 2
        b.add_(x)
        return y

    with paddle.no_grad():
        ys = run(f, 3)
    return [(y, y.stop_gradient, attempt(y.backward), attempt(y.backward)) for y in ys], b


@case
def hidden_leaf_chain(jit):
    f = jit(lambda x: leaf(x) * 0.5)
    x = signed()[0]
    x = f(f(x))
    r = weakref.ref(x._value)
    x = f(f(x))
    gc.collect()
    return x, r() is None, attempt(x.backward)


@case
def constant_gradient_with_create_graph(jit):
    w = weight()
    f = jit(lambda x: paddle.grad((w * x).sum(), w, create_graph=True)[0])
    return [
        (
            g,
            g.stop_gradient,
            g.is_leaf,
            attempt(g.backward),
            attempt(g.backward),
            attempt(paddle.grad, (g * g).sum(), g),
        )
        for g in run(f, 2)
    ]


@case
def hidden_leaf_in_a_loop(jit):
    @jit
    def f(x, n):
        for _ in range(n):
            x = leaf(x)
            x = x - 0.1 * paddle.grad((x**2).sum(), x)[0]
        return x, (x * x).sum()

    return [
        (x, attempt(paddle.grad, e, x), attempt(e.backward), attempt(e.backward))
        for x, e in (f(signed()[0], tensor(n)) for n in (2, 0, 1))
    ]


@case(refused=True)
def freed_deep_behind_hidden_leaf(jit):
    v = weight()
    out = []

    @jit
    def f(h, x):
        x = leaf(x)
        return paddle.grad((h * x).sum(), x)[0]

    for i, x in enumerate(signed()):
        h = x * v
        if i % 2:
            h.sum().backward()
        out.append(attempt(f, h * 2, x))
    return out


@case(refused=True)
def write_to_leaf_made_in_branch(jit):
    w = weight()

    @jit
    def f(x):
        y = leaf(x * 2) if x.sum() > 0 else x * w
        y.add_(x)
        return y.detach() * 1

    return [attempt(f, x) for x in signed()]


@case
def a_branch_hooks_a_tensor_behind_a_new_leaf(jit):
    seen = []

    @jit
    def f(x):
        if x.sum() > 0:
            h = leaf(x) * 2
            h.register_hook(lambda g: seen.append(g.numpy()))
            y = h * 3
        else:
            y = leaf(x) * 4
        return y.sum()

    return [attempt(y.backward) for y in run(f, 3)], seen


@case
def a_loop_hooks_a_tensor_behind_a_new_leaf(jit):
    seen, w = [], weight()

    @jit
    def f(x, n):
        y = x * w
        for _ in range(n):
            h = leaf(x) * 2
            h.register_hook(lambda g: seen.append(g.numpy()))
            y = y * h
        return y.sum()

    return [attempt(f(signed()[0], tensor(n)).backward) for n in (2, 0, 1)], seen, w.grad


@case
def a_branch_hooks_what_an_earlier_new_leaf_feeds(jit):
    seen, w = [], weight()

    @jit
    def f(x):
        z, y = leaf(x), x * w
        if x.sum() > 0:
            h = z * 2
            h.register_hook(lambda g: seen.append(g.numpy()))
            y = y * h
        return y.sum()

    return [attempt(y.backward) for y in run(f, 3)], seen, w.grad


@case
def a_py_layer_behind_a_new_leaf(jit):
    seen, w = [], weight()

    class Spy(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, g):
            seen.append(g.numpy())
            return g * 2

    f = jit(lambda x: (Spy.apply(leaf(x)) * w).sum())
    return [attempt(y.backward) for y in run(f, 3)], seen, w.grad


@case
def grad_passes_a_hook_behind_a_new_leaf(jit):
    seen, w = [], weight()

    @jit
    def f(x):
        h = leaf(x) * 2
        h.register_hook(lambda g: seen.append(g.numpy()))
        return (h * w).sum()

    return [(paddle.grad(y, w), len(seen), attempt(y.backward), attempt(y.backward)) for y in run(f, 3)], seen


@case
def two_chosen_outputs_of_grad_differ(jit):
    w = weight()

    @jit
    def f(x):
        a, b = (x * w).sum(), (w * w).sum()
        if x.sum() > 0:
            a, b = b, a
        return paddle.grad([a, b], w)[0]

    return [attempt(f, x) for x in signed()]


@case
def an_adversarial_sample_is_trained_on(jit):
    net = fixed(paddle.nn.Linear(3, 1))

    @jit
    def attack(x):
        x = x.detach().requires_grad_()
        net(x).square().sum().backward()
        return x + 0.1 * x.grad.sign()

    return [(x, attempt(net(x).sum().backward), attempt(x.backward), net.weight.grad * 1) for x in run(attack, 3)]


@case
def a_result_joins_a_freed_graph_and_a_new_leaf(jit):
    w = weight()

    @jit
    def f(x):
        x = x.detach().requires_grad_()
        (loss := (x * w).sum()).backward()
        return x * loss, loss * 2, x.sin()

    return [[attempt(y.backward) for y in ys] for ys in run(f, 2)], w.grad


@case
def a_hidden_leaf_is_freed_from_afar(jit):
    f = jit(lambda x: x.detach().requires_grad_().sin())
    return [(attempt((y * 2).sum().backward), attempt(y.backward)) for y in run(f, 2)]


@case(refused=True)
def a_branch_hooks_a_new_leaf(jit):
    seen, w = [], weight()

    @jit
    def f(x):
        y = x * w
        if x.sum() > 0:
            z = leaf(x)
            z.register_hook(lambda g: seen.append(g.numpy()))
            y = y * z
        return y.sum()

    return [attempt(y.backward) for y in run(f, 3)], seen, w.grad


@case(refused=True)
def a_loop_hooks_a_new_leaf(jit):
    seen, w = [], weight()

    @jit
    def f(x, n):
        y = x * w
        for _ in range(n):
            z = leaf(x)
            z.register_hook(lambda g: seen.append(g.numpy()))
            y = y * z
        return y.sum()

    return [attempt(f(signed()[0], tensor(n)).backward) for n in (2, 0)], seen, w.grad


@case(refused=True)
def a_hook_behind_a_new_leaf_of_a_call_that_runs_backward(jit):
    seen, w = [], weight()

    @jit
    def f(x):
        (x * w).sum().backward()
        h = leaf(x) * 2
        h.register_hook(lambda g: seen.append(g.numpy()))
        return (h * w).sum(), (h * 3).sum()

    return [(attempt(a.backward, retain_graph=True), attempt(b.backward)) for a, b in run(f, 3)], seen, w.grad


@case(refused=True)
def inner_grad_meets_a_partly_freed_call(jit):
    w, v, u = weight(), weight(), weight()
    both = jit(lambda x: ((x * v).sin(), (x * u).cos()))
    f = jit(lambda h: paddle.grad((h * w).sum(), w)[0])
    out = []
    for i, x in enumerate(signed()):
        a, b = both(x)
        if i % 2:
            a.sum().backward()
        out += attempt(f, b), attempt(f, a)
    return out


@case(refused=True)
def inner_grad_meets_a_call_that_freed_its_own_graph(jit):
    w, v, u = weight(), weight(), weight()

    @jit
    def first(x, frees):
        h = (x * v).sin()
        if frees:
            h.sum().backward()
        return h * u

    f = jit(lambda h: paddle.grad((h * w).sum(), w)[0])
    return [attempt(f, first(x, i % 2)) for i, x in enumerate(signed())]


@case(full_graph=False)
def two_chosen_outputs_of_grad_are_one(jit):
    w = weight()

    @jit
    def f(x):
        a, b, c = (x * w).sum(), (w * w).sum(), w.sin().sum()
        first = a if x.sum() > 0 else b
        second = a if x[0] > -100 else c
        return paddle.grad([first, second], w)[0]

    return [attempt(f, x) for x in signed()]


@case(full_graph=False)
def a_branch_gives_one_output_of_grad_twice(jit):
    w = weight()

    @jit
    def f(x):
        if x.sum() > 0:
            a = b = (x * w).sum()
        else:
            a, b = (w * w).sum(), w.sin().sum()
        return paddle.grad([a, b], w)[0]

    return [attempt(f, x) for x in signed()]


@case(full_graph=False)
def two_chosen_inputs_of_grad_are_one(jit):
    w = weight()

    @jit
    def f(x):
        if x.sum() > 0:
            a = b = x * w
        else:
            a, b = w * w, w.sin()
        return paddle.grad((a * b).sum(), [a, b])

    return [attempt(f, x) for x in signed()]
