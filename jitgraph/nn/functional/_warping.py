"""Sampling images and volumes at arbitrary points. A point is (x, y) or (x, y, z), from -1 to 1 across the image."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Literal

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, Integers, matching, require_rank
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._tensor.reading import checked_shape
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import FLOAT64, INT64, ShapeError

api = Section("Padding and resizing", "jitgraph.nn.functional")


def _centres(size: Dim, align_corners: bool) -> Value:
    """Where the elements of an axis lie."""
    places, count = ops.Iota(size, FLOAT64)(), ops.cast(ops.dim_value(size), FLOAT64)
    if align_corners:
        return places * 2 / ops.maximum(count - 1, ops.like(count, 1)) - 1
    return (places * 2 + 1) / count - 1


@api
def affine_grid(theta: FloatTensor, out_shape: Integers, align_corners: bool = True) -> Tensor:
    """The `grid` with which `grid_sample` applies the affine maps `theta`, [N, 2, 3] or [N, 3, 4].

    `out_shape` is that of the images that it gives. With `align_corners`, -1 and 1 are the centres of the outer
    elements, and otherwise their outer edges.
    """
    shape = checked_shape(out_shape)
    if len(shape) not in (4, 5):
        raise ShapeError(f"affine_grid: out_shape must be [N, C, H, W] or [N, C, D, H, W], but is {list(shape)}")
    sizes, rank = shape[2:], len(shape) - 2
    maps = require_rank(value_of(theta), "affine_grid", 3, 3)
    maps = ops.conform(maps, (maps.shape[0], rank, rank + 1), "the theta of affine_grid")
    ops.check_equal(maps.shape[0], shape[0], "affine_grid: there are {0} maps for {1} images")
    columns = [ops.reshape(ops.row(maps, at, 2), (maps.shape[0], *[1] * rank, rank)) for at in range(rank + 1)]
    grid = columns[-1]
    for axis, size in enumerate(sizes):
        centres = ops.cast(_centres(size, align_corners), maps.dtype)
        grid = grid + ops.reshape(centres, (size, *[1] * (rank - axis))) * columns[rank - 1 - axis]
    return wrap(grid)


def _pixels(coordinate: Value, size: Dim, padding_mode: str, align_corners: bool) -> Value:
    """A coordinate in units of elements, brought inside the image unless that is padded with zeros."""
    last = ops.cast(ops.dim_value(size - 1), coordinate.dtype)
    low, span = (ops.like(last, 0), last) if align_corners else (ops.like(last, -0.5), last + 1)
    offset = (coordinate + 1) * (span * 0.5)
    if padding_mode == "zeros":
        return offset + low
    if padding_mode == "reflection":
        offset = span - ops.abs(ops.mod(offset, ops.maximum(span * 2, ops.like(span, 1))) - span)
    place = offset + low
    return ops.where(place <= 0, ops.like(place, 0), ops.where(place >= last, last, place))


def sample_at(images: Value, which: Value, places: Sequence[Value], nearest: bool = False) -> Value:
    """The images numbered `which`, at a place along each spatial axis, with the channels last. Outside lie zeros."""
    batch, channels, *sizes = images.shape
    corners = [(which, ops.like(images, 1))]  # the row, which is -1 outside, and its weight
    for place, size in zip(places, sizes):
        ops.check_at_most(1, size, "an image with an empty axis cannot be sampled")
        below, limit = ops.floor(place), ops.dim_value(size)
        taps = [(below, below + 1 - place), (below + 1, place - below)]
        if nearest:  # the gradient of the place is zero, rather than absent
            taps = [(ops.round(place), ops.overlay(below, ops.ones_like(place)))]
        taps = [(ops.cast(ops.stop_gradient(at), INT64), share) for at, share in taps]
        taps = [(ops.where((at >= 0) & (at < limit), at, ops.dim_value(-1)), share) for at, share in taps]
        corners = [
            (ops.where((row < 0) | (at < 0), ops.dim_value(-1), row * limit + at), weight * share)
            for row, weight in corners
            for at, share in taps
        ]
    rows = ops.reshape(ops.move_axis(images, 1, -1), (batch * dims.product(sizes), channels))
    terms = []
    for row, weight in corners:
        is_inside, weight = ops.unsqueeze(row >= 0, row.rank), ops.unsqueeze(weight, weight.rank)
        terms.append(ops.mask(is_inside, ops.Gather(0)(rows, row) * weight))
    return functools.reduce(ops.add, terms)


@api
def grid_sample(
    x: FloatTensor,
    grid: FloatTensor,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """The images `x`, [N, C, H, W], at the points `grid`, [N, H', W', 2], by `mode`; or the like for volumes.

    `padding_mode` says what lies outside. With `align_corners`, -1 and 1 are the centres of the outer elements, and
    otherwise their outer edges.
    """
    image = require_rank(value_of(x), "grid_sample", 4, 5)
    batch, _, *sizes = image.shape
    points = require_rank(matching(grid, image, "grid_sample"), "the grid of grid_sample", image.rank, image.rank)
    points = ops.conform(points, (batch, *points.shape[1:-1], len(sizes)), "the grid of grid_sample")
    places = [
        _pixels(ops.row(points, len(sizes) - 1 - axis, points.rank - 1), size, padding_mode, align_corners)
        for axis, size in enumerate(sizes)
    ]
    return wrap(ops.move_axis(sample_at(image, ops.positions(points.shape[:-1], 0), places, mode == "nearest"), -1, 1))
