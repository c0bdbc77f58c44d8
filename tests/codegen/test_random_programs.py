"""Random programs of primitives: native code equals the interpreter, with fusion and without."""

import math
import random

import numpy as np
import pytest
from native import assert_same, lend, sample

from jitgraph.codegen import compile_program
from jitgraph.ir import dims, ops
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import FLOAT64, INT64, TensorType
from jitgraph.passes import tile as tiling

SIZES = 1, 2, 3, 4, 6, 8, 12, 17, 32, 40


class Generator:
    """Adds ops on a pool of float64 values. Each result is made to fit, so that values meet and fuse often."""

    def __init__(self, seed, pool, depth=0):
        self.random, self.pool, self.depth = random.Random(seed), list(pool), depth

    def pick(self, rank=0):
        recent = [x for x in self.pool if x.rank >= rank] or [ops.full((3, 4), 0.5, FLOAT64)]
        return recent[-1 - min(int(self.random.expovariate(0.4)), len(recent) - 1)]

    def like(self, x):
        """Some value that broadcasts against `x`."""
        fits = [
            y for y in self.pool if y.rank <= x.rank and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1]))
        ]
        return self.random.choice(fits) if fits else ops.scalar(0.25, FLOAT64)

    def full_like(self, x):
        return ops.broadcast_to(self.like(x), x.shape)

    def window(self, x):
        spans = []
        for size in x.shape:
            if not isinstance(size, int):
                spans.append(self.random.choice([(0, size, 1), (size - 1, size, -1), (0, size // 2, 2)]))
            elif size == 0 or self.random.random() < 0.5:
                spans.append((0, size, 1))
            else:
                kept = range(size)[self.random.randrange(size) :: self.random.choice([1, 1, 1, 2, 3, 5, -1, -2])]
                spans.append((kept.start, self.random.randint(1, len(kept)), kept.step))
        return tuple(zip(*spans))

    def index(self, shape):
        return ops.constant(np.array([self.random.randint(-1, 9) for _ in range(math.prod(shape))]).reshape(shape))

    def run(self, count):
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")] + [self.make_binary] * 5
        for _ in range(count):
            if (value := self.random.choice(makers)()) is not None and dims.bounds(value.type.size)[0] < 200_000:
                self.pool.append(value)
        return self

    def make_binary(self):
        x = self.pick()
        return self.random.choice([ops.add, ops.sub, ops.mul, ops.maximum])(x, self.like(x))

    def make_unary(self):
        return self.random.choice([ops.tanh, ops.sin, ops.neg, ops.sigmoid])(self.pick())

    def make_where(self):
        x = self.pick()
        return ops.where(x < 0.123, self.like(x), x * 0.5)

    def make_reduce(self):
        x = self.pick(1)
        axes = sorted(self.random.sample(range(x.rank), self.random.randint(1, x.rank)))
        total = ops.tanh(ops.Reduce(self.random.choice(["sum", "sum", "max", "min"]), tuple(axes))(x) * 0.125)
        self.pool.append(total)
        return x - total if self.random.random() < 0.6 else ops.reshape(total, [n for n in total.shape if n != 1])

    def make_permute(self):
        x = self.pick(2)
        return ops.permute(x, self.random.sample(range(x.rank), x.rank))

    def make_reshape(self):
        x = self.pick(1)
        axis = self.random.randrange(x.rank)
        size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
        if after and self.random.random() < 0.6:
            return ops.reshape(x, (*before, size * after[0], *after[1:]))
        part = self.random.choice([k for k in (1, 2, 3, 4, 8) if size // k * k == size])
        return ops.reshape(x, (*before, size // part, part, *after)) if x.rank < 4 else None

    def make_broadcast(self):
        x = self.pick()
        return ops.broadcast_to(x, (2, *x.shape) if x.rank < 3 else [3 if n == 1 else n for n in x.shape])

    def make_slice(self):
        x = self.pick(1)
        return ops.Slice(*self.window(x))(x)

    def make_embed_or_update(self):
        x = self.pick(1)
        window = self.window(x)
        part = ops.Slice(*window)(self.full_like(x))
        part = ops.sin(part) if self.random.random() < 0.7 else part
        return ops.Embed(*window, x.shape)(part) if self.random.random() < 0.5 else ops.Update(*window)(x, part)

    def make_concat(self):
        x = self.pick(1)
        return ops.concat(
            [x, self.full_like(x), ops.neg(x)][: self.random.randint(2, 3)], self.random.randrange(x.rank)
        )

    def make_gather_or_scatter(self):
        x = self.pick(1)
        axis, index = self.random.randrange(x.rank), self.index(self.random.choice([(), (), (1,), (5,), (19,)]))
        if self.random.random() < 0.5:
            index = index + ops.cast(ops.reduce_sum(self.pick()) > 0.123, INT64)
        picked = ops.Gather(axis)(x, index)
        return (
            picked if self.random.random() < 0.6 else ops.Scatter(axis, self.random.random() < 0.5)(x, index, -picked)
        )

    def make_matmul(self):
        x = self.pick(2)
        other = ops.transpose(self.full_like(x))
        smaller = (x, other) if dims.at_most(x.shape[-2], x.shape[-1]) else (other, x)
        return ops.tanh(ops.MatMul()(*map(ops.tanh, smaller)) * 0.125) if x.rank > 2 else ops.MatMul()(*smaller) * 0.01

    def make_dense_layer(self):
        x = self.pick(2)
        if dims.at_most(200, x.shape[-1]):
            return None
        square = ops.tanh(ops.MatMul()(ops.transpose(x), self.full_like(x)) * 0.125)
        total = ops.MatMul()(x, square)
        if self.random.random() < 0.4:
            total = total + ops.MatMul()(self.full_like(x), ops.transpose(square))
        return ops.where(self.like(x) > 0.123, total * 0.125, self.like(x)) + self.like(x)

    def make_scan(self):
        x = self.pick(1)
        axis, reverse = self.random.randrange(x.rank), self.random.random() < 0.5
        return ops.CumSum(axis, reverse)(x * 0.1) if reverse else ops.Recurrence(axis, x.rank > 2)(ops.tanh(x), x)

    def nested(self, seed, values):
        return Generator(seed, [*self.pool, *values], self.depth + 1).run(5)

    def make_cond(self):
        if self.depth < 2:
            seed, like, test = self.random.random(), [self.pick(), self.pick()], ops.reduce_sum(self.pick()) > 0.123

            def arm(seed):
                inner = self.nested(seed, [])
                return [*map(inner.full_like, like), ops.reshape(x := inner.pick(), [x.type.size])]

            self.pool += cond(test, lambda: arm(seed), lambda: arm(seed + 1))[::-1]

    def make_loop(self):
        if self.depth >= 2:
            return
        seed, first, scanned = self.random.random(), [self.pick(), self.pick(), self.pick(1)], self.pick(1)
        grows, counted = self.random.random() < 0.3, self.random.random() < 0.6 and scanned.shape[0] in range(7)

        def body(index, carries, rows):
            *_, a, b, c = carries
            inner = self.nested(seed, [*rows, ops.cast(index, FLOAT64), c, b, a])
            following = [inner.full_like(a), ops.tanh(inner.full_like(b) + b), inner.full_like(c)]
            if grows:
                following[2] = ops.concat([c, ops.slice_axis(ops.sin(c), 0, 0, dims.minimum(c.shape[0], 1))], 0)
            return [index < 2] * (not counted) + [*following, inner.pick(), following[1]]

        if counted:
            self.pool += loop(body, first, [scanned], scanned.shape[0], self.random.random() < 0.5)[1:]
        else:
            self.pool += loop(body, [ops.constant(np.array(seed < 0.9)), *first])[2:]


def check_seed(seed, fuse=True, sizes=SIZES):
    rng = random.Random(seed)
    shape = [rng.choice(sizes) for _ in range(rng.randint(1, 3))]
    declared = [dims.fresh() if rng.random() < 0.15 else size for size in shape]

    def function(*params):
        pool = Generator(seed, params).run(rng.randint(4, 24)).pool
        return [pool[-1], *rng.choices(pool, k=3)]

    program = trace(function, [TensorType(FLOAT64, tuple(s)) for s in (declared[-1:], declared, declared)])
    types = [param.type for param in program.params]
    donate = {index: types.index(x.type) for index, x in enumerate(program.results) if x.type in types}
    native = compile_program(program, donate, fuse=fuse).function
    for _ in range(2):
        arrays = [sample(s, "float64", seed + i) for i, s in enumerate((shape[-1:], shape, shape))]
        wanted = [result.copy() for result in interpret(program, *arrays)]
        got = native(*[lend(aligned(array)) for array in arrays])
        assert_same([x.astype("float32") for x in got], [x.astype("float32") for x in wanted])
        shape = [size if isinstance(dim, int) else rng.choice([0, 1, 5, 33]) for size, dim in zip(shape, declared)]


def aligned(array):
    """A copy that may be donated."""
    copies = [array.copy() for _ in range(12)]
    return min(copies, key=lambda copy: copy.ctypes.data % 64)


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed, monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", str(seed % 2))
    check_seed(seed, fuse=seed % 10 != 0)


def force_tiles(monkeypatch):
    def thirds(split, machine):
        is_possible = split.outputs and not any(0 in value.shape for value in split.outputs)
        return -(-split.total // 3) if is_possible else None

    monkeypatch.setattr(tiling, "_FEWEST_PRODUCTS", 1)
    monkeypatch.setattr(tiling, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(tiling._Split, "tile_size", thirds)


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_program_in_tiles(seed, monkeypatch):
    force_tiles(monkeypatch)
    check_seed(seed)
