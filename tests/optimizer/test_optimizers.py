import copy

import numpy as np
import pytest
from small_model import array, batch, flat, loss_of, network, step

import jitgraph as jg
from jitgraph import nn
from jitgraph.optimizer import LBFGS, SGD, Adam, AdamW, Momentum, RMSProp, lr
from jitgraph.regularizer import L1Decay, L2Decay


def sgd(p, g, s, t):
    return p - 0.1 * g


def nesterov(p, g, s, t):
    g = 0.5 * g + 0.2 * p
    s["v"] = 0.8 * s.get("v", 0) + g
    return p - 0.1 * (g + 0.8 * s["v"])


def adam(p, g, s, t, amsgrad=False):
    s["m"], s["v"] = 0.7 * s.get("m", 0) + 0.3 * g, 0.6 * s.get("v", 0) + 0.4 * g**2
    s["top"] = np.maximum(s.get("top", 0), s["v"]) if amsgrad else s["v"]
    return p - 0.1 * s["m"] / (1 - 0.7**t) / (np.sqrt(s["top"] / (1 - 0.6**t)) + 0.01)


def centered_rms(p, g, s, t):
    s["m"], s["s"] = 0.8 * s.get("m", 0) + 0.2 * g, 0.8 * s.get("s", 0) + 0.2 * g**2
    s["v"] = 0.5 * s.get("v", 0) + 0.1 * g / np.sqrt(s["s"] - s["m"] ** 2 + 0.01)
    return p - s["v"]


RULES = {
    "sgd": (lambda p: SGD(0.1, p), sgd),
    "l1": (lambda p: SGD(0.1, p, L1Decay(0.3)), lambda p, g, s, t: sgd(p, g + 0.3 * np.sign(p), s, t)),
    "clip then decay": (
        lambda p: SGD(0.1, p, L2Decay(0.3), nn.ClipGradByValue(0.5)),
        lambda p, g, s, t: sgd(p, g.clip(-0.5, 0.5) + 0.3 * p, s, t),
    ),
    "nesterov": (lambda p: Momentum(0.1, 0.8, p, True, 0.2, rescale_grad=0.5), nesterov),
    "adam": (lambda p: Adam(0.1, 0.7, 0.6, 0.01, p), adam),
    "tensor betas": (lambda p: Adam(0.1, jg.to_tensor([0.7], "float64"), jg.to_tensor(0.6, "float64"), 0.01, p), adam),
    "amsgrad": (lambda p: Adam(0.1, 0.7, 0.6, 0.01, p, amsgrad=True), lambda *a: adam(*a, amsgrad=True)),
    "adamw": (lambda p: AdamW(0.1, 0.7, 0.6, 0.01, p, 0.5), lambda p, g, s, t: adam(0.95 * p, g, s, t)),
    "adamw ratio": (
        lambda p: AdamW(0.4, 0.7, 0.6, 0.01, p, 0.5, lr_ratio=lambda _: 0.25, apply_decay_param_fun=lambda _: False),
        adam,
    ),
    "group": (
        lambda p: Adam(0.2, parameters=[dict(params=p, learning_rate=0.5, beta1=0.7, beta2=0.6, epsilon=0.01)]),
        adam,
    ),
    "rmsprop": (lambda p: RMSProp(0.1, 0.8, 0.01, 0.5, True, p), centered_rms),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("compiled", [False, True])
def test_updates_follow_the_formula_and_skip_absent_gradients(name, compiled):
    make, rule = RULES[name]
    expected = [array(2, 3).astype("float64"), np.array(0.5)]
    parameters = [jg.to_tensor(x, stop_gradient=False) for x in expected]
    optimizer, states, counts = make(parameters), [{}, {}], [0, 0]

    def train(grads, use_second):
        loss = (parameters[0] * grads[0]).sum()
        if use_second:
            loss = loss + parameters[1] * grads[1]
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)

    train = jg.to_static(train, full_graph=True) if compiled else train
    for index, use_second in enumerate([False, True, False, True, True]):
        grads = [array(2, 3, seed=index).astype("float64"), np.array(1.5 - index / 2)]
        train([jg.to_tensor(grad) for grad in grads], jg.to_tensor(use_second))
        for which in range(1 + use_second):
            counts[which] += 1
            expected[which] = rule(expected[which], grads[which], states[which], counts[which])
    for parameter, want in zip(parameters, expected):
        np.testing.assert_allclose(parameter.numpy(), want, rtol=1e-10)


