"""What the generators make: the source of a function `f(x, y, n)`, and how to call it."""

import linecache
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import jitgraph as jg

FILE = "<fuzzed program>"


class Chooser:
    """Shorter spellings of the draws that the generators make. Earlier options are the simpler ones."""

    def __init__(self, draw):
        self.draw = draw

    def one(self, *options):
        return options[self.between(0, len(options) - 1)]

    def between(self, low, high):
        return self.draw(st.integers(low, high))

    def rarely(self, one_in):
        return self.between(1, one_in) == one_in

    def order(self, count):
        return self.draw(st.permutations(range(count)))


@dataclass(frozen=True)
class Program:
    source: str
    shapes: tuple  # of x and y
    dtype: str
    gradient: str  # "none", "inside", "outside", "twice inside" or "twice outside"
    free_first_axis: bool

    def __repr__(self):
        return (
            f"Program(r'''\n{self.source}''', {self.shapes}, {self.dtype!r}, {self.gradient!r}, {self.free_first_axis})"
        )

    def load(self):
        """A new namespace holding `f`, and whatever state the source defines."""
        source = self.source + (INSIDE.format(twice="twice" in self.gradient) if "inside" in self.gradient else "")
        name = f"{FILE[:-1]} {abs(hash(source))}>"
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        scope = {"__name__": "fuzzed", "jg": jg, "F": jg.nn.functional, "derivatives": derivatives}
        exec(compile(source, name, "exec"), scope)
        return scope

    def arguments(self, call, noise=0.0):
        """Each call gets other data, and with a free axis the last call gets another size."""
        rng = np.random.default_rng(call)
        shapes = [(shape[0] + 3, *shape[1:]) if self.free_first_axis and call == 2 else shape for shape in self.shapes]
        arrays = [rng.uniform(-1.5, 1.5, shape) for shape in shapes]
        arrays = [np.asarray(a * (1 + noise * rng.standard_normal(a.shape)), self.dtype) for a in arrays]
        return [
            *(jg.to_tensor(a, stop_gradient=self.gradient == "none") for a in arrays),
            jg.to_tensor([2, 0, 3][call % 3]),
        ]


def derivatives(outputs, inputs, twice):
    """Of a nonlinear function of the outputs. One that does not exist counts as zeros."""
    inputs, results = list(inputs), []
    for _ in range(2 if twice else 1):
        loss = sum((value * (value + 1)).sum() for value in [*outputs, *inputs] if value.dtype == inputs[0].dtype)
        outputs = jg.grad(loss, inputs, create_graph=True)
        results += outputs
    return results


INSIDE = """

forward = f


def f(x, y, n):
    outputs = forward(x, y, n)
    return [*outputs, *derivatives(outputs, (x, y), {twice})]
"""

GRADIENTS = *["none", "inside"] * 4, "outside", "outside", "twice inside", "twice outside"
