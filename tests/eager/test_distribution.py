import numpy as np
import pytest
from scipy import special, stats

import jitgraph as jg
from jitgraph.distribution import Bernoulli, Categorical, Normal, Uniform, kl_divergence

close = np.testing.assert_allclose
A, B = np.array([[0.2, 0.3, 0.9], [0.5, 0.1, 0.7]]), np.array([0.4, 0.8, 0.6])


def test_normal():
    p, truth = Normal(A, B), stats.norm(A, B)
    close(p.log_prob(jg.to_tensor(B)), truth.logpdf(B))
    close(p.probs(jg.to_tensor(B)), truth.pdf(B))
    close(p.entropy(), truth.entropy())
    close(p.variance, truth.var())
    close(kl_divergence(p, Normal(0, 2)), np.log(2 / B) + (B**2 + A**2) / 8 - 0.5)
    assert p.batch_shape == (2, 3) and p.sample([5]).shape == [5, 2, 3]
    with pytest.raises(TypeError, match="Uniform"):
        p.kl_divergence(Uniform(0, 1))


def test_uniform():
    p = Uniform(A - 0.2, A + 0.3)
    close(p.log_prob(jg.to_tensor(B)), stats.uniform(A - 0.2, 0.5).logpdf(B + 1e-12))
    close(p.entropy(), np.log(0.5))
    close(p.kl_divergence(Uniform(-1.0, 1.1)), np.where(A < 0.8, np.log(2.1 / 0.5), np.inf))


def test_bernoulli():
    p = Bernoulli(A)
    close(p.log_prob(jg.to_tensor([0, 1, 1])), stats.bernoulli(A).logpmf([0, 1, 1]))
    close(p.entropy(), stats.bernoulli(A).entropy())
    close(p.kl_divergence(Bernoulli(B)), special.rel_entr(A, B) + special.rel_entr(1 - A, 1 - B))


def test_categorical():
    p, shares = Categorical(A), special.softmax(A, -1)
    close(p.entropy(), stats.entropy(shares, axis=-1))
    close(p.kl_divergence(Categorical(B)), special.rel_entr(shares, special.softmax(B)).sum(-1, keepdims=True))
    close(p.probs(jg.to_tensor([[2], [0]])), [[0.9 / 1.4], [0.5 / 1.3]])
    assert p.sample([4, 5]).shape == [4, 5, 2]
    close(Categorical([0.0, 0.0, -np.inf]).entropy(), np.log(2), 1e-6)


def test_a_policy_gradient_compiles():
    def loss(mean, log_std):
        policy = Normal(mean, log_std.exp())
        action = policy.rsample()
        total = (policy.log_prob(action.detach()) * action - policy.entropy()).sum() + Categorical(mean).entropy().sum()
        return jg.grad(total, [mean, log_std])

    results = []
    for function in loss, jg.to_static(loss, full_graph=True):
        jg.seed(0)
        results.append(function(*[jg.to_tensor(data, stop_gradient=False) for data in (A, B)]))
    for eager, native in zip(*results):
        close(native, eager)
