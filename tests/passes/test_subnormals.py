"""Products are scaled clear of subnormal numbers on CPUs that are slow on them, and lose none of them."""

import numpy as np
import pytest
from native import sample, traced

from jitgraph.codegen import compile_program
from jitgraph.codegen.target import target_for
from jitgraph.ir import ops
from jitgraph.ir.graph import Region
from jitgraph.ir.replay import interpret
from jitgraph.passes.pipeline import optimize

INTEL, AMD = (target_for(cpu, 1).machine for cpu in ("skylake-avx512", "znver2"))
OFFSETS = np.float32(np.linspace(0, 5, 32) - np.linspace(-3.15, 8, 50)[:, None])


def expand(offsets, weight):
    return [ops.matmul(ops.exp(offsets * offsets * -10), weight)]


def subnormals_in_products(program, *arrays):
    operands = [x for node in program.nodes if isinstance(node.op, ops.MatMul) for x in node.inputs]
    values = interpret(Region(program.params, program.nodes, operands), *arrays)
    return sum(int(((x != 0) & (abs(x) < np.finfo("float32").tiny)).sum()) for x in values)


def test_a_gaussian_basis_is_scaled_only_where_that_helps():
    arrays = OFFSETS, sample((32, 40))
    program = traced(expand, arrays)
    assert subnormals_in_products(optimize(program, machine=AMD), *arrays) > 20
    assert subnormals_in_products(optimize(program, machine=INTEL), *arrays) == 0


@pytest.mark.parametrize("size", [1, 1e10, 1e30, np.inf])
def test_every_element_keeps_its_accuracy(size):
    """The first row has nothing but subnormal numbers and zeros."""
    arrays = OFFSETS, np.float32(size) * (1 + abs(sample((32, 40))))
    program = traced(expand, arrays)
    ((got,), (wanted,)) = compile_program(optimize(program, machine=INTEL))(*arrays), interpret(program, *arrays)
    assert wanted[0, 0] != 0
    np.testing.assert_allclose(got, wanted, 1e-5, 4e-45 * min(size, 1e30))
