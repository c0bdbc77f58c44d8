"""A small model and its data, shared by the tests of training."""

import numpy as np

import jitgraph as jg
from jitgraph import nn


def array(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def network(seed=0, hidden=4):
    net = nn.Sequential(nn.Linear(3, hidden), nn.Tanh(), nn.Linear(hidden, 2))
    for index, parameter in enumerate(net.parameters()):
        parameter.set_value(array(*parameter.shape, seed=10 * seed + index))
    return net


def batch(seed=0, rows=8):
    return jg.to_tensor(array(rows, 3, seed=100 + seed))


def loss_of(net, x):
    return ((net(x) - x[:, :2].sin()) ** 2).mean()


def step(net, optimizer, x):
    loss = loss_of(net, x)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss


def flat(net):
    return np.concatenate([parameter.numpy().ravel() for parameter in net.parameters()])
