"""Sparse tensors give what their dense forms give, eagerly and compiled."""

import numpy as np
import pytest

import jitgraph
from jitgraph import sparse

INDICES, VALUES = [[1, 0, 1, 2], [0, 1, 0, 3]], [2.0, 1.0, 3.0, -1.0]
DENSE = np.array([[0, 1, 0, 0], [5, 0, 0, 0], [0, 0, 0, -1]], np.float32)


def test_repeated_coordinates_add_up():
    x = sparse.sparse_coo_tensor(INDICES, VALUES)
    merged = sparse.coalesce(x)
    assert (x.shape, x.nnz(), merged.nnz()) == ([3, 4], 4, 3) and merged.is_coalesced() and not x.is_coalesced()
    assert (merged.indices().tolist(), merged.values().tolist()) == ([[0, 1, 2], [1, 0, 3]], [1, 5, -1])
    np.testing.assert_array_equal(x.to_dense(), DENSE)
    np.testing.assert_array_equal(sparse.transpose(x, [1, 0]).to_dense(), DENSE.T)
    assert jitgraph.to_tensor(DENSE).to_sparse_coo(2).indices().tolist() == merged.indices().tolist()


@pytest.mark.parametrize("jit", [lambda f: f, jitgraph.to_static(full_graph=True)])
def test_a_product_has_gradients_for_both_factors(jit):
    def product(values, y):
        return sparse.matmul(sparse.coalesce(sparse.sparse_coo_tensor(INDICES, values, [3, 4], stop_gradient=False)), y)

    values = jitgraph.to_tensor(VALUES, stop_gradient=False)
    y = jitgraph.to_tensor(np.arange(8, dtype="float32").reshape(4, 2), stop_gradient=False)
    out = jit(product)(values, y)
    out.sum().backward()
    np.testing.assert_allclose(out.numpy(), DENSE @ y.numpy())
    np.testing.assert_allclose(values.grad.numpy(), y.numpy().sum(1)[INDICES[1]])
    np.testing.assert_allclose(y.grad.numpy(), DENSE.T @ np.ones((3, 2)))


def test_batches_multiply():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3, 4)) * (rng.random((2, 3, 4)) < 0.4), rng.normal(size=(2, 4, 5))
    np.testing.assert_allclose(sparse.matmul(jitgraph.to_tensor(a).to_sparse_coo(3), jitgraph.to_tensor(b)), a @ b)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="coordinate 3 is out of range"):
        sparse.sparse_coo_tensor(INDICES, VALUES, [3, 3])
    with pytest.raises(ValueError, match="4 coordinates, but 2 values"):
        sparse.sparse_coo_tensor(INDICES, VALUES[:2])
    with pytest.raises(TypeError, match="takes a sparse tensor"):
        sparse.matmul(jitgraph.ones([2, 2]), jitgraph.ones([2, 2]))
