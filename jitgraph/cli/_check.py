"""Compare a function's compiled outputs and gradients with its eager ones.

The state that it leaves in parameters and buffers is compared too. On a mismatch the exit status is 1, and the first
op that differs is named. Unless a `.npy` file gives them, floats are standard normal and integers are 0 or 1.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import random
import sys

import numpy as np

from jitgraph._core.random import seed
from jitgraph.cli._errors import UsageError
from jitgraph.cli._inputs import Input, Spec, add_input_option, parse_input
from jitgraph.cli._targets import Target, load_target

EXAMPLES = """
jitgraph check model.py:Net --input 'float32[8,4]'
jitgraph check model.py:loss --input x.npy --input 'int64[8]' --tolerance 1e-3
"""
_DYNAMIC_SIZE = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="FILE:NAME", help="a function, a Layer, or a Layer class with no arguments")
    add_input_option(parser)
    about = "the error allowed, as a share of the largest value (default: 1e-4 in float32, 1e-9 in float64)"
    parser.add_argument("--tolerance", type=float, metavar="X", help=about)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for inputs, weights and dropout (default: 0)")


def run(args: argparse.Namespace) -> int:
    from jitgraph.cli._comparison import Comparison

    if args.seed < 0 or not (args.tolerance is None or args.tolerance >= 0):
        raise UsageError("--seed and --tolerance must be 0 or more")
    inputs, generator = list(map(parse_input, args.input)), np.random.default_rng(args.seed)
    load = functools.partial(_load, args.target, inputs, args.seed)
    with contextlib.redirect_stdout(sys.stderr):
        target = load()
        comparison = Comparison(load, target, [_drawn(given, generator) for given in target.inputs], args.tolerance)
    rows = comparison.rows
    width, type_width = (
        max((len(text) for text in column), default=0) for column in zip(*[row[:2] for row in rows] or [("", "")])
    )
    for row in rows:
        print(f"{'ok' if row.agrees else 'MISMATCH':8}  {row.name:{width}}  {row.type:{type_width}}  {row.detail}")
    if comparison.note:
        print(comparison.note)
    failed = sum(not row.agrees for row in rows)
    if not failed:
        print(f"{target.name}: compiled and eager agree on {len(rows)} value{'s' * (len(rows) != 1)}.")
        return 0
    print(f"{target.name}: {failed} of {len(rows)} values differ.", flush=True)
    with contextlib.redirect_stdout(sys.stderr):
        culprit = comparison.culprit()
    print(culprit)
    return 1


def _load(text: str, inputs: list[Input], number: int) -> Target:
    seed(number)
    random.seed(number)
    np.random.seed(number % 2**32)
    return load_target(text, inputs)


def _drawn(given: Input, generator: np.random.Generator) -> Input:
    if not isinstance(given, Spec):
        return given
    shape = [_DYNAMIC_SIZE if size is None else size for size in given.shape]
    try:
        numbers = generator.standard_normal(shape) if given.dtype.kind in "fc" else generator.integers(0, 2, shape)
        if given.dtype.kind == "c":
            numbers = numbers + 1j * generator.standard_normal(shape)
    except MemoryError:
        raise UsageError(f"there is not enough memory for an input of the shape {shape}") from None
    return np.asarray(numbers, given.dtype)
