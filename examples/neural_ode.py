"""A neural ODE trained through an adaptive solver: the gradient runs back through a `while` and an `if` on tensors.

It learns the dynamics of a damped pendulum from pairs of states one second apart.
"""

import argparse

from tqdm import trange

import jitgraph as jg
from jitgraph import nn


def pendulum(state):
    angle, speed = state[:, :1], state[:, 1:]
    return jg.concat([speed, -2 * jg.sin(angle) - 0.2 * speed], axis=1)


def solve(f, y, end, tolerance):
    """The Bogacki-Shampine 3(2) pair, with step size control."""
    t, h, k1 = jg.zeros([]), jg.full([], 0.1), f(y)
    while t < end:
        h = jg.minimum(h, end - t)
        k2 = f(y + 0.5 * h * k1)
        k3 = f(y + 0.75 * h * k2)
        trial = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
        k4 = f(trial)
        error = h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4).detach().abs().max() / tolerance
        if error <= 1:
            t, y, k1 = t + h, trial, k4
        h = h * jg.clip(0.9 * error ** (-1 / 3), 0.2, 5.0)
    return y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--max-error", type=float, default=0.02, help="the relative error to reach after 5 seconds")
    args = parser.parse_args()

    jg.seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Silu(), nn.Linear(32, 32), nn.Silu(), nn.Linear(32, 2))
    schedule = jg.optimizer.lr.CosineAnnealingDecay(2e-2, args.steps)
    optimizer = jg.optimizer.Adam(schedule, parameters=model.parameters())

    @jg.to_static(full_graph=True)
    def step():
        start = jg.uniform([64, 2], min=-2, max=2)
        loss = (solve(model, start, 1.0, 1e-3) - solve(pendulum, start, 1.0, 1e-5)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in trange(args.steps, desc="training"):
        step()
        schedule.step()

    with jg.no_grad():
        start = jg.uniform([200, 2], min=-1.2, max=1.2)
        got, want = (solve(f, start, 5.0, 1e-5) for f in (model, pendulum))
    error = ((got - want).norm() / want.norm()).item()
    print(f"relative error after 5 seconds, from new starting states: {error:.4f}")
    assert error < args.max_error


if __name__ == "__main__":
    main()
