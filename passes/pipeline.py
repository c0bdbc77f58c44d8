"""The passes between a traced program and the back end, in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from jitgraph.ir.graph import Region
from jitgraph.ir.verifier import verify
from jitgraph.passes.batch import batch_trips
from jitgraph.passes.blocking import block_pairs
from jitgraph.passes.branches import join_branches
from jitgraph.passes.complex import split_complex
from jitgraph.passes.contract import contract
from jitgraph.passes.conv import rewrite_convolutions
from jitgraph.passes.dce import dce, prune
from jitgraph.passes.decompose import decompose
from jitgraph.passes.effects import callbacks_first
from jitgraph.passes.factorise import factorise
from jitgraph.passes.fourier import expand_transforms
from jitgraph.passes.hoist import hoist
from jitgraph.passes.inplace import preallocate, write_in_place
from jitgraph.passes.layout import assign_layouts
from jitgraph.passes.machine import Machine
from jitgraph.passes.ranking import rank_natively
from jitgraph.passes.simplify import simplify
from jitgraph.passes.slices import slices_first
from jitgraph.passes.stencils import fold_stencils
from jitgraph.passes.subnormals import scale_subnormals
from jitgraph.passes.sums import sum_trips_first
from jitgraph.passes.sweeps import choose_sweeps
from jitgraph.passes.twins import batch_twins

Pass = Callable[[Region], Region]


def _cleaned(run: Pass) -> Pass:
    return lambda program: program if (result := run(program)) is program else dce(result)


def _passes(machine: Machine) -> list[tuple[str, Pass]]:
    """A pass that finds nothing to do may return the program that it was given."""
    return [
        ("sweeps", choose_sweeps),
        ("prim", lambda program: decompose(prune(program))),
        ("simplify", simplify),
        ("dce", dce),
        ("branches", _cleaned(join_branches)),
        ("tails", _cleaned(sum_trips_first)),
        ("batch", _cleaned(lambda program: batch_trips(program, machine))),
        ("twins", _cleaned(batch_twins)),
        ("contract", _cleaned(contract)),
        ("fourier", _cleaned(expand_transforms)),
        ("complex", _cleaned(split_complex)),
        ("grow", _cleaned(preallocate)),
        ("factorise", _cleaned(factorise)),
        ("hoist", _cleaned(hoist)),
        ("blocks", _cleaned(lambda program: block_pairs(program, machine))),
        ("subnormals", _cleaned(lambda program: scale_subnormals(program, machine))),
        ("ranking", _cleaned(rank_natively)),
        ("inplace", _cleaned(write_in_place)),
        ("conv", _cleaned(lambda program: rewrite_convolutions(program, machine))),
        ("layout", _cleaned(lambda program: assign_layouts(program, machine))),
        ("stencils", _cleaned(lambda program: fold_stencils(program, machine))),
        ("slices", slices_first),
        ("effects", callbacks_first),
    ]


_REQUIRED = ("prim", "simplify", "complex")


def stages(program: Region, optimizations: bool = True, machine: Machine | None = None) -> Iterator[tuple[str, Region]]:
    """Each pass's name and result. No pass changes the program that it is given."""
    checked = os.environ.get("JITGRAPH_DEBUG", "") not in ("", "0")
    for name, run in _passes(machine or Machine()):
        if optimizations or name in _REQUIRED:
            before, program = program, run(program)
            if checked and program is not before:
                verify(program, after=name)
            yield name, program


def optimize(program: Region, optimizations: bool = True, machine: Machine | None = None) -> Region:
    """`program` in primitives, ready for the back end. It can no longer be differentiated."""
    *_, (_, result) = stages(program, optimizations, machine)
    return result
