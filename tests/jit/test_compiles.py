"""When a function is compiled again, and when it is not."""

import copy
import gc
import pickle
import threading
import types
import weakref

import numpy as np
import pytest
from comparing import assert_same
from jit.cases import array, fixed, tensor

import jitgraph
from jitgraph import nn, to_static
from jitgraph.jit import RecompileWarning, stats
from jitgraph.jit._control.loop import StagedLoop
from jitgraph.jit._dispatch import cache
from jitgraph.jit._trace import registry
from jitgraph.static import InputSpec


def compiles(function):
    return sum(line.startswith(("compile ", "recompile ")) for line in function.explain().splitlines())


def test_equal_calls_share_one_program():
    f = to_static(lambda x: x * 2)
    before = stats()
    for seed in range(5):
        assert_same(f(tensor(array(3, seed=seed))), array(3, seed=seed) * 2)
    after = stats()
    assert (after.compiles - before.compiles, after.native_calls - before.native_calls) == (1, 5)


def test_a_changing_float_becomes_an_input():
    settings = {"rate": 1.0}
    f = to_static(lambda x, scale: x * np.exp(-settings["rate"]) * min(scale, 100.0), full_graph=True)
    for step in range(20):
        settings["rate"] *= 0.9
        assert_same(f(tensor([1.0]), step / 4), np.float32([np.exp(-settings["rate"]) * step / 4]))
    assert compiles(f) == 2


def test_a_counter_becomes_an_input():
    class Warmup(nn.Layer):
        def __init__(self):
            super().__init__()
            self.steps = 0

        def forward(self, x):
            self.steps += 1
            return x * self.steps if self.steps < 10 else x

    net = to_static(Warmup(), full_graph=True)
    assert [float(net(tensor(1.0))) for _ in range(20)] == [*range(1, 10), *[1] * 11]
    assert net.steps == 20 and compiles(net.forward) == 2


@pytest.mark.parametrize("sizes", [range(1, 51), range(50, 0, -1)])
def test_fifty_batch_sizes_cost_three_compiles(sizes):
    net = fixed(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))

    def loss(x, y):
        return nn.functional.mse_loss(net(x.reshape([x.shape[0], -1])), y) * len(x)

    f = to_static(loss, full_graph=True)
    for size in sizes:
        x, y = tensor(array(size, 3)), tensor(array(size, 2))
        assert_same(f(x, y), loss(x, y))
    assert compiles(f) == 3


def test_an_input_spec_compiles_once():
    def f(x):
        total = jitgraph.zeros([3])
        for row in x:
            total = total * 0.5 + row
        return total / x.shape[0] if x.shape[0] > 2 else total

    g = to_static(f, input_spec=[InputSpec([None, 3])], full_graph=True)
    for size in (4, 1, 0, 2, 9):
        assert_same(g(tensor(array(size, 3))), f(tensor(array(size, 3))))
    assert compiles(g) == 1


def test_an_argument_must_fit_its_spec():
    f = to_static(lambda x: x * 2, input_spec=[InputSpec([None, 3])])
    with pytest.raises(ValueError, match=r"`x` is float32\[2, 4\], but its InputSpec says float32\[None, 3\]"):
        f(tensor(array(2, 4)))


def test_a_training_step_compiles_once():
    net = fixed(nn.Linear(3, 1))
    schedule = jitgraph.optimizer.lr.ExponentialDecay(0.1, 0.9)
    optimizer = jitgraph.optimizer.Adam(schedule, parameters=net.parameters())

    @to_static(full_graph=True)
    def step(x):
        loss = net(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    losses = []
    for _ in range(6):
        losses.append(float(step(tensor(array(4, 3)))))
        schedule.step()
    assert compiles(step) == 1, step.explain()
    assert losses[-1] < losses[0]
    assert not net.weight.grad.numpy().any()


def test_a_growing_log_and_new_arrays_need_no_recompile():
    log = []
    f = to_static(lambda batch: log.append(jitgraph.to_tensor(batch).sum()), full_graph=True)
    for seed in range(5):
        f(array(3, seed=seed))
    assert_same(log, [np.array(array(3, seed=seed).sum()) for seed in range(5)])
    assert compiles(f) == 1


def test_a_long_loop_is_not_unrolled():
    def f(x):
        for step in range(5000):
            x = jitgraph.sin(x) + 1 / (step + 1)
        return x

    g = to_static(f, full_graph=True)
    assert_same(g(tensor(array(3))), f(tensor(array(3))))
    assert len(str(g.program(tensor(array(3)))).splitlines()) < 100


def test_a_storm_warns_once_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 4)
    f = to_static(lambda x, label: x * len(label))
    with pytest.warns(RecompileWarning) as caught:
        for size in range(12):
            assert float(f(tensor(1.0), "a" * size)) == size
    assert len(caught) == 1 and "`label` was 'aaaaaaa', and is now 'aaaaaaaa'" in str(caught[0].message)
    assert len(f._cache.entries) == 4


