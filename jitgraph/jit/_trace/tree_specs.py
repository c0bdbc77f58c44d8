"""Tree specs: how a Python value is laid out over IR values, so that it can leave a branch or go round a loop."""

from __future__ import annotations

import builtins
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from jitgraph._core.gradients import GradSlot
from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL, INT64, TensorType, extent_type, replace_axis


@dataclass(eq=False)
class Kept:
    """An object from before the region. It needs no values unless it meets a different one; then `inside` is used."""

    value: Any
    inside: Leaf | Group | None = None


@dataclass(eq=False)
class Leaf:
    """One IR value, held by a tensor, as a number, as the handle of a host object, or bare.

    Where paths are tracked, it is followed by the code of the tensor that was chosen, and by whether that needs a
    gradient: see `paths`.
    """

    holder: builtins.type
    type: TensorType
    requires_grad: bool = False
    value: Value | Scalar | float | None = None  # only in a frozen spec
    origins: tuple[object, ...] = ()
    leaf_of: GradSlot | None = None  # if this is the value of one and the same leaf tensor on every path
    data_of: Value | None = None  # if every path has its data, and has at most set `stop_gradient`
    varying: frozenset[int] = frozenset()  # the axes whose size may differ between paths or trips
    kind: builtins.type | None = None  # the class of a NumPy number or a host object
    is_certain: bool = True  # every path agrees with `requires_grad`
    has_code: bool = False
    has_flag: bool = False
    tensor: Tensor | None = None  # only in a frozen spec
    candidates: tuple[Tensor, ...] = ()  # the tensors that it may be


@dataclass(eq=False)
class Group:
    """A tuple, list, dict or object. `layout` is whatever must be equal in two of them, besides `kind`."""

    kind: type
    layout: Any
    parts: list[TreeSpec]
    origins: tuple[object, ...] = ()


class Coded:
    """The kind of a group of two: a container, and its code. Only where paths are tracked: see `paths`."""


@dataclass(eq=False)
class Choice:
    options: list[TreeSpec]
    selector: Value | None = None


@dataclass(eq=False)
class Rows:
    element: TreeSpec
    columns: list[Value] = field(default_factory=list)


TreeSpec: TypeAlias = Kept | Leaf | Group | Choice | Rows


def ragged_axis(element: TreeSpec) -> int | None:
    """The one axis on which the tensors of a list differ in size. They are then kept concatenated along it."""
    is_ragged = isinstance(element, Leaf) and element.holder is Tensor and len(element.varying) == 1
    return min(element.varying) if isinstance(element, Leaf) and is_ragged else None


def _children(spec: TreeSpec) -> list[TreeSpec]:
    match spec:
        case Group(parts=parts) | Choice(options=parts):
            return parts
        case Rows(element):
            return [element]
    return []


def walk(spec: TreeSpec) -> Iterator[TreeSpec]:
    yield spec
    for part in _children(spec):
        yield from walk(part)


def signature(spec: TreeSpec) -> list[Hashable]:
    """Equal for two successive joins once they have stopped widening."""

    def detail(part: TreeSpec) -> Hashable:
        if isinstance(part, Leaf):
            return part.requires_grad, part.is_certain, id(part.leaf_of), id(part.data_of), part.kind, part.has_code
        return ragged_axis(part.element) if isinstance(part, Rows) else len(_children(part))

    return [(type(part), detail(part)) for part in walk(spec)]


def leaves(spec: TreeSpec) -> list[TensorType]:
    """The type of each value that is laid out for this spec. A list's have no rows."""
    match spec:
        case Leaf():
            return [spec.type, *[TensorType(INT64, ())] * spec.has_code, *[TensorType(BOOL, ())] * spec.has_flag]
        case Group():
            return [leaf for part in spec.parts for leaf in leaves(part)]
        case Choice():
            return [TensorType(INT64, ()), *(leaf for part in spec.options for leaf in leaves(part))]
        case Rows(Leaf() as element) if (axis := ragged_axis(element)) is not None:
            joined = element.type.with_shape(replace_axis(element.type.shape, axis, 0))
            return [extent_type(0), joined, *[TensorType(BOOL, (0,))] * element.has_flag]
        case Rows():
            columns = [leaf.with_shape((0, *leaf.shape)) for leaf in leaves(spec.element)]
            return [extent_type(0), *columns, *(columns[place] for place in tallied(spec.element))]
    return []


def tallied(element: TreeSpec) -> list[int]:
    """Which values of a list's item may have a gradient. The list's last columns are their tallies."""

    def flags(spec: TreeSpec) -> list[bool]:
        if isinstance(spec, Group | Choice):
            return [*[False] * isinstance(spec, Choice), *(flag for part in _children(spec) for flag in flags(part))]
        return [isinstance(spec, Leaf) and spec.requires_grad and not place for place in range(len(leaves(spec)))]

    return [] if ragged_axis(element) is not None else [place for place, flag in enumerate(flags(element)) if flag]
