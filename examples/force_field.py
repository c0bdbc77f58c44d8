"""A force field trained on energies and forces. Forces are gradients, so training differentiates twice.

The data are small clusters with Morse bonds; the model learns a pair energy from distances alone.
"""

import argparse

import numpy as np
from tqdm import trange

import jitgraph as jg
from jitgraph import nn

ATOMS = 6
FIRST, SECOND = np.triu_indices(ATOMS, 1)


def morse_clusters(count, rng):
    """Positions of shaken octahedra, with their exact energies and forces."""
    positions = 0.75 * np.vstack([np.eye(3), -np.eye(3)]) + rng.normal(0, 0.08, (count, ATOMS, 3))
    bonds = positions[:, FIRST] - positions[:, SECOND]
    lengths = np.linalg.norm(bonds, axis=-1, keepdims=True)
    decay = np.exp(-2 * (lengths - 1.1))
    pulls = 4 * decay * (1 - decay) * bonds / lengths
    forces = np.einsum("pa,npd->nad", np.eye(ATOMS)[SECOND] - np.eye(ATOMS)[FIRST], pulls)
    energies = (decay * decay - 2 * decay).sum((1, 2))
    return [jg.to_tensor(array, "float32") for array in (positions, energies, forces)]


class ForceField(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("first", jg.to_tensor(FIRST))
        self.register_buffer("second", jg.to_tensor(SECOND))
        self.register_buffer("centres", jg.linspace(0.4, 2.2, 16))
        self.pair = nn.Sequential(nn.Linear(16, 32), nn.Silu(), nn.Linear(32, 32), nn.Silu(), nn.Linear(32, 1))

    def forward(self, positions):
        positions = positions.detach()
        positions.stop_gradient = False
        lengths = (positions[:, self.first] - positions[:, self.second]).norm(axis=-1, keepdim=True)
        energies = self.pair(jg.exp(-12 * (lengths - self.centres) ** 2)).sum(axis=[1, 2])
        return energies, -jg.grad(energies, positions, create_graph=True)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--max-error", type=float, default=0.02, help="the relative force error to reach")
    args = parser.parse_args()

    jg.seed(0)
    rng = np.random.default_rng(0)
    training, held_out = morse_clusters(2000, rng), morse_clusters(200, rng)
    model = ForceField()
    schedule = jg.optimizer.lr.CosineAnnealingDecay(1e-2, args.steps)
    optimizer = jg.optimizer.Adam(schedule, parameters=model.parameters())

    @jg.to_static(full_graph=True)
    def step(positions, energies, forces):
        batch = jg.randint(0, len(positions), [64])
        got_energies, got_forces = model(positions[batch])
        loss = 0.1 * (got_energies - energies[batch]).square().mean() + (got_forces - forces[batch]).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in trange(args.steps, desc="training"):
        step(*training)
        schedule.step()

    positions, energies, forces = held_out
    got_energies, got_forces = model(positions)
    error = ((got_forces - forces).norm() / forces.norm()).item()
    print(f"held out: mean energy error {(got_energies - energies).abs().mean():.4f}, relative force error {error:.4f}")
    assert error < args.max_error


if __name__ == "__main__":
    main()