def test_a_parameter_has_its_own_rate_and_regularizer():
    attr = jg.ParamAttr(initializer=nn.initializer.Constant(2.0), learning_rate=0.5, regularizer=L1Decay(3.0))
    weight = jg.create_parameter([1], "float32", attr=attr)
    weight.sum().backward()
    SGD(0.1, [dict(params=[weight], learning_rate=2.0)], weight_decay=100.0).step()
    assert weight.item() == pytest.approx(2 - 0.1 * (1 + 3))


def test_frozen_and_repeated_parameters():
    a, b = (jg.to_tensor([1.0], stop_gradient=False) for _ in range(2))
    (a + b).backward()
    b.stop_gradient = True
    SGD(0.25, [a, a, b]).step()
    assert (a.item(), b.item()) == (0.75, 1.0)


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_changing_rate_compiles_once(scheduled):
    def run(compile):
        net, rate = network(), lr.ExponentialDecay(0.1, 0.7)
        optimizer = Adam(
            rate if scheduled else 0.1, parameters=net.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.5)
        )
        train = compile(lambda x: step(net, optimizer, x))
        for index in range(6):
            train(batch(index))
            rate.step() if scheduled else optimizer.set_lr(0.1 / (index + 2))
        return flat(net)

    before = jg.jit.stats().compiles
    np.testing.assert_allclose(run(lambda f: jg.to_static(f, full_graph=True)), run(lambda f: f), atol=1e-5)
    assert jg.jit.stats().compiles - before == 1


def test_two_optimizers_share_a_program_but_not_their_state():
    compiled = jg.to_static(step, full_graph=True)
    nets = [network(seed) for seed in (1, 2, 1, 2)]
    optimizers = [Adam(rate, parameters=net.parameters()) for net, rate in zip(nets, (0.1, 0.2, 0.1, 0.2))]
    for index in range(3):
        for train, net, optimizer in zip((compiled, compiled, step, step), nets, optimizers):
            train(net, optimizer, batch(index))
    np.testing.assert_allclose([flat(net) for net in nets[:2]], [flat(net) for net in nets[2:]], atol=1e-5)


def test_a_step_and_a_schedule_under_a_tensor_condition():
    def run(compile):
        net, rate = network(), lr.StepDecay(0.1, 2, 0.5)
        optimizer = Adam(rate, parameters=net.parameters())

        def train(x, go):
            loss_of(net, x).backward()
            if go:
                optimizer.step()
                optimizer.clear_grad()
                rate.step()

        train = compile(train)
        for index, go in enumerate([False, True, True, False, True, True, True]):
            train(batch(index), jg.to_tensor(go))
        return [*flat(net), rate(), rate.last_epoch]

    np.testing.assert_allclose(run(lambda f: jg.to_static(f, full_graph=True)), run(lambda f: f), atol=1e-5)


def test_state_saved_after_a_compiled_step_is_not_changed_by_later_ones():
    net = network()
    optimizer = Adam(0.1, parameters=net.parameters())
    train = jg.to_static(lambda x: step(net, optimizer, x), full_graph=True)
    train(batch())
    weights, state = copy.deepcopy((net.state_dict(), optimizer.state_dict()))
    results = []
    for _ in range(2):
        for index in range(3):
            train(batch(index))
        results.append(flat(net))
        net.set_state_dict(weights)
        optimizer.set_state_dict(state)
    np.testing.assert_array_equal(*results)


def test_state_follows_a_model_to_float64():
    net = network()
    optimizer = Adam(0.1, parameters=net.parameters())
    step(net, optimizer, batch())
    net.to(dtype="float64")
    step(net, optimizer, batch().astype("float64"))
    assert {tensor.dtype for tensor in optimizer.state_dict().values()} == {jg.float64}


