import numpy as np
import pytest
from op_table.sampling import SAMPLERS

import jitgraph as jg

DRAWS = [draw for draw, _ in SAMPLERS.values()]


@pytest.mark.parametrize("name", SAMPLERS)
def test_draws_follow_their_distribution(name):
    draw, distribution = SAMPLERS[name]
    jg.seed(0)
    first, second = draw().numpy().ravel(), draw().numpy().ravel()
    assert first.size == 4000
    points = np.unique(first)
    shares = np.searchsorted(np.sort(first), points, "right") / first.size
    assert np.abs(shares - distribution.cdf(points)).max() < 0.031  # Kolmogorov's bound at p = 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_compiled_code_draws_the_same_numbers():
    def draw_all():
        return [draw() for draw in DRAWS]

    compiled, runs = jg.to_static(draw_all, full_graph=True), []
    for function in draw_all, compiled:
        jg.seed(3)
        runs.append([*function(), *function()])
    for name, eager, native in zip([*SAMPLERS] * 2, *runs, strict=True):
        assert eager.dtype == native.dtype
        np.testing.assert_allclose(native.numpy(), eager.numpy(), 1e-5, 1e-5, err_msg=name)


def test_seed_zero_is_not_degenerate():
    jg.seed(0)
    assert jg.rand([1]).item() > 0


def test_permutations_and_samples_without_replacement_repeat_nothing():
    assert jg.randperm(50).sort().tolist() == list(range(50))
    assert jg.multinomial(jg.to_tensor([[1.0, 0, 5, 1e-9]] * 20), 3).sort().tolist() == [[0, 2, 3]] * 20


def test_a_seed_argument_repeats_and_leaves_the_generator_alone():
    jg.seed(1)
    expected = jg.rand([3]).tolist()
    jg.seed(1)
    assert jg.uniform([3], seed=5).tolist() == jg.uniform([3], seed=5).tolist() != jg.uniform([3], seed=6).tolist()
    assert jg.rand([3]).tolist() == expected


def test_the_generator_resumes_from_its_state():
    state, expected = jg.get_rng_state(), jg.randn([3]).tolist()
    jg.set_rng_state(state)
    assert jg.randn([3]).tolist() == expected
    with pytest.raises(ValueError, match="get_rng_state"):
        jg.set_rng_state([jg.ones([2])])
