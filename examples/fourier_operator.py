"""A Fourier neural operator that learns the solution map of Burgers' equation, from u(x, 0) to u(x, 1).

A spectral solver makes the data. The operator is trained on a coarse grid, and tested on one twice as fine.
"""

import argparse
import math

from tqdm import trange

import jitgraph as jg
from jitgraph import fft, nn

VISCOSITY, POINTS, TIME_STEPS = 0.1, 128, 400


def starting_states(count):
    """Smooth random functions with the period 2 pi."""
    waves = jg.arange(POINTS // 2 + 1, dtype="float32")
    return fft.irfft(jg.randn([count, len(waves)], "complex64") * 2 / (4 + waves**2), norm="forward")


@jg.to_static(full_graph=True)
def solve(u):
    """u_t + u u_x = VISCOSITY u_xx, by Heun's method on the spectrum, with the diffusion taken exactly."""
    waves, h = fft.rfftfreq(POINTS, 1 / POINTS), 1 / TIME_STEPS
    decay = jg.exp(-VISCOSITY * waves**2 * h)

    def advection(spectrum):
        return -0.5j * waves * fft.rfft(fft.irfft(spectrum) ** 2)

    spectrum = fft.rfft(u)
    for _ in range(TIME_STEPS):
        slope = advection(spectrum)
        spectrum = decay * (spectrum + h / 2 * slope) + h / 2 * advection(decay * (spectrum + h * slope))
    return fft.irfft(spectrum)


class FourierLayer(nn.Layer):
    def __init__(self, width, modes):
        super().__init__()
        start = nn.initializer.Normal(std=0.5 / math.sqrt(width))
        self.mixing = self.create_parameter([width, width, modes], dtype="complex64", default_initializer=start)
        self.bypass = nn.Conv1D(width, width, 1)

    def forward(self, x):
        low = fft.rfft(x)[..., : self.mixing.shape[-1]]
        return nn.functional.gelu(fft.irfft(jg.einsum("bik,iok->bok", low, self.mixing), x.shape[-1]) + self.bypass(x))


def relative_error(got, want):
    return ((got - want).norm(axis=-1) / want.norm(axis=-1)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--max-error", type=float, default=0.02, help="the relative error to reach on the fine grid")
    args = parser.parse_args()

    jg.seed(0)
    starts = starting_states(1200).unsqueeze(1)
    ends = solve(starts)
    width = 24
    model = nn.Sequential(nn.Conv1D(1, width, 1), *[FourierLayer(width, 12) for _ in range(3)], nn.Conv1D(width, 1, 1))
    schedule = jg.optimizer.lr.CosineAnnealingDecay(5e-3, args.steps)
    optimizer = jg.optimizer.Adam(schedule, parameters=model.parameters())

    @jg.to_static(full_graph=True)
    def step():
        batch = jg.randint(0, 1000, [32])
        relative_error(model(starts[batch][..., ::2]), ends[batch][..., ::2]).backward()
        optimizer.step()
        optimizer.clear_grad()

    for _ in trange(args.steps, desc="training"):
        step()
        schedule.step()

    with jg.no_grad():
        error = relative_error(model(starts[1000:]), ends[1000:]).item()
    print(f"relative error from new starting states, on a grid twice as fine: {error:.4f}")
    print(f"doing nothing would give {relative_error(starts[1000:], ends[1000:]).item():.4f}")
    assert error < args.max_error


if __name__ == "__main__":
    main()