def test_minimize_steps_the_chosen_parameters():
    a, b, c = (jg.to_tensor([1.0], stop_gradient=False) for _ in range(3))
    loss = a + b + c
    loss.backward()
    _, pairs = SGD(0.5, [a, b, c]).minimize(loss, parameters=[a, b], no_grad_set={b.name})
    assert [x.item() for x in (a, b, c, b.grad, c.grad)] == [0.5, 1, 1, 1, 1]
    assert len(pairs) == 1 and pairs[0][0] is a


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda p: SGD(0.1), AttributeError, "needs `parameters`"),
        (lambda p: SGD(0.1, p[0]), TypeError, "list of tensors"),
        (lambda p: SGD("fast", p), TypeError, "learning_rate must be a number"),
        (lambda p: SGD(-1.0, p), ValueError, "negative"),
        (lambda p: SGD(0.1, p, grad_clip=1.0), TypeError, "grad_clip"),
        (lambda p: SGD(0.1, [{"params": p, "lr": 0.1}]), ValueError, "one sets lr"),
        (lambda p: SGD(0.1, [{"params": p}, {"params": p}]), ValueError, "more than one group"),
        (lambda p: SGD(lr.StepDecay(0.1, 2), p).set_lr(0.1), RuntimeError, "schedule"),
        (lambda p: AdamW(parameters=p, lazy_mode=True), ValueError, "sparse"),
        (lambda p: Adam(beta2=1.0, parameters=p), ValueError, "beta2"),
        (lambda p: AdamW(parameters=p, weight_decay=L2Decay(0.1)), TypeError, "weight_decay"),
        (lambda p: LBFGS(line_search_fn="armijo", parameters=p), ValueError, "strong_wolfe"),
    ],
)
def test_bad_arguments(make, error, text):
    with pytest.raises(error, match=text):
        make(network().parameters())


def rosenbrock(optimizer, x):
    def closure():
        optimizer.clear_grad()
        loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        return loss

    return closure


@pytest.mark.parametrize("compiled", [False, True])
def test_lbfgs_solves_rosenbrock(compiled):
    x = jg.to_tensor([-1.2, 1.0], "float64", stop_gradient=False)
    optimizer = LBFGS(max_iter=100, tolerance_change=1e-14, line_search_fn="strong_wolfe", parameters=[x])
    closure = rosenbrock(optimizer, x)
    assert float(optimizer.step(jg.to_static(closure, full_graph=True) if compiled else closure)) == pytest.approx(24.2)
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-5)
    assert optimizer.state_dict()["state"]["func_evals"] < 70


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_resumes_from_a_file(search, tmp_path):
    def make(start):
        x = jg.to_tensor(start, "float64", stop_gradient=False)
        return x, LBFGS(0.5, 3, 30, history_size=2, line_search_fn=search, parameters=[x])

    x, optimizer = make([-1.2, 1.0, 0.5])
    optimizer.step(rosenbrock(optimizer, x))
    jg.save(optimizer.state_dict(), tmp_path / "state")
    y, resumed = make(x.numpy())
    resumed.set_state_dict(jg.load(tmp_path / "state"))
    optimizer.step(rosenbrock(optimizer, x))
    resumed.step(rosenbrock(resumed, y))
    np.testing.assert_array_equal(x.numpy(), y.numpy())


def test_lbfgs_minimises_the_decayed_loss_and_backs_away_from_nan():
    x = jg.to_tensor([3.0], "float64", stop_gradient=False)
    optimizer = LBFGS(50.0, 50, line_search_fn="strong_wolfe", parameters=[x], weight_decay=4.0)

    def closure():
        optimizer.clear_grad()
        loss = -x.log().sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(0.5, abs=1e-4)


def test_lbfgs_starts_its_history_anew_when_a_parameter_is_released():
    x, y = jg.to_tensor([3.0, 1.0], "float64", stop_gradient=False), jg.to_tensor([2.0], "float64")
    optimizer = LBFGS(line_search_fn="strong_wolfe", parameters=[x, y])

    def closure():
        optimizer.clear_grad()
        loss = (x - y).square().sum() + (y - 5).square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    y.stop_gradient = False
    optimizer.step(closure)
    np.testing.assert_allclose(jg.concat([x, y]).numpy(), 5, atol=1e-3)


def test_lbfgs_inside_a_compiled_function():
    def run(compile):
        x = jg.to_tensor([-1.2, 1.0], "float64", stop_gradient=False)
        optimizer = LBFGS(max_iter=3, line_search_fn="strong_wolfe", parameters=[x])
        train = compile(lambda: optimizer.step(rosenbrock(optimizer, x)))
        return [float(train()), float(train()), *x.numpy()]

    compiled = run(jg.to_static(full_graph=True))
    np.testing.assert_allclose(compiled, run(lambda f: f))
