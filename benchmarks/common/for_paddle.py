"""What every suite's Paddle file is written with. Under the jitgraph engines, `paddle` is jitgraph."""

import importlib
import os

from common.data import ADAM_LR

if os.environ["FRAMEWORK"] == "jitgraph":
    importlib.import_module("jitgraph.compat").install_as_paddle()
paddle = importlib.import_module("paddle")
if paddle.Tensor is not importlib.import_module(os.environ["FRAMEWORK"]).Tensor:
    raise RuntimeError("`import paddle` did not resolve to jitgraph")

nn, F = paddle.nn, paddle.nn.functional
ENGINE = os.environ["BENCH_ENGINE"]


def to_static_under(*engines):
    return lambda fn, **options: paddle.jit.to_static(fn, full_graph=True, **options) if ENGINE in engines else fn


# jitgraph always compiles the whole step. Where Paddle cannot, it compiles the forward part.
jit = to_static_under("jitgraph", "paddle-static")
jit_outer = to_static_under("jitgraph")
jit_inner = to_static_under("paddle-static")


def trainer(loss_fn, optimizer):
    forward = jit_inner(loss_fn)

    def step(*inputs):
        loss = forward(*inputs)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return jit_outer(step)


def adam(model):
    return paddle.optimizer.Adam(ADAM_LR, parameters=model.parameters())


def load(layers, weights):
    for layer, weight, bias in zip(layers, weights[::2], weights[1::2], strict=True):
        layer.weight.set_value(weight)
        layer.bias.set_value(bias)
    return layers


def parameter(array):
    return paddle.create_parameter(array.shape, array.dtype.name, default_initializer=nn.initializer.Assign(array))


def embedding(table):
    layer = nn.Embedding(*table.shape)
    layer.weight.set_value(table)
    return layer


def mlp(weights, activation):
    first, *rest = load([nn.Linear(*w.shape) for w in weights[::2]], weights)
    return nn.Sequential(first, *[layer for linear in rest for layer in (activation(), linear)])


def leaf(x):
    if ENGINE != "paddle-static":  # there, second derivatives with respect to a detached tensor come out as zero
        x = x.detach()
    x.stop_gradient = False
    return x


def gradient(y, x):
    return paddle.grad(y, x, create_graph=True)[0]
