"""Variational Monte Carlo for the helium atom: the physics is written for one walker, and `vmap` does the rest."""

import argparse

from tqdm import trange

import jitgraph as jg

EXACT = -2.903724  # hartree; a wave function without correlation cannot go below -2.8617


def distances(x):
    """Of each electron from the nucleus, and from the other."""
    return x[:3].norm(), x[3:].norm(), (x[:3] - x[3:]).norm()


class WaveFunction(jg.nn.Layer):
    """log |psi|: the exact cusps where two particles meet, times a network that is smooth there."""

    def __init__(self):
        super().__init__()
        self.net = jg.nn.Sequential(jg.nn.Linear(3, 16), jg.nn.Tanh(), jg.nn.Linear(16, 1, bias_attr=False))
        self.net[2].weight.set_value(jg.zeros([16, 1]))

    def forward(self, x):
        r1, r2, r12 = distances(x)
        s1, s2, s12 = (jg.sqrt(1 + r * r) - 1 for r in (r1, r2, r12))
        both_orders = jg.stack([jg.stack([s1, s2, s12]), jg.stack([s2, s1, s12])])
        return self.net(both_orders).sum() - 2 * (r1 + r2) + r12 / (2 + r12 / 2)


def local_energy(log_psi, x):
    x = x.detach()
    x.stop_gradient = False
    (slope,) = jg.grad(log_psi(x), x, create_graph=True)
    laplacian = sum(jg.grad(slope[i], x)[0][i] for i in range(6))
    r1, r2, r12 = distances(x)
    return (-0.5 * (laplacian + slope.square().sum()) - 2 / r1 - 2 / r2 + 1 / r12).detach()


def metropolis(log_psi, x):
    proposal = x + 0.35 * jg.randn([6])
    return proposal if jg.rand([]).log() < 2 * (log_psi(proposal) - log_psi(x)) else x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--walkers", type=int, default=1024)
    parser.add_argument("--max-error", type=float, default=0.003, help="in hartree")
    args = parser.parse_args()

    jg.seed(0)
    log_psi = WaveFunction()
    schedule = jg.optimizer.lr.CosineAnnealingDecay(0.01, args.steps)
    optimizer = jg.optimizer.Adam(schedule, parameters=log_psi.parameters())

    @jg.to_static(full_graph=True)
    def sample(walkers):
        with jg.no_grad():
            for _ in range(jg.to_tensor(10)):
                walkers = jg.vmap(metropolis, (None, 0))(log_psi, walkers)
        return walkers, jg.vmap(local_energy, (None, 0))(log_psi, walkers)

    @jg.to_static(full_graph=True)
    def improve(walkers, energies):
        # The gradient of this is that of the mean energy.
        (2 * (energies - energies.mean()) * jg.vmap(log_psi)(walkers)).mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    walkers = 0.5 * jg.randn([args.walkers, 6])
    for _ in range(20):
        walkers, _ = sample(walkers)
    for _ in trange(args.steps, desc="optimising"):
        walkers, energies = sample(walkers)
        improve(walkers, energies)
        schedule.step()

    means = []
    for _ in range(200):
        walkers, energies = sample(walkers)
        means.append(energies.mean().item())
    energy = sum(means) / len(means)
    print(f"ground-state energy: {energy:.4f} hartree; the exact one is {EXACT:.4f}")
    assert abs(energy - EXACT) < args.max_error


if __name__ == "__main__":
    main()
