"""Optimizer state in Paddle's flat form, keyed `<parameter name>_<buffer>_0`.

Automatic names count layers per process, so a second copy of a model has other names than the first.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jitgraph._core.gradients import is_zeros
from jitgraph._core.storage import set_data
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.types import Array

_NOT_BUFFERS = ("LR_Scheduler", "StructuredToParameterName@@", "master_weights")


def _names(parameters: Sequence[Tensor]) -> list[str]:
    """Their names, with repeats made distinct."""
    counts: Counter[str] = Counter()
    names = []
    for parameter in parameters:
        names.append(f"{parameter.name}_copy_{counts[parameter.name]}" if counts[parameter.name] else parameter.name)
        counts[parameter.name] += 1
    return names


def any_used(*buffers: Tensor) -> bool:
    return any(map(is_used, buffers))


def is_used(buffer: Tensor) -> bool:
    """Whether a step has written it, or had written the buffer that it is a copy of."""
    value = value_of(buffer)
    return bool(buffer.inplace_version or not is_zeros(value) and (value.data is None or value.data.any()))


def flatten(
    parameters: Sequence[Tensor], wanted: Sequence[bool], states: Sequence[Mapping[str, Tensor]]
) -> dict[str, Tensor]:
    listed = [(name, state) for name, state, is_wanted in zip(_names(parameters), states, wanted) if is_wanted]
    return {f"{name}_{kind}_0": state[kind] for kind in states[0] for name, state in listed}


def fill(buffers: Sequence[Tensor], fresh: Sequence[Tensor], arrays: Sequence[Array] | None) -> None:
    """Give `buffers` the saved `arrays`, or without those the values of `fresh` ones."""
    for index, (buffer, start) in enumerate(zip(buffers, map(value_of, fresh))):
        if arrays is not None:
            set_data(buffer, ops.constant(arrays[index].astype(start.dtype)))
        elif not (is_zeros(value_of(buffer)) and is_zeros(start)):
            set_data(buffer, start)


def unflatten(
    saved: Mapping[str, Any], parameters: Sequence[Tensor], states: Sequence[Mapping[str, Tensor]], optimizer: str
) -> list[dict[str, Array] | None]:
    """For each parameter, the saved arrays that replace its entry in `states`, or None if there are none."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"set_state_dict takes a dict, but got {type(saved).__name__}")
    kinds = list(states[0]) if states else []
    found = _by_parameter(saved, kinds, optimizer)
    if not found:
        return [None] * len(parameters)

    def fits(name: str, index: int) -> bool:
        return all(found[name][kind].shape == tuple(states[index][kind].shape) for kind in kinds)

    names = _names(parameters)
    trainable = [index for index, parameter in enumerate(parameters) if not parameter.stop_gradient]
    matches = _by_name(list(found), names, trainable, fits)
    for candidates in (trainable, list(range(len(names)))):
        matches = matches or _by_order(list(found), names, candidates, fits)
    if not matches:
        theirs = [f"{name} {list(state[kinds[0]].shape)}" for name, state in found.items()]
        ours = [f"{names[index]} {list(parameters[index].shape)}" for index in trainable]
        raise ValueError(
            "the saved state cannot be matched to this optimizer's parameters, by name or by order and shape:\n"
            f"  saved: {_brief(theirs)}\n  here:  {_brief(ours)}"
        )
    return [found[matches[index]] if index in matches else None for index in range(len(names))]


def _brief(items: Sequence[str]) -> str:
    return ", ".join(items[:6]) + (f" and {len(items) - 6} more" if len(items) > 6 else "")


def _by_parameter(saved: Mapping[str, Any], kinds: Sequence[str], optimizer: str) -> dict[str, dict[str, Array]]:
    pattern = re.compile(rf"(.+)_({'|'.join(kinds)})_\d+")
    found: dict[str, dict[str, Array]] = {}
    for key, value in saved.items():
        if key in _NOT_BUFFERS:
            continue
        if not (match := pattern.fullmatch(str(key))) or not isinstance(value, Tensor | np.ndarray):
            raise ValueError(f"{key!r} is not part of the state of this {optimizer}, which keeps {kinds or 'nothing'}")
        found.setdefault(match[1], {})[match[2]] = value.numpy() if isinstance(value, Tensor) else value
    for name, state in found.items():
        if missing := [kind for kind in kinds if kind not in state]:
            raise ValueError(f"the saved state of {name} lacks {', '.join(missing)}, which this {optimizer} needs")
    return found


Fits = Callable[[str, int], bool]


def _by_name(saved: list[str], names: list[str], trainable: list[int], fits: Fits) -> dict[int, str]:
    """A partial overlap of names is chance: the numbers of another copy have merely shifted."""
    theirs = set(saved)
    if not (theirs <= set(names) or theirs >= {names[index] for index in trainable}):
        return {}
    matches = {index: name for index, name in enumerate(names) if name in theirs}
    return matches if all(fits(name, index) for index, name in matches.items()) else {}


def _by_order(saved: list[str], names: list[str], candidates: list[int], fits: Fits) -> dict[int, str]:
    """The match by position or by the order in which layers were made, unless the two disagree.

    They can, since Paddle lists a parameter when it first gets a gradient.
    """

    def alike(name: str, index: int) -> bool:
        return fits(name, index) and _stem(name) == _stem(names[index])

    listed = _only_match(saved, candidates, fits) or _only_match(saved, candidates, alike)
    made = _only_match(sorted(saved, key=_natural), sorted(candidates, key=lambda i: _natural(names[i])), alike)
    return {} if listed and made and listed != made else listed or made


def _stem(name: str) -> str:
    return re.sub(r"_(deep)?copy_\d+|\d+", "", name)


def _natural(name: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _only_match(saved: list[str], candidates: list[int], fits: Fits) -> dict[int, str]:
    """The order-preserving match, if there is exactly one: then the earliest and the latest are the same."""

    def earliest(saved: list[str], candidates: list[int]) -> dict[int, str]:
        rest = iter(candidates)
        return {next((index for index in rest if fits(name, index)), -1): name for name in saved}

    matches = earliest(saved, candidates)
    return matches if -1 not in matches and matches == earliest(saved[::-1], candidates[::-1]) else {}
