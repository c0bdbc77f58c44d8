"""Ordinary ways to write a training step."""

import collections
import copy
import os
import tempfile
import types

import numpy as np
from jit.cases import case, fixed
from jit.steps import adam, counting, descend, mlp, run, trainee

import jitgraph as paddle
from jitgraph import nn


@case
def counter_of_predictions(jit):
    seen = collections.Counter()

    def f(x):
        seen[x.argmax().item()] += 1
        seen.update(["a"])
        return x * seen["a"]

    return run(jit(f)), dict(seen)


@case
def predictions_are_collected(jit):
    preds = []

    def f(x):
        preds.extend(x.numpy())
        preds.extend((x > 0).numpy().tolist())
        return len(preds)

    return run(jit(f)), preds


@case
def best_by_deepcopy(jit):
    net = mlp()
    opt = adam(net)
    s = types.SimpleNamespace(best=float("inf"), state=None, wait=0)

    def f(x):
        loss = descend(net, opt, x)
        if loss.item() < s.best:
            s.best, s.state, s.wait = loss.item(), copy.deepcopy(net.state_dict()), 0
        else:
            s.wait += 1
        return loss

    return run(jit(f), 8), s.best, s.wait, list(s.state.items())


@case
def checkpoint_every_third(jit):
    net = mlp()
    opt = adam(net)
    d = tempfile.mkdtemp()

    def f(x, i):
        loss = descend(net, opt, x)
        if i % 3 == 0:
            paddle.save({"model": net.state_dict(), "opt": opt.state_dict(), "step": i}, os.path.join(d, f"{i}.pd"))
        return loss

    r = counting(jit(f), 8)
    c = paddle.load(d + "/6.pd")
    return r, sorted(os.listdir(d)), list(c["model"].values()), c["step"], [v for v in c["opt"].values()]


@case
def adam_state_is_read(jit):
    net = mlp()
    opt = adam(net)

    def f(x):
        descend(net, opt, x)
        return [v.sum() for k, v in opt.state_dict().items() if "moment1" in k]

    return run(jit(f))


@case
def filtered_dict(jit):
    def f(x):
        d = {"a": x[0].item(), "b": x[1].item(), "c": -x[2].item()}
        return {k: v for k, v in d.items() if v > 0}

    return run(jit(f))


@case
def set_of_labels(jit):
    return run(jit(lambda x: (len(set((x > 0.5).tolist())), sorted({int(v) for v in (x * 3).tolist()}))))


@case
def label_names(jit):
    names = ["cat", "dog", "eel"]
    tally = {}

    def f(x):
        n = names[x.argmax().item()]
        tally[n] = tally.get(n, 0) + 1
        print("predicted " + n)
        return n.upper(), f"{n}!"

    return run(jit(f), 7), tally


@case
def polyfit_of_history(jit):
    def f(x):
        h = []
        while x.abs().max() > 0.01:
            x = x / 2
            h.append(x.abs().max().item())
        return np.polyfit(range(len(h)), np.log(h), 1).round(2)

    return run(jit(f))


@case
def hook_over_item(jit):
    net, opt = trainee()

    def f(x):
        y = net(x)
        s = y.abs().max().item()
        y.register_hook(lambda g: g / s)
        y.sum().backward()
        opt.step()
        opt.clear_grad()
        return y

    return run(jit(f))


@case
def best_with_batch_norm(jit):
    net = fixed(nn.Sequential(nn.Linear(1, 2, bias_attr=False), nn.BatchNorm1D(2), nn.Linear(2, 1)))
    opt = adam(net)
    s = {"loss": 9.0, "w": copy.deepcopy(net.state_dict())}

    def f(x):
        loss = descend(net, opt, x.unsqueeze(1))
        if loss < s["loss"]:
            s["loss"] = loss.item()
            s["w"] = copy.deepcopy(net.state_dict())

    a = paddle.jit.stats().compiles
    run(jit(f), 12)
    assert paddle.jit.stats().compiles - a < 4
    return [(k, type(v).__name__, v.stop_gradient, v) for k, v in s["w"].items()]


@case
def best_model_copy(jit):
    net = mlp()
    opt = adam(net)
    s = {"loss": 9.0}

    def f(x):
        loss = descend(net, opt, x).item()
        if loss < s["loss"]:
            s["loss"] = loss
            s["m"] = copy.deepcopy(net)

    run(jit(f), 6)
    s["m"](paddle.ones([3])).sum().backward()
    return [(p, p.grad) for p in s["m"].parameters()]
