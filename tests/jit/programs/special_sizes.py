"""Sizes and numbers that mean something special, such as 1 and -1, still do when they are open or keep changing."""

import math

import numpy as np
from jit.cases import array, case, tensor

import jitgraph as paddle
from jitgraph.static import InputSpec


def over_shapes(jit, f, spec, *shapes):
    g = jit(f, input_spec=spec and [InputSpec(spec)])
    return [g(tensor(array(*shape, low=0.1))) for shape in shapes]


def systems(count):
    return tensor(array(count, 3, 3)) + 3 * paddle.eye(3)


@case
def solve_takes_an_open_batch_of_vectors(jit):
    g = jit(lambda a, b: paddle.linalg.solve(a, b), input_spec=[InputSpec([None, 3, 3]), InputSpec([None, 3])])
    return [g(systems(count), tensor(array(rows, 3))) for count, rows in [(2, 2), (3, 3), (1, 1), (2, 3)]]


@case
def solve_takes_a_matrix_for_vectors_when_the_batch_fits(jit):
    a = systems(1)
    return over_shapes(jit, lambda x: paddle.linalg.solve(a.expand([len(x), 3, 3]), a[0]), [None], [2], [3])


@case
def quantile_of_one_share_has_no_axis_for_it(jit):
    x = tensor(array(3, 4))
    return over_shapes(jit, lambda q: x.quantile(q, 1), None, [2], [3], [4], [1])


@case(refused=True)
def quantile_of_one_share_that_data_chose(jit):
    g = jit(lambda q: q.quantile(q[q > 0.5]))
    return [g(tensor([0.6, 0.7])), g(tensor([0.1, 0.7]))]


@case
def open_operand_of_one_element_is_a_number(jit):
    x = tensor(0.5)
    return over_shapes(jit, lambda b: (x.clip(b), paddle.scale(x, b), x.nan_to_num(b)), [None], [1], [2])


@case
def open_vector_of_one_element_is_a_count_or_a_matrix(jit):
    def f(v):
        count = (v > 0).astype("int64")
        return paddle.linalg.matrix_exp(v), paddle.arange(count * 3), v.topk(count)

    return over_shapes(jit, f, [None], [1])


@case
def item_of_minus_one_stands_for_the_rest(jit):
    def f(x, k):
        return x.split([k.item(), 2], 1), x[:1].expand([k.item(), 4]), paddle.crop(x, [2, k])

    g = jit(f)
    return [g(tensor(array(3, 4)), tensor(k)) for k in (2, -1)]


@case
def open_shapes_that_do_not_broadcast(jit):
    g = jit(lambda x: (-x, paddle.broadcast_shape(x.shape, [3, 1])), input_spec=[InputSpec([None, 3])])
    results = [g(paddle.ones([rows, 3])) for rows in (3, 1)]
    try:
        return results, g(paddle.ones([4, 3]))
    except ValueError as error:
        return results, "cannot be broadcast" in str(error)


@case
def alpha_of_one_keeps_the_dtype(jit):
    g = jit(lambda x, alpha: (paddle.add(x, 2, alpha=alpha), paddle.subtract(x, 1, alpha=alpha)))
    return [g(tensor([1, 100], dtype="uint8"), alpha) for alpha in (2, 3, 4, 1, 0.5, 1.5, 1.0)]


@case
def view_takes_a_numpy_size(jit):
    g = jit(lambda x, size: x.view(size) + 1)
    return [g(paddle.ones([size, 1]), np.int64(size)) for size in (2, 3, 4)]


@case
def nan_in_a_list_becomes_an_integer(jit):
    g = jit(lambda x, number: x + paddle.to_tensor([number], "int32"))
    return [g(tensor([0], dtype="int32"), number) for number in (0.5, 1.5, math.nan, 1e10)]


@case
def extreme_of_numpy_sizes_has_the_type_of_the_winner(jit):
    def f(x):
        count = np.prod(x.shape)
        return -x, max(count, 4), min(len(x) * np.int64(2), 7), max(count, len(x) * np.int64(4))

    return [over_shapes(jit, f, spec, [4, 3], [5, 3], [6, 3], [3, 3], [1, 3]) for spec in (None, [None, 3])]
