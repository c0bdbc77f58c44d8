"""What `history.append(loss.item())` and `logging.info` cost inside the training step of `mlp_train`."""

import io
import logging
import statistics
import time

import jitgraph
from jitgraph import nn

ROUNDS, CALLS = 30, 100


def make_step(reports):
    jitgraph.seed(0)
    net = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer, history = jitgraph.optimizer.Adam(1e-3, parameters=net.parameters()), []

    @jitgraph.to_static(full_graph=True)
    def step(x, labels):
        loss = nn.functional.cross_entropy(net(x), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if reports:
            history.append(loss.item())
            logging.info("loss %.4f", loss.item())
        return loss

    return step


def main():
    logging.basicConfig(level=logging.INFO, stream=io.StringIO())  # each line is really formatted
    steps, times = [make_step(False), make_step(True)], ([], [])
    batch = jitgraph.randn([128, 784]), jitgraph.randint(0, 10, [128])
    for _ in range(ROUNDS):
        for step, found in zip(steps, times):
            start = time.perf_counter()
            for _ in range(CALLS):
                step(*batch)
            found.append((time.perf_counter() - start) / CALLS)
    plain, logged = (statistics.median(found) * 1e6 for found in times)
    print(f"plain {plain:.0f} us, with a history and a log {logged:.0f} us: {logged / plain:.2f}x")


if __name__ == "__main__":
    main()
