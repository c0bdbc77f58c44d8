"""A physics-informed network for Burgers' equation, with the whole training step as one native call.

u_t + u u_x = nu u_xx  on x in [-1, 1] and t in [0, 1],  u(x, 0) = -sin(pi x),  u(-1, t) = u(1, t) = 0
"""

import argparse
import statistics
import time

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import jitgraph as jg
from jitgraph import nn

VISCOSITY = 0.01 / np.pi


def exact_solution(x, t):
    """By the Cole-Hopf transform, with its integrals taken by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angle = np.pi * (x[..., None] - np.sqrt(4 * VISCOSITY * t)[..., None] * nodes)
    heat = weights * np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY))
    return -(heat * np.sin(angle)).sum(-1) / heat.sum(-1)


def make_model(width=20, depth=6):
    hidden = [layer for _ in range(depth - 1) for layer in (nn.Linear(width, width), nn.Tanh())]
    return nn.Sequential(nn.Linear(2, width), nn.Tanh(), *hidden, nn.Linear(width, 1))


def boundary_loss(model, count=64):
    x, t = jg.uniform([count, 1], min=-1), jg.rand([count, 1])
    initial, walls = jg.concat([x, 0 * t], axis=1), jg.concat([x.sign(), t], axis=1)
    return (model(jg.concat([initial, walls])) + jg.concat([jg.sin(np.pi * x), 0 * t])).square().mean()


def trainer(model, learning_rate, points_per_step):
    optimizer = jg.optimizer.Adam(learning_rate, parameters=model.parameters())

    def step():
        points = jg.concat([jg.uniform([points_per_step, 1], min=-1), jg.rand([points_per_step, 1])], axis=1)
        points.stop_gradient = False
        u = model(points)
        (du,) = jg.grad(u, points, create_graph=True)
        u_x, u_t = du[:, :1], du[:, 1:]
        u_xx = jg.grad(u_x, points, create_graph=True)[0][:, :1]
        residual = u_t + u * u_x - VISCOSITY * u_xx
        loss = residual.square().mean() + 10 * boundary_loss(model)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step


def seconds_per_call(step, calls):
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def plot(path, x, t, predicted, exact):
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    solution, error, profiles = figure.subplots(1, 3)
    for axes, field, title, colors in (
        (solution, predicted, "network u(x, t)", "RdBu_r"),
        (error, np.abs(predicted - exact), "absolute error", "magma"),
    ):
        figure.colorbar(axes.pcolormesh(t, x, field, cmap=colors))
        axes.set(title=title, xlabel="t", ylabel="x")
    for row in 25, 50, 100:
        profiles.plot(x[row], exact[row], color="0.8", linewidth=4, label="exact" if row == 25 else None)
        profiles.plot(x[row], predicted[row], linewidth=1, label=f"t = {t[row, 0]:.2f}")
    profiles.set(title="profiles", xlabel="x", ylabel="u")
    profiles.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--points", type=int, default=2048, help="collocation points drawn on each step")
    parser.add_argument("--max-error", type=float, default=0.01, help="the relative L2 error to reach")
    parser.add_argument("--plot", default="burgers.png", help="where to save the plot")
    args = parser.parse_args()

    jg.seed(0)
    model = make_model()
    schedule = jg.optimizer.lr.CosineAnnealingDecay(5e-3, args.steps)
    step = jg.to_static(trainer(model, schedule, args.points), full_graph=True)
    for i in (progress := trange(args.steps, desc="training")):
        loss = step()
        schedule.step()
        if i % 200 == 0:
            progress.set_postfix(loss=f"{loss.item():.2e}")

    x, t = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 1, 101))
    with jg.no_grad():
        predicted = model(jg.to_tensor(np.stack([x.ravel(), t.ravel()], 1), "float32")).numpy().reshape(x.shape)
    exact = exact_solution(x, t)
    error = np.linalg.norm(predicted - exact) / np.linalg.norm(exact)
    plot(args.plot, x, t, predicted, exact)

    compiled, eager = seconds_per_call(step, 50), seconds_per_call(trainer(make_model(), 1e-3, args.points), 20)
    print(f"relative L2 error against the exact solution: {error:.2e}; plot saved to {args.plot}")
    print(f"step: {compiled * 1e3:.2f} ms compiled, {eager * 1e3:.2f} ms eager ({eager / compiled:.1f}x)")
    assert error < args.max_error


if __name__ == "__main__":
    main()