def test_explain_names_the_guard():
    net = to_static(nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5)))
    net(tensor(array(2, 3)))
    net(tensor(array(5, 3)))
    net.eval()
    net(tensor(array(5, 3)))
    first, second, third = net.forward.explain().splitlines()
    assert first.startswith("compile ")
    assert "was float32[2, 3], and is now float32[5, 3]" in second
    assert ".training` was True, and is now False" in third


def test_threads_compile_once():
    net, barrier, results = fixed(nn.Linear(3, 3)), threading.Barrier(4), []
    f = to_static(lambda x: jitgraph.tanh(net(x)), full_graph=True)

    def work():
        barrier.wait()
        results.append(f(tensor(array(2, 3))))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [jitgraph.tanh(net(tensor(array(2, 3))))] * 4)
    assert compiles(f) == 1


def test_arguments_and_dropped_functions_are_freed():
    net = to_static(nn.Linear(3, 3))
    x = tensor(array(2, 3))
    net(x)
    argument, layer = weakref.ref(x), weakref.ref(net)
    del x
    gc.collect()
    assert argument() is None
    del net
    gc.collect()
    assert layer() is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_of_a_compiled_layer_has_its_own_weights(duplicate):
    net, x = to_static(fixed(nn.Linear(3, 2))), tensor(array(2, 3))
    before = net(x)
    twin = duplicate(net)
    twin.bias.set_value(twin.bias + 1)
    assert_same([net(x), twin(x)], [before, before + 1])
    assert isinstance(twin.forward, jitgraph.jit.StaticFunction)


def test_switching_compilation_off():
    f = to_static(lambda x: x.item(), full_graph=True)
    jitgraph.jit.enable_to_static(False)
    try:
        assert f(tensor(2.0)) == 2.0
    finally:
        jitgraph.jit.enable_to_static(True)
    assert "has not been called" in f.explain()


def test_a_spec_and_a_warm_up_compile_at_most_twice():
    net = fixed(nn.Linear(3, 1))
    schedule = jitgraph.optimizer.lr.LinearWarmup(jitgraph.optimizer.lr.CosineAnnealingDecay(0.1, 20), 5, 0.0, 0.1)
    optimizer = jitgraph.optimizer.Adam(schedule, parameters=net.parameters())

    @to_static(input_spec=[jitgraph.static.InputSpec([None, 3])], full_graph=True)
    def step(x):
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()

    for rows in range(1, 13):
        step(jitgraph.ones([rows, 3]))
    assert compiles(step) <= 2 and schedule.last_epoch == 12


def test_nested_loops_are_not_traced_twice_for_each_level(monkeypatch):
    def nest(x, n, depth):
        for _ in range(n):
            x = nest(x, n, depth - 1) if depth else x.sin()
        return x

    trips, trace_trip = [], StagedLoop._trace_trip
    monkeypatch.setattr(StagedLoop, "_trace_trip", lambda *args: trips.append(0) or trace_trip(*args))
    to_static(nest).program(tensor(1.0), tensor(2), 9)
    assert len(trips) < 150


def test_rollback_gives_the_eager_function_back():
    net = to_static(nn.Tanh())
    net.forward.rollback()
    before = jitgraph.jit.stats()
    net(tensor(1.0))
    assert jitgraph.jit.stats() == before


def test_compiles_and_sources_are_printed_on_request(capsys):
    for level in (1, 0):
        jitgraph.jit.set_verbosity(level)
        jitgraph.jit.set_code_level(level, also_to_stdout=True)
        to_static(lambda x: x + 1)(tensor(1.0))
    out, err = capsys.readouterr()
    assert out.count("_jg.binary('add'") == 1 and err.count("compile ") == 1


def test_an_ignored_module_is_called_back(monkeypatch):
    monkeypatch.setattr(registry, "_FOREIGN_PACKAGES", registry._FOREIGN_PACKAGES)
    module = types.ModuleType("opaque")
    exec("def scale(): return 3.0", vars(module))  # it has no source
    jitgraph.jit.ignore_module([module])
    f = to_static(lambda x: x * module.scale(), full_graph=True)
    assert float(f(tensor(2.0))) == 6 and "calls back `opaque.scale` (test_compiles.py:" in f.explain()
