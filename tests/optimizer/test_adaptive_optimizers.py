"""Adagrad and its kin against their formulas, eagerly, compiled and resumed; the cyclic schedules; binary metrics."""

import math

import numpy as np
import pytest
from sklearn import metrics

import jitgraph as jg
from jitgraph import metric, nn, optimizer
from jitgraph.optimizer import lr

START, RATE, STEPS = np.array([1.0, -2.0, 0.5]), 0.1, 8


def adagrad(p, g, s, t):
    s["sum"] = s.get("sum", 0.3) + g * g
    return g / (np.sqrt(s["sum"]) + 1e-6)


def running(s, key, keep, new):
    s[key] = s.get(key, 0) * keep + (1 - keep) * new
    return s[key]


def adadelta(p, g, s, t):
    change = g * np.sqrt((s.get("change", 0) + 1e-6) / (running(s, "square", 0.95, g * g) + 1e-6))
    running(s, "change", 0.95, change * change)
    return change


def adamax(p, g, s, t):
    s["peak"] = np.maximum(abs(g), 0.999 * s.get("peak", 0) + 1e-8)
    return running(s, "mean", 0.9, g) / (1 - 0.9**t) / s["peak"]


def radam(p, g, s, t):
    mean, square = running(s, "mean", 0.9, g) / (1 - 0.9**t), running(s, "square", 0.999, g * g)
    length = 1999 - 2 * t * 0.999**t / (1 - 0.999**t)
    if length <= 5:
        return mean
    damping = math.sqrt((length - 4) * (length - 2) * 1999 / (1995 * 1997 * length))
    return mean * damping * math.sqrt(1 - 0.999**t) / (np.sqrt(square) + 1e-8)


def lamb(p, g, s, t):
    mean, square = running(s, "mean", 0.9, g) / (1 - 0.9**t), running(s, "square", 0.999, g * g) / (1 - 0.999**t)
    change = mean / (np.sqrt(square) + 1e-6) + 0.01 * p
    return change * np.linalg.norm(p) / np.linalg.norm(change)


RULES = {"Adagrad": adagrad, "Adadelta": adadelta, "Adamax": adamax, "RAdam": radam, "Lamb": lamb}


def trainer(name, start):
    p = jg.create_parameter([3], "float64", default_initializer=nn.initializer.Assign(start))
    options = {"initial_accumulator_value": 0.3} if name == "Adagrad" else {}
    stepper = getattr(optimizer, name)(RATE, parameters=[p], **options)

    def step():
        p.sin().sum().backward()
        stepper.step()
        stepper.clear_gradients()

    return p, stepper, step


@pytest.mark.parametrize("name", RULES)
def test_half_eager_then_resumed_and_compiled(name):
    wanted, state = START, {}
    for t in range(1, STEPS + 1):
        wanted = wanted - RATE * RULES[name](wanted, np.cos(wanted), state, t)
    p, first, step = trainer(name, START)
    blank = {key: value.numpy() for key, value in first.state_dict().items()}
    for _ in range(STEPS // 2):
        step()
    twin, second, twin_step = trainer(name, p.numpy())
    second.set_state_dict(first.state_dict())
    first.set_state_dict(blank)
    p.set_value(START)
    compiled = jg.to_static(twin_step, full_graph=True)
    for _ in range(STEPS // 2):
        compiled(), step(), step()
    np.testing.assert_allclose([twin.numpy(), p.numpy()], [wanted] * 2, 1e-8)


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda: lr.NaturalExpDecay(1.0, math.log(2)), [1, 0.5, 0.25]),
        (lambda: lr.LinearLR(1.0, 2, 0.2, 0.8), [0.2, 0.5, 0.8, 0.8]),
        (lambda: lr.MultiplicativeDecay(1.0, lambda t: 1 / (t + 1)), [1, 1 / 2, 1 / 6, 1 / 24]),
        (lambda: lr.CosineAnnealingWarmRestarts(1.0, 1, 2), [1, 1, 0.5, 1, (1 + 0.5**0.5) / 2, 0.5]),
        (lambda: lr.CyclicLR(1.0, 3.0, 2, 1, "triangular2"), [1, 2, 3, 1, 1.5, 2, 1]),
        (lambda: lr.CyclicLR(1.0, 3.0, 1, scale_fn=lambda t: 1 / (t + 1), scale_mode="iterations"), [1, 2, 1, 1.5]),
    ],
)
def test_schedules_resume_where_they_were(make, rates):
    schedule = make()
    for rate in rates:
        assert schedule() == pytest.approx(rate)
        state, schedule = schedule.state_dict(), make()
        schedule.set_state_dict(state)
        schedule.step()


@pytest.mark.parametrize("jit", [lambda f: f, jg.to_static(full_graph=True)])
def test_binary_metrics(jit):
    rng = np.random.default_rng(0)
    scores = rng.random(300)
    labels = (rng.random(300) < scores).astype("int64")
    meters = metric.Precision(), metric.Recall(), metric.Auc(), metric.Auc("PR")

    @jit
    def update(scores, labels):
        for meter in meters:
            meter.update(jg.stack([1 - scores, scores], 1) if meter.name() == "auc" else scores, labels)

    for part in slice(150), slice(150, None):
        update(jg.to_tensor(scores[part]), jg.to_tensor(labels[part, None]))
    wanted = [f(labels, scores >= 0.5) for f in (metrics.precision_score, metrics.recall_score)]
    wanted += [f(labels, scores) for f in (metrics.roc_auc_score, metrics.average_precision_score)]
    np.testing.assert_allclose([meter.accumulate() for meter in meters], wanted, 1e-3)
    meters[0].reset()
    assert meters[0].accumulate() == 0
