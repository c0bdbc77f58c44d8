"""From a traced program to native code, in a version for the usual sizes and one, made on demand, for the others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from jitgraph.codegen import compile_program
from jitgraph.codegen.loans import Loan, array_of
from jitgraph.codegen.target import current_target
from jitgraph.ir.graph import Region
from jitgraph.ir.types import Array
from jitgraph.passes.equal_sizes import with_equal_sizes
from jitgraph.passes.pipeline import optimize

Native = Callable[..., tuple[Array, ...]]


def optimize_and_compile(program: Region, donate: Mapping[int, int]) -> Native:
    def native(region: Region) -> Native:
        return compile_program(optimize(region, machine=current_target().machine), donate)

    if (found := with_equal_sizes(program)) is None:
        return native(program)
    usual, pairs, general = native(found[0]), found[1], functools.cache(lambda: native(program))

    def call(*arrays: Array | Loan) -> tuple[Array, ...]:
        for (first, axis), (second, other) in pairs:
            if array_of(arrays[first]).shape[axis] != array_of(arrays[second]).shape[other]:
                return general()(*arrays)
        return usual(*arrays)

    return call
