"""Data-parallel scaling: a compiled Adam step on one rank and on two, each with one thread and a batch of its own.

Prints the tables of docs/distributed.md. Run it on an idle machine: `python benchmarks/scaling.py`.
"""

import argparse
import os
import time

import jitgraph as jg
from jitgraph import distributed as dist
from jitgraph import nn

MODELS = [([784, 512, 256, 10], 256), ([784, 512, 256, 10], 2048), ([2, 64, 64, 64, 1], 16384)]  # widths, batch

# The network that the estimate assumes: 100 Gbit/s, and 5 microseconds a message.
BYTES_PER_SECOND, LATENCY = 12.5e9, 5e-6
NODES = (4, 16, 64)


def measure(steps):
    """For each model, the bytes of its gradients and the seconds of the fastest step."""
    dist.init_parallel_env()
    return [measure_one(widths, rows, steps) for widths, rows in MODELS]


def measure_one(widths, rows, steps):
    layers = [layer for a, b in zip(widths, widths[1:]) for layer in (nn.Linear(a, b), nn.Tanh())]
    model = jg.DataParallel(nn.Sequential(*layers[:-1]))
    optimizer = jg.optimizer.Adam(1e-4, parameters=model.parameters())
    x, target = jg.randn([rows, widths[0]]), jg.randn([rows, widths[-1]])

    @jg.to_static(full_graph=True)
    def step():
        nn.functional.mse_loss(model(x), target).backward()
        optimizer.step()
        optimizer.clear_grad()

    times = []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return sum(4 * parameter.size for parameter in model.parameters()), min(times)


def on_the_wire(size, nodes):
    """Seconds that a ring all-reduce of `size` bytes spends on the assumed network."""
    return 2 * (nodes - 1) * (size / nodes / BYTES_PER_SECOND + LATENCY)


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100, help="timed steps per model")
    steps = parser.parse_args().steps
    os.environ["JITGRAPH_NUM_THREADS"] = "1"
    alone, paired = (dist.spawn(measure, (steps,), nprocs=count).return_queues[0].get() for count in (1, 2))
    measured, estimated = [], []
    for (widths, rows), (size, one), (_, two) in zip(MODELS, alone, paired):
        model = ["-".join(map(str, widths)), str(rows)]
        measured.append(
            [*model, f"{size / 1e6:.2f} MB", f"{one * 1e3:.2f} ms", f"{two * 1e3:.2f} ms", f"{2 * one / two:.2f}x"]
        )
        estimated.append([*model, *(f"{nodes * one / (two + on_the_wire(size, nodes)):.1f}x" for nodes in NODES)])
    table(["MLP", "Batch per rank", "Gradients", "Step, 1 rank", "Step, 2 ranks", "Samples per second"], measured)
    table(["MLP (estimate)", "Batch per rank", *(f"{nodes} nodes" for nodes in NODES)], estimated)


if __name__ == "__main__":
    main()
