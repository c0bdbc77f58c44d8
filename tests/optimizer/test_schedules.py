import numpy as np
import pytest

import jitgraph as jg
from jitgraph.optimizer import lr

# The first rates, worked out from each formula.
SCHEDULES = {
    "noam": (lambda: lr.NoamDecay(4, 4, 2.0), [0, 1 / 8, 2 / 8, 3 / 8, 1 / 2, 5**-0.5]),
    "piecewise": (lambda: lr.PiecewiseDecay([1, 3], [3.0, 2.0, 1.0]), [3, 2, 2, 1, 1, 1]),
    "inverse": (lambda: lr.InverseTimeDecay(6.0, 1.0, last_epoch=0), [3, 2, 1.5, 1.2, 1, 6 / 7]),
    "exponential": (lambda: lr.ExponentialDecay(32.0, 0.5), [32, 16, 8, 4, 2, 1]),
    "step": (lambda: lr.StepDecay(4.0, 2, 0.5), [4, 4, 2, 2, 1, 1]),
    "multistep": (lambda: lr.MultiStepDecay(4.0, [1, 4], 0.5), [4, 2, 2, 2, 1, 1]),
    "polynomial": (lambda: lr.PolynomialDecay(10.0, 3, 1.0, 2.0), [10, 5, 2, 1, 1, 1]),
    "cycle": (lambda: lr.PolynomialDecay(12.0, 2, 0.0, cycle=True), [12, 6, 0, 3, 0, 2]),
    "lambda": (lambda: lr.LambdaDecay(2.0, lambda epoch: epoch + 1), [2, 4, 6, 8, 10, 12]),
    "cosine": (lambda: lr.CosineAnnealingDecay(5.0, 3, 1.0), [5, 4, 2, 1, 2, 4]),
    "warmup": (lambda: lr.LinearWarmup(7.0, 2, 1.0, 5.0), [1, 3, 7, 7, 7, 7]),
    "nested": (lambda: lr.LinearWarmup(lr.ExponentialDecay(8.0, 0.5), 2, 0.0, 8.0), [0, 4, 8, 4, 2, 1]),
    "one cycle": (lambda: lr.OneCycleLR(8.0, 6, 4.0, 0.0, 0.5), [2, 5, 8, 6, 2, 0]),
    "three phases": (lambda: lr.OneCycleLR(8.0, 8, 4.0, 0.5, 3 / 8, "linear", True), [2, 5, 8, 5, 2, 1.5]),
}


def rates(schedule, count):
    found = []
    for _ in range(count):
        found.append(schedule())
        schedule.step()
    return found


@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_resuming(name):
    make, expected = SCHEDULES[name]
    first, second = make(), make()
    start = rates(first, 3)
    second.set_state_dict(first.state_dict())
    np.testing.assert_allclose(start + rates(second, 3), expected, atol=1e-12)


@pytest.mark.parametrize("name", SCHEDULES)
def test_stepping_inside_a_compiled_function(name):
    make, expected = SCHEDULES[name]
    x, schedule = jg.zeros([], "float64"), make()
    x.stop_gradient = False
    optimizer = jg.optimizer.SGD(schedule, [x])

    @jg.to_static(full_graph=True)
    def train():
        (-x).backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()

    for _ in range(5):
        train()
    assert (x.item(), optimizer.get_lr()) == pytest.approx((sum(expected[:5]), expected[5]))


def test_reduce_on_plateau():
    schedule, seen = lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, threshold=0.1, cooldown=1, min_lr=0.2), []
    for metric in [10, 9.5, 9.4, 9.4, 8, 8, 8, 8, 8, 8]:
        schedule.step(jg.to_tensor([metric], "float32"))
        seen.append(schedule())
    assert seen == [1, 1, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2]
    assert schedule.state_dict() == dict(cooldown_counter=1, best=8, num_bad_epochs=0, last_epoch=10, last_lr=0.2)


def test_a_schedule_of_ones_own(capsys):
    class Halving(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

    schedule = Halving(8.0, verbose=True)
    schedule.step(3)
    assert jg.optimizer.SGD(schedule, []).get_lr() == 1
    assert "Epoch 3: Halving set learning rate to 1.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    "make",
    [
        lambda: lr.StepDecay(0.1, 0),
        lambda: lr.MultiStepDecay(0.1, [3, 2]),
        lambda: lr.PiecewiseDecay([1, 2], [0.1, 0.2]),
        lambda: lr.OneCycleLR(0.1, 10, anneal_strategy="cubic"),
        lambda: lr.ReduceOnPlateau(0.1, mode="lowest"),
        lambda: rates(lr.OneCycleLR(0.1, 4), 5),
    ],
)
def test_bad_arguments(make):
    with pytest.raises(ValueError):
        make()


def test_a_schedule_that_overrides_call():
    class Doubled(lr.StepDecay):
        def __call__(self):
            return 2 * self.last_lr

    x = jg.to_tensor(1.0, stop_gradient=False)
    x.backward()
    jg.optimizer.SGD(Doubled(0.125, 5), [x]).step()
    assert x.item() == 0.75
