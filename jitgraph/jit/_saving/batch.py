"""Leaving the batch size open in a program whose arguments were only examples."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeAlias

from jitgraph.ir import dims
from jitgraph.ir.graph import Region
from jitgraph.jit._dispatch.inspect import TracedProgram
from jitgraph.jit._specs import InputSpec, map_leaves

Arguments: TypeAlias = tuple[Sequence[Any], dict[str, Any]]


class Example(InputSpec):
    """The shape of a tensor that was shown, not declared. Its first size is taken to be a batch size."""


class FixedBatch(Exception):
    """Why a function takes only the batch size of its examples."""


def opened(trace: Callable[[Arguments], TracedProgram], arguments: Arguments, traced: TracedProgram) -> TracedProgram:
    """Like `traced`, which is the trace of `arguments`, but with the first size of as many examples open as can be."""
    leaves: list[Any] = []
    map_leaves(arguments, leaves.append)
    examples = [leaf for leaf in leaves if isinstance(leaf, Example) and leaf.shape]
    reason = ""
    for batched in _choices(examples):
        try:
            # An open size that the function fixes, as `reshape([16, 4])` does, would be an error only at run time.
            for factor in (2, 3):
                trace(_resized(arguments, batched, factor))
            candidate = trace(_resized(arguments, batched, None))
        except Exception as error:  # the function is the user's, and may raise anything at another size
            reason = f"{type(error).__name__}: {error}"
            continue
        if candidate.outputs == traced.outputs and _has_results_of(candidate.region, traced.region):
            return candidate
        reason = "the form of its result depends on that size"
    if reason:
        raise FixedBatch(reason)
    return traced


def _choices(examples: Sequence[Example]) -> Iterator[Collection[int]]:
    """The ids of the examples that may be batches: all, then those of each length, then only the first."""
    lengths = dict.fromkeys(example.shape[0] for example in examples)
    # Beside a longer one, a first size of 1 is there to be broadcast.
    every = [example for example in examples if example.shape[0] != 1] or examples
    groups = [[example for example in examples if example.shape[0] == length] for length in lengths]
    choices = itertools.chain([every], groups, [examples[:1]])
    return iter(dict.fromkeys(frozenset(map(id, choice)) for choice in choices if choice))


def _resized(arguments: Arguments, batched: Collection[int], factor: int | None) -> Arguments:
    def resize(item: Any) -> Any:
        if id(item) not in batched:
            return item
        return InputSpec([factor and factor * max(item.shape[0], 1), *item.shape[1:]], item.dtype)

    result: Arguments = map_leaves(arguments, resize)
    return result


def _has_results_of(program: Region, fixed: Region) -> bool:
    """Whether, at the sizes of `fixed`, the results of `program` can have its types. After `squeeze` they may not."""
    sizes = {
        symbol: size
        for param, example in zip(program.params, fixed.params)
        for declared, size in zip(param.shape, example.shape)
        if (symbol := dims.as_symbol(declared))
    }
    return len(program.results) == len(fixed.results) and all(
        (new.dtype, new.rank) == (old.dtype, old.rank)
        and not any(dims.differ(dims.substitute(a, sizes), b) for a, b in zip(new.shape, old.shape))
        for new, old in zip(program.results, fixed.results)
    )
