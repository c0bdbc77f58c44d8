"""Model-agnostic meta-learning on sine waves: the outer gradient runs through the inner gradient steps."""

import argparse
import itertools
import math

from tqdm import trange

import jitgraph as jg

SHOTS = 10


def sample_tasks(count):
    """For each task, a wave of its own: (x, y) to adapt on, and (x, y) to be judged on."""
    amplitude, phase = jg.uniform([count, 1, 1], min=0.1, max=5), jg.uniform([count, 1, 1], min=0, max=math.pi)
    xs = [jg.uniform([count, SHOTS, 1], min=-5, max=5) for _ in range(2)]
    return [(x, amplitude * jg.sin(x + phase)) for x in xs]


def task_errors(weights, x, y):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2]):
        x = jg.tanh(x @ weight + bias)
    return (x @ weights[-2] + weights[-1] - y).square().mean(axis=[1, 2])


def adapted_error(parameters, tasks, inner_steps):
    support, query = sample_tasks(tasks)
    weights = [p.expand([tasks, *p.shape]) for p in parameters]  # one copy for each task
    for _ in range(inner_steps):
        grads = jg.grad(task_errors(weights, *support), weights, create_graph=True)
        weights = [weight - 0.01 * grad for weight, grad in zip(weights, grads)]
    return task_errors(weights, *query).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--max-error", type=float, default=0.2, help="the mean squared error to reach on new waves")
    args = parser.parse_args()

    jg.seed(0)
    parameters = [
        jg.create_parameter(shape, "float32", is_bias=is_bias)
        for fan_in, fan_out in itertools.pairwise([1, 48, 48, 1])
        for shape, is_bias in (([fan_in, fan_out], False), ([1, fan_out], True))
    ]
    schedule = jg.optimizer.lr.CosineAnnealingDecay(5e-3, args.steps)
    optimizer = jg.optimizer.Adam(schedule, parameters=parameters)

    @jg.to_static(full_graph=True)
    def step():
        adapted_error(parameters, tasks=16, inner_steps=3).backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in trange(args.steps, desc="meta-training"):
        step()
        schedule.step()

    before, after = (adapted_error(parameters, 500, steps).item() for steps in (0, 3))
    print(f"mean squared error on new waves: {before:.3f} at first, {after:.3f} after 3 steps on {SHOTS} points")
    assert after < args.max_error


if __name__ == "__main__":
    main()
