"""A model and its optimizers, in the API of every release."""

import numpy as np

import jitgraph as jg
from jitgraph import nn


def network():
    return nn.Sequential(nn.Conv2D(1, 2, 3), nn.Tanh(), nn.BatchNorm2D(2), nn.Flatten(), nn.Linear(8, 3))


def optimizer(name, net):
    schedule = jg.optimizer.lr.LinearWarmup(jg.optimizer.lr.StepDecay(0.05, 2, 0.5), 2, 0.01, 0.05)
    return getattr(jg.optimizer, name)(learning_rate=schedule, parameters=net.parameters()), schedule


def step(net, optimizer, schedule, index):
    x = jg.to_tensor(np.sin(np.arange(64, dtype="float32") * (index + 1)).reshape(4, 1, 4, 4))
    (net(x) - 1).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    schedule.step()
