"""What a row of the table is, and how its operands are made."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import jitgraph

SIZES = {"n": 3, "m": 4, "k": 2}  # only n is ever 0
SPECIALS = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5])
SPECIAL_SIZES = {"n": len(SPECIALS), "m": 2 * len(SPECIALS) + 1}  # a whole vector, and a tail
ROWS = []


def _well_conditioned(rng, shape):
    *_, rows, columns = shape
    return rng.uniform(-0.5, 0.5, shape) / max(rows, columns, 1) ** 0.5 + np.eye(rows, columns) * (
        2 + np.arange(columns)
    )


FLOAT_DOMAINS = {
    "real": lambda rng, shape: rng.uniform(0.2, 1.8, shape) * rng.choice([-1, 1], shape),
    "positive": lambda rng, shape: rng.uniform(0.3, 2.5, shape),
    "unit": lambda rng, shape: rng.uniform(0.1, 0.9, shape),
    "large": lambda rng, shape: rng.uniform(1.2, 3, shape),
    "matrix": _well_conditioned,
}


@dataclass(frozen=True)
class Row:
    """`operands` has a word for each: its axes ("_" for none), then maybe ":" and a domain.

    An axis is a digit, or a letter of SIZES. A domain is one of FLOAT_DOMAINS, "mask", or "<" and the axis that
    the int64 operand indexes. `kinds` are the NumPy kinds of the dtypes that the other operands may have.
    """

    name: str
    call: Callable
    reference: Callable
    operands: str
    kinds: str = "f"
    orders: int = 3  # how many derivatives to check
    any_rank: bool = False  # it takes 0-d operands too
    pointwise: bool = False  # it is checked on NaN, infinities and signed zeros too
    tolerance: float = 1  # a factor

    def __repr__(self):
        return self.name

    @property
    def words(self):
        return [(*word.replace("_", "").split(":"), "real")[:2] for word in self.operands.split()]

    def shapes(self, sizes):
        return [tuple(sizes[axis] if axis in sizes else int(axis) for axis in axes) for axes, _ in self.words]

    def arrays(self, dtype="float64", sizes=SIZES, shapes=None, seed=0):
        rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
        shapes = shapes or self.shapes(sizes)
        return [np.asarray(_draw(rng, shape, domain, dtype, sizes)) for shape, (_, domain) in zip(shapes, self.words)]

    def special_arrays(self, dtype):
        """Operands in which each special value meets each other one."""
        arrays = self.arrays(dtype, SPECIAL_SIZES)
        for position, array in enumerate(array for array in arrays if array.dtype.kind == "f"):
            by_row = array.ndim == 2 and position % 2 == 0
            array[...] = SPECIALS[:, None] if by_row else np.resize(SPECIALS, array.shape[-1])
        return arrays

    def __call__(self, *tensors):
        return flatten(self.call(*tensors))

    def eager(self, arrays):
        return [out.numpy() for out in self(*map(jitgraph.to_tensor, arrays))]

    def expected(self, arrays):
        """The reference, computed on float64 in place of narrower floats."""
        wide = [array.astype("float64") if array.dtype.kind == "f" else array.copy() for array in arrays]
        with np.errstate(all="ignore"):
            return [np.asarray(out) for out in flatten(self.reference(*wide))]


def _draw(rng, shape, domain, dtype, sizes):
    if domain == "mask" or (dtype.kind == "b" and domain in FLOAT_DOMAINS):
        return rng.random(shape) < 0.5
    if domain[0] == "<":
        return rng.integers(0, sizes.get(domain[1]) or int(domain[1]), shape)
    if dtype.kind == "f":
        return np.asarray(FLOAT_DOMAINS[domain](rng, shape)).astype(dtype)
    signs = rng.choice([-1, 1], shape) if domain == "real" and dtype.kind == "i" else 1
    return np.asarray(rng.integers(1, 4, shape) * signs).astype(dtype)


def flatten(result):
    return [item for part in result for item in flatten(part)] if isinstance(result, list | tuple) else [result]


def row(name, call, reference, operands, kinds="f", **options):
    """The part of `name` before any space is the public function that the row is for."""
    ROWS.append(Row(name, call, reference, operands, kinds, **options))
