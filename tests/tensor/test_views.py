"""Which results share memory, and what in-place writes do to data and gradients."""

import numpy as np
import pytest

import jitgraph as jg

GRID = np.arange(6, dtype="float32").reshape(2, 3)
# The same code gives a view in NumPy, which is the reference.
VIEWS = {
    "index": lambda x: x[1],
    "slice": lambda x: x[:, ::-2],
    "reshape": lambda x: x.reshape([3, 2]),
    "transpose": lambda x: x.T,
    "chain": lambda x: x.T[1:, None].swapaxes(0, 2)[0],
}


def leaf(data=GRID):
    return jg.to_tensor(data, stop_gradient=False)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("jit", [lambda f: f, lambda f: jg.to_static(f, full_graph=True)], ids=["eager", "compiled"])
def test_writes_pass_both_ways(view, jit):
    def write(x):
        part = view(x)
        part[0] = -1
        x[1, 1:] = 9
        return part + 0

    array, tensor = GRID.copy(), jg.to_tensor(GRID)
    assert jit(write)(tensor).tolist() == write(array).tolist()
    assert tensor.tolist() == array.tolist()


@pytest.mark.parametrize(
    "view",
    [jg.flatten, jg.squeeze, jg.diagonal, jg.t, jg.Tensor.detach, lambda x: x.unbind()[0], lambda x: x.unsqueeze(0)],
)
def test_these_share_memory(view):
    x = jg.to_tensor(GRID)
    view(x).fill_(7)
    assert x[0, 0] == 7 and x.inplace_version == 1


@pytest.mark.parametrize(
    "copy",
    [
        *(jg.clone, jg.assign, jg.to_tensor, jg.clip),
        *(lambda x: x[[0, 1]], lambda x: x.split(1)[0], lambda x: x.expand([2, 3]), lambda x: x.cast(x.dtype)),
        *(lambda x: jg.concat([x]), lambda x: x.tile([1]), lambda x: x.roll(0), lambda x: jg.einsum("ij", x)),
    ],
)
def test_these_copy_even_when_they_change_nothing(copy):
    x = leaf()
    result = copy(x)
    result.fill_(7)
    result.stop_gradient = True
    assert x.tolist() == GRID.tolist() and not x.stop_gradient


def test_numpy_arrays_are_never_shared():
    array = GRID.copy()
    x = jg.to_tensor(array)
    array[0, 0] = x.numpy()[0, 1] = np.asarray(x)[0, 2] = 9
    assert x.tolist() == GRID.tolist()


def test_augmented_assignment_rebinds():
    x = alias = jg.ones([1])
    x += 1
    assert (x.item(), alias.item()) == (2, 1)


def test_in_place_forms_store_the_pure_result():
    x = jg.to_tensor([[0.25, 0.5], [0.75, 0.125]])
    arguments = {"add": [x], "subtract": [x.T], "multiply": [x], "clip": [0.3, 0.6], "scale": [2.0, 1.0], "pow": [2]}
    arguments |= {"masked_fill": [x > 0.3, 5.0], "tanh": [], "tril": [], "cumsum": [1]}
    for name, args in arguments.items():
        target = x.clone()
        view = target[1]
        assert getattr(target, f"{name}_")(*args) is target
        assert view.tolist() == getattr(x, name)(*args)[1].tolist(), name
    assert x.clone().fill_diagonal_(0).tolist() == [[0, 0.5], [0.75, 0]]


def test_gradients_follow_a_write_through_a_view():
    x, patch = leaf(), leaf(np.ones(3, "float32"))
    y = x * 2
    y[0].copy_(patch * 5)
    y.T[2].scale_(3.0)
    y.sum().backward()
    assert x.grad.tolist() == [[0, 0, 0], [2, 2, 6]]
    assert patch.grad.tolist() == [5, 5, 15]


def test_a_leaf_is_written_only_unseen_by_gradients():
    x = leaf()
    for write in lambda: x.add_(x), x.zero_, x.uniform_, lambda: x.__setitem__(0, 1), lambda: x.unsqueeze_(0):
        with pytest.raises(ValueError, match="leaf"):
            write()
    with jg.no_grad():
        x.fill_(1).add_(x)
    x.copy_(x * 2)
    x.data = x + 1
    (x * x).sum().backward()
    assert x.is_leaf and x.grad.tolist() == [[10] * 3] * 2


@pytest.mark.parametrize("jit", [lambda f: f, jg.to_static(full_graph=True)], ids=["eager", "compiled"])
def test_a_write_to_a_view_of_a_leaf_is_recorded_in_the_view_only(jit):
    def write(x, patch):
        row = x[1]
        row[0] = patch * 3
        return row.square().sum(), x.sum()

    x, patch = leaf(), leaf(2.0)
    of_view, of_leaf = jit(write)(x, patch)
    assert x.is_leaf and x.tolist() == [[0, 1, 2], [6, 4, 5]] and of_leaf == 18
    (of_view + of_leaf).backward()
    assert patch.grad == 36 and x.grad.tolist() == [[1, 1, 1], [1, 9, 11]]
    jit(lambda row: row.add_(patch))(x[0])
    assert x.is_leaf and x[0].tolist() == [2, 3, 4]


def test_a_retained_gradient_is_that_of_the_value_before_a_write():
    y = leaf(np.ones((2, 2, 2))) * 2
    y.retain_grads()
    y.fill_diagonal_(5).sum().backward()
    assert y.flatten().tolist() == [5, *[2] * 6, 5] and y.grad.flatten().tolist() == [0, *[1] * 6, 0]


def test_copy_into_a_buffer_keeps_no_graph():
    assert jg.zeros([2, 3]).copy_(leaf() * 2).stop_gradient


def test_overwriting_what_a_gradient_needs_is_an_error():
    y = leaf() * 2
    z = y * y
    y.add_(y)
    with pytest.raises(RuntimeError, match="tensor_version:1 != wrapper_version_snapshot:0"):
        z.backward()


def test_changing_shape_in_place_invalidates_older_views():
    x = jg.to_tensor(GRID)
    row = x[0]
    assert x.unsqueeze_(0).shape == [1, 2, 3]
    with pytest.raises(RuntimeError, match="since changed"):
        row.numpy()
