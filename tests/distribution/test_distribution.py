import numpy as np
import pytest
from scipy import special, stats

import jitgraph as jg
from jitgraph.distribution import Bernoulli, Categorical, Normal, Uniform, kl_divergence

close = np.testing.assert_allclose
A, B = np.array([[0.2, 0.3, 0.9], [0.5, 0.1, 0.7]]), np.array([0.4, 0.8, 0.6])


def test_a_distribution_follows_a_parameter_that_is_trained():
    mean = jg.to_tensor([0.0], stop_gradient=False)
    normal, optimizer = Normal(mean, 1.0), jg.optimizer.SGD(0.5, parameters=[mean])
    for _ in range(2):
        (-normal.log_prob(jg.to_tensor([4.0]))).backward()
        optimizer.step()
        optimizer.clear_grad()
    assert normal.mean.tolist() == [3]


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


D = jg.distribution
COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])
# Each with its reference, a point, and another of its family.
FAMILIES = {
    "Gamma": (lambda k: D.Gamma(k * 2.5, k * 1.5), stats.gamma(2.5, scale=1 / 1.5), 0.7),
    "Exponential": (lambda k: D.Exponential(k * 1.5), stats.expon(scale=1 / 1.5), 0.7),
    "Beta": (lambda k: D.Beta(k * 2.5, 1.5), stats.beta(2.5, 1.5), 0.7),
    "Laplace": (lambda k: D.Laplace(k * 2.5, k * 1.5), stats.laplace(2.5, 1.5), 0.7),
    "LogNormal": (lambda k: D.LogNormal(k * 0.5, k * 0.5), stats.lognorm(0.5, scale=np.exp(0.5)), 0.7),
    "Dirichlet": (
        lambda k: D.Dirichlet(k * jg.to_tensor([1.5, 2, 3], "float64")),
        stats.dirichlet([1.5, 2, 3]),
        [0.2, 0.3, 0.5],
    ),
    "Multinomial": (
        lambda k: D.Multinomial(5, k * jg.to_tensor([1, 1, 2], "float64")),
        stats.multinomial(5, [0.25, 0.25, 0.5]),
        [1, 0, 4],
    ),
    "MultivariateNormal": (
        lambda k: D.MultivariateNormal(
            k * jg.to_tensor([1, 2], "float64"), precision_matrix=k * jg.to_tensor(COVARIANCE).inverse()
        ),
        stats.multivariate_normal([1, 2], COVARIANCE),
        [0.3, 1.0],
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_densities_entropies_and_divergences(name):
    make, reference, point = FAMILIES[name]

    def measure(one, point):
        return make(one).log_prob(point), make(one).entropy()

    one, log_density = jg.ones([], "float64"), getattr(reference, "logpmf" if name == "Multinomial" else "logpdf")
    for function in measure, jg.to_static(measure, full_graph=True):
        got = function(one, jg.to_tensor(point, "float64"))
        np.testing.assert_allclose([x.item() for x in got], [log_density(point), reference.entropy()], 1e-6)
    jg.seed(0)
    p, q = make(one), make(one * 1.3)
    draws = p.sample([20000])
    np.testing.assert_allclose(draws.mean(0).numpy(), p.mean.numpy(), 0.04)
    np.testing.assert_allclose(draws.var(0).numpy(), p.variance.numpy(), 0.08)
    if name != "Multinomial":
        estimate = (p.log_prob(draws) - q.log_prob(draws)).mean().item()
        assert D.kl_divergence(p, q).item() == pytest.approx(estimate, abs=0.012)


@pytest.mark.parametrize("shape", [0.05, 0.7, 3.0, 400.0])
def test_a_gamma_draw_moves_as_its_quantile_does(shape):
    jg.seed(0)
    concentration = jg.full([200], shape, "float64").requires_grad_()
    draws = jg.standard_gamma(concentration)
    (slope,) = jg.grad(draws.log().sum(), concentration, create_graph=True)
    (curvature,) = jg.grad(slope.sum(), concentration)
    step, quantiles = min(shape, shape**0.5) * 1e-3, stats.gamma.cdf(draws.numpy(), shape)
    below, at, above = (np.log(stats.gamma.ppf(quantiles, shape + k * step)) for k in (-1, 0, 1))
    np.testing.assert_allclose(slope.numpy(), (above - below) / (2 * step), 1e-5)
    np.testing.assert_allclose(curvature.numpy(), (above - 2 * at + below) / step**2, 1e-3)


def test_transformed_and_independent_distributions():
    loc, x = jg.to_tensor([[0.0, 1.0]] * 3), jg.to_tensor([0.3, 0.6])
    base = D.Independent(D.Normal(loc, 2.0), 1)
    moved = D.TransformedDistribution(base, [D.AffineTransform(1.0, 3.0), D.ExpTransform(), D.PowerTransform(0.5)])
    assert (moved.batch_shape, moved.event_shape, moved.sample([4]).shape) == ((3,), (2,), [4, 3, 2])
    wanted = stats.lognorm(3, scale=np.exp([0.5, 2])).logpdf(x.numpy()).sum()
    np.testing.assert_allclose(moved.log_prob(x).numpy(), [wanted] * 3, 1e-5)
    for transform in D.SigmoidTransform(), D.TanhTransform(), D.ExpTransform()(D.TanhTransform()):
        point = x.clone().requires_grad_()
        (slope,) = jg.grad(transform(point).sum(), point)
        np.testing.assert_allclose(transform.forward_log_det_jacobian(x).numpy(), slope.log().numpy(), 1e-5)
        np.testing.assert_allclose(transform.inverse(transform(x)).numpy(), x.numpy(), 1e-4)


def test_a_registered_divergence_wins_for_its_families_and_compiles():
    class Point(D.Normal):
        pass

    def divergence(x):
        return D.kl_divergence(Point(x, 1.0), D.Normal(0.0, 1.0))

    compiled, x = jg.to_static(divergence, full_graph=True), jg.to_tensor(2.0)
    assert compiled(x).item() == 2
    D.register_kl(Point, D.Normal)(lambda p, q: -q.log_prob(p.loc))
    D.register_kl(Point, D.Distribution)(lambda p, q: p.loc * 0)
    assert compiled(x).item() == divergence(x).item() == pytest.approx(-stats.norm.logpdf(2))


def test_transforms_of_several_elements():
    D, x = jg.distribution, jg.to_tensor(A - 0.4, stop_gradient=False)
    flat = D.ReshapeTransform([2, 3], [6])
    for transform in [
        D.ChainTransform([D.AffineTransform(1.0, 3.0), flat, D.StickBreakingTransform()]),
        D.ChainTransform([D.StackTransform([D.ExpTransform(), D.TanhTransform()]), flat]),
        D.ChainTransform([D.IndependentTransform(D.SigmoidTransform(), 1), flat]),
    ]:
        y = transform(x)
        log_det = np.linalg.slogdet([jg.grad(share, x)[0].numpy().ravel() for share in y[:6]])[1]
        assert tuple(y.shape) == transform.forward_shape((2, 3)) and transform.inverse_shape(y.shape) == (2, 3)
        close(transform.inverse(y), x, 1e-6)
        close(transform.forward_log_det_jacobian(x), log_det, 1e-6)
        moved = D.TransformedDistribution(Normal(A, B), [transform])
        assert (moved.batch_shape, moved.event_shape) == ((), tuple(y.shape))
        close(moved.log_prob(y), stats.norm(A, B).logpdf(A - 0.4).sum() - log_det, 1e-6)
    close(D.SoftmaxTransform().inverse(D.SoftmaxTransform()(x)), special.log_softmax(A, -1))
    close(D.AbsTransform().inverse(D.AbsTransform()(x))[0], -abs(A - 0.4))
