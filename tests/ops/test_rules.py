"""Each row's forward rules against its reverse ones, and its batching rules against a loop."""

import numpy as np
import pytest
from op_table import ROWS
from op_table.running import assert_close, program_of, variables

from jitgraph._core.tensor import value_of
from jitgraph.ir.autodiff.forward import push_region
from jitgraph.ir.autodiff.reverse import gradients
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.replay import interpret
from jitgraph.passes.vectorize import Unbatchable, Variation, Vectorize

SAMPLES = 3


def noise(x, seed):
    return np.random.default_rng(seed).uniform(-1, 1, x.shape)


@pytest.mark.parametrize("row", [row for row in ROWS if "f" in row.kinds and row.orders], ids=repr)
def test_the_forward_rule_is_the_transpose_of_the_reverse_one(row):
    """With the gradients among the results, the ops of the reverse rules are checked too."""
    arrays = row.arrays()
    program, _ = program_of([row], [arrays], row.orders > 1)
    inputs = [value_of(tensor) for tensor in variables(arrays)]
    along = [Value(noise(x, at)) if x.requires_grad else None for at, x in enumerate(inputs)]
    results, tangents = push_region(program, inputs, along)
    for at, (result, tangent) in enumerate(zip(results, tangents)):
        if result.dtype.kind == "f":
            weight = noise(result, 100 + at)
            grads = gradients([(result, Value(weight.astype(result.dtype)))], inputs)
            pulled = sum((dense(grad).array * step.array).sum() for grad, step in zip(grads, along) if grad and step)
            pushed = 0 if tangent is None else (tangent.array * weight).sum()
            np.testing.assert_allclose(pushed, pulled, 1e-6, 1e-7, err_msg=f"result {at}")


@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_the_batching_rule_matches_a_loop(row):
    dtype = "float64" if "f" in row.kinds else "int64" if "i" in row.kinds else "bool"
    samples = [row.arrays(dtype, seed=seed) for seed in range(SAMPLES)]
    program, _ = program_of([row], samples[:1], 1)
    count = len(samples[0])
    for mapped in {(True,) * count, *(tuple(at == one for at in range(count)) for one in range(count))}:
        calls = [[x if flag else first for x, first, flag in zip(sample, samples[0], mapped)] for sample in samples]
        try:
            variation = Variation(program, mapped)
        except Unbatchable:  # `vmap` then runs a loop
            assert not all(x.type.is_static for node in program.walk() for x in node.outputs)
            continue
        batches = [np.stack(column) if flag else column[0] for column, flag in zip(zip(*calls), mapped)]
        got = Vectorize(variation, SAMPLES, {}).results(list(map(Value, batches)))
        for at, call in enumerate(calls):
            assert_close(row, [x.array[at] for x in got], interpret(program, *call))
