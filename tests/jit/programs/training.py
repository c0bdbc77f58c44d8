"""Ordinary ways to write a training step."""

import collections

from jit.cases import case
from jit.steps import run


@case
def counter_of_predictions(jit):
    seen = collections.Counter()

    def f(x):
        seen[x.argmax().item()] += 1
        seen.update(["a"])
        return x * seen["a"]

    return run(jit(f)), dict(seen)


@case
def predictions_are_collected(jit):
    preds = []

    def f(x):
        preds.extend(x.numpy())
        preds.extend((x > 0).numpy().tolist())
        return len(preds)

    return run(jit(f)), preds
