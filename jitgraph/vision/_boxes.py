"""Functions of boxes. A box is (x1, y1, x2, y2)."""

from __future__ import annotations

from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import Count, FloatTensor, Integer, Integers, IntegerTensor, RealTensor, require_rank
from jitgraph._core.arithmetic import number_as, to_dim, to_value
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.sorting import ArgSort
from jitgraph.ir.types import BOOL, INT64
from jitgraph.nn._layer import Layer
from jitgraph.nn.functional._warping import sample_at
from jitgraph.nn.functional._windows import per_axis

api = Section("Boxes", "jitgraph.vision.ops")


def _corners(boxes: Tensor, what: str) -> Value:
    value = require_rank(ops.stop_gradient(value_of(boxes)), f"the boxes of {what}", 2, 2)
    return ops.conform(value, (value.shape[0], 4), f"the boxes of {what}")


def _bin_samples(start: Value, length: Value, bins: int, size: dims.Dim, sampling_ratio: int) -> tuple[Value, Value]:
    """Along one axis, the place and the weight of each sample: [boxes, bins, the most samples that a bin has]."""
    step, most = length / bins, dims.maximum(sampling_ratio, 0)
    count = ops.like(step, sampling_ratio) if most else ops.maximum(ops.ceil(step), ops.like(step, 0))
    if not most:
        most = ops.as_dim(ops.reshape(ops.Reduce("max", (0, 1, 2))(ops.cast(count, INT64)), ()))
    index, share = ops.Iota(most, start.dtype)(), 1 / ops.maximum(count, ops.like(count, 1))
    place = start + (ops.unsqueeze(ops.Iota(bins, start.dtype)(), 1) + (index + 0.5) * share) * step
    end = ops.cast(ops.dim_value(size), start.dtype)
    weight = ops.mask((index < count) & (place >= -1) & (place <= end), share)
    return ops.minimum(ops.maximum(place, ops.like(place, 0)), end - 1), weight


@api
def roi_align(
    x: FloatTensor,
    boxes: FloatTensor,
    boxes_num: IntegerTensor,
    output_size: Integers,
    spatial_scale: float = 1.0,
    sampling_ratio: Integer = -1,
    aligned: bool = True,
) -> Tensor:
    """The part of the images `x` under each of `boxes`, averaged to `output_size`. Each image has `boxes_num` of them.

    `spatial_scale` turns the boxes into pixels, whose centres are at halves if `aligned`. A bin has `sampling_ratio`
    samples along each axis, by default one for each pixel. No gradient flows to the boxes.
    """
    image = require_rank(value_of(x), "roi_align", 4, 4)
    corners = ops.cast(_corners(boxes, "roi_align"), image.dtype) * number_as(spatial_scale, image.dtype)
    count, counts = corners.shape[0], ops.cast(ops.conform(value_of(boxes_num), image.shape[:1], "boxes_num"), INT64)
    adds_up = ops.equal(ops.reduce_sum(counts), ops.dim_value(count)) & ops.reduce_all(counts >= 0)
    ops.check(adds_up, ValueError, "roi_align: boxes_num must be counts that add up to the {0} boxes", count)
    owners = ops.reduce_sum(ops.cast(ops.CumSum(0)(counts) <= ops.unsqueeze(ops.Iota(count)(), 1), INT64), 1)
    places, weights = [], []
    for axis, bins in enumerate(per_axis("output_size", output_size, 2)):
        start, end = (ops.reshape(ops.row(corners, at - axis, 1), (count, 1, 1)) for at in (1, 3))
        length = end - start if aligned else ops.maximum(end - start, ops.like(end, 1))
        place, weight = _bin_samples(start - 0.5 * aligned, length, bins, image.shape[2 + axis], sampling_ratio)
        shape = (count, 1, 1, *place.shape[1:]) if axis else (*place.shape, 1, 1)
        places.append(ops.reshape(place, shape))
        weights.append(ops.reshape(weight, (*shape, 1)))
    read, weight = sample_at(image, ops.reshape(owners, (count, 1, 1, 1, 1)), places), weights[0] * weights[1]
    return wrap(ops.move_axis(ops.reduce_sum(ops.mask(weight > 0, read * weight), (2, 4)), -1, 1))


@api
class RoIAlign(Layer):
    """`roi_align`, which explains `output_size` and `spatial_scale`, as a layer."""

    def __init__(self, output_size: Integers, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


@api
def nms(
    boxes: FloatTensor,
    iou_threshold: float = 0.3,
    scores: RealTensor | None = None,
    category_idxs: IntegerTensor | None = None,
    categories: Sequence[int] | Tensor | None = None,
    top_k: Count | None = None,
) -> Tensor:
    """The positions of the `boxes` that no better one suppresses, best first, and `top_k` of them at most.

    A box that is kept suppresses those whose intersection with it exceeds `iou_threshold` of their union. Without
    `scores`, the earlier is better. With `category_idxs`, it suppresses only in its own category, and only those in
    `categories` are kept.
    """
    corners = _corners(boxes, "nms")
    count = corners.shape[0]
    index = order = ops.Iota(count)()
    if scores is not None:
        order = ArgSort(0, True)(ops.conform(value_of(scores), [count], "the scores of nms"))
    ranked = ops.Gather(0)(corners, order)
    low, high = (ops.slice_axis(ranked, 1, start, 2) for start in (0, 2))
    areas = ops.reduce_prod(high - low, 1)
    allowed, kinds = ops.full([count], True, BOOL), ops.zeros_like(index)
    if category_idxs is not None:
        kinds = ops.Gather(0)(ops.conform(to_value(category_idxs, INT64), [count], "the category_idxs of nms"), order)
        if categories is not None:
            allowed = ops.reduce_any(ops.equal(ops.unsqueeze(kinds, 1), to_value(categories, INT64)), 1)

    def suppress(at: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        (kept,), (own_low, own_high, area, kind) = carries, rows
        sides = ops.minimum(high, own_high) - ops.maximum(low, own_low)
        shared = ops.reduce_prod(ops.mask(sides > 0, sides), 1)
        overlaps = shared / (areas + area - shared) > number_as(iou_threshold, shared.dtype)
        return [kept & ~(overlaps & ops.equal(kinds, kind) & (index > at) & ops.Gather(0)(kept, at))]

    found = ops.Gather(0)(order, ops.flat_nonzero(loop(suppress, [allowed], [low, high, areas, kinds], count)[1]))
    if top_k is None:
        return wrap(found)
    ops.check_at_most(0, most := to_dim(top_k), "nms: top_k must not be negative, but is {1}")
    return wrap(ops.slice_axis(found, 0, 0, dims.minimum(most, found.shape[0])))
