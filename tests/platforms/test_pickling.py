"""What is compiled can be sent to another process wherever its plain counterpart can."""

import functools
import os
import pickle
import subprocess
import sys

import pytest

import jitgraph as jg
from jitgraph import nn

SPEC = [jg.static.InputSpec([None, 2])]


def plain(x, by=2):
    return x * by


@jg.to_static(input_spec=SPEC)
def decorated(x, *, by=2):
    return x * by


class Doubler:
    def __call__(self, x):
        return x * 2


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.by = self.create_parameter([2], default_initializer=nn.initializer.Constant(2))

    def forward(self, x):
        return x * self.by

    @jg.to_static
    def method(self, x):
        return x * self.by

    @jg.to_static
    @staticmethod
    def static(x):
        return x * 2

    @jg.to_static
    @classmethod
    def of_class(cls, x):
        return x * 2


def loaded(folder):
    jg.jit.save(Net(), folder / "net", SPEC)
    return jg.jit.load(folder / "net")


DOUBLERS = {
    "a decorated function": lambda _: decorated,
    "a function that keeps its name": lambda _: jg.to_static(plain),
    "a decorated function, compiled again": lambda _: jg.to_static(decorated, full_graph=True),
    "a partial": lambda _: jg.to_static(functools.partial(plain, by=2)),
    "a callable object": lambda _: jg.to_static(Doubler()),
    "a layer": lambda _: jg.to_static(Net()),
    "a layer's forward": lambda _: jg.to_static(Net()).forward,
    "a decorated method": lambda _: Net().method,
    "a decorated method, compiled again": lambda _: jg.to_static(Net().method),
    "a static method": lambda _: Net.static,
    "a class method": lambda _: Net.of_class,
    "a loaded layer": loaded,
    "a compiled loaded layer": lambda folder: jg.to_static(loaded(folder)),
}


@pytest.mark.parametrize("name", DOUBLERS)
def test_a_round_trip_stays_compiled(name, tmp_path):
    original, x = DOUBLERS[name](tmp_path), jg.ones([1, 2])
    original(x)
    twin, before = pickle.loads(pickle.dumps(original)), jg.jit.stats().native_calls
    assert twin(x).tolist() == [[2, 2]] and jg.jit.stats().native_calls == before + 1


def test_a_decorated_function_comes_back_as_itself_and_another_keeps_its_settings():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    with pytest.raises(ValueError, match="InputSpec"):
        pickle.loads(pickle.dumps(jg.to_static(plain, SPEC)))(jg.ones([3]))
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(jg.to_static(lambda x: x))


SCRIPT = """
import multiprocessing

import joblib

import jitgraph as jg


@jg.to_static(full_graph=True)
def power(x, n=3):
    return x * power(x, n - 1) if n else 1


class Net(jg.nn.Linear):
    @jg.to_static(full_graph=True)
    def forward(self, x):
        return super().forward(x).tanh()


@jg.to_static(full_graph=True)
def step(net, adam, x):
    loss = net(x).square().sum()
    loss.backward()
    adam.step()
    adam.clear_grad()
    return loss


def work(power, step, net, adam):
    before, x = jg.jit.stats().native_calls, jg.full([1, 2], 2.0)
    results = [power(x).tolist(), *(step(net, adam, x).item() for _ in range(2))]
    assert jg.jit.stats().native_calls == before + 3 and power.__qualname__ == "power"
    return results


if __name__ == "__main__":
    net = Net(2, 2)
    job = power, step, net, jg.optimizer.Adam(0.1, parameters=net.parameters())
    work(*job)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        spawned = pool.apply(work, job)
    (by_value,) = joblib.Parallel(2)([joblib.delayed(work)(*job)])
    assert spawned == by_value == work(*job)
"""


def test_a_script_sends_its_functions_layers_and_optimizers_to_multiprocessing_and_joblib(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"JITGRAPH_NUM_THREADS": "1"}  # the same count gives the same bits
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=300, env=environment)
