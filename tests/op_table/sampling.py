"""Rows for the random functions: a call that gives 4000 draws, and the SciPy distribution that they follow."""

from scipy import stats

import jitgraph as jg

SHAPE = [40, 100]
WEIGHTS = [0.1, 0.0, 0.6, 0.3]
CATEGORIES = stats.rv_discrete(values=(range(4), WEIGHTS))

SAMPLERS = {
    "rand": (lambda: jg.rand(SHAPE), stats.uniform()),
    "rand_like": (lambda: jg.rand_like(jg.ones(SHAPE, "float64")), stats.uniform()),
    "randn": (lambda: jg.randn(*SHAPE, dtype="float64"), stats.norm()),
    "randn_like": (lambda: jg.randn_like(jg.ones(SHAPE)), stats.norm()),
    "uniform": (lambda: jg.uniform(SHAPE, min=-2, max=3), stats.uniform(-2, 5)),
    "normal": (lambda: jg.normal(1.0, 2.0, SHAPE), stats.norm(1, 2)),
    "normal tensors": (lambda: jg.normal(jg.ones(SHAPE), jg.to_tensor(3.0)), stats.norm(1, 3)),
    "randint": (lambda: jg.randint(-3, 4, SHAPE), stats.randint(-3, 4)),
    "randint_like": (lambda: jg.randint_like(jg.ones(SHAPE, "int32"), 5), stats.randint(0, 5)),
    "randperm": (lambda: jg.randperm(40000)[:4000] % 10, stats.randint(0, 10)),
    "bernoulli": (lambda: jg.bernoulli(jg.full(SHAPE, 0.3)), stats.bernoulli(0.3)),
    "multinomial": (lambda: jg.multinomial(jg.to_tensor([WEIGHTS]).tile([4000, 1]) * 7), CATEGORIES),
    "multinomial first of several": (lambda: jg.to_tensor(WEIGHTS).expand([4000, 4]).multinomial(3)[:, 0], CATEGORIES),
    "multinomial replacing": (lambda: jg.multinomial(jg.to_tensor(WEIGHTS), 4000, replacement=True), CATEGORIES),
    "uniform_": (lambda: jg.zeros(SHAPE).uniform_(1, 2), stats.uniform(1, 1)),
    "normal_": (lambda: jg.zeros(SHAPE).normal_(1, 2), stats.norm(1, 2)),
    "exponential_": (lambda: jg.zeros(SHAPE).exponential_(4), stats.expon(scale=0.25)),
    "bernoulli_": (lambda: jg.zeros(SHAPE).bernoulli_(0.8), stats.bernoulli(0.8)),
    "poisson": (lambda: jg.poisson(jg.full(SHAPE, 3.5)), stats.poisson(3.5)),
    "poisson by rejection": (lambda: jg.poisson(jg.full(SHAPE, 12.0)), stats.poisson(12)),
    "standard_gamma": (lambda: jg.standard_gamma(jg.full(SHAPE, 0.4)), stats.gamma(0.4)),
    "Gamma": (lambda: jg.distribution.Gamma(7.0, 2.0).sample(SHAPE), stats.gamma(7, scale=0.5)),
    "Exponential": (lambda: jg.distribution.Exponential(4.0).sample(SHAPE), stats.expon(scale=0.25)),
    "Beta": (lambda: jg.distribution.Beta(0.5, 2.0).sample(SHAPE), stats.beta(0.5, 2)),
    "Dirichlet": (lambda: jg.distribution.Dirichlet([1.0, 2.0, 3.0]).sample(SHAPE)[..., 1], stats.beta(2, 4)),
    "Laplace": (lambda: jg.distribution.Laplace(1.0, 2.0).sample(SHAPE), stats.laplace(1, 2)),
    "LogNormal": (lambda: jg.distribution.LogNormal(0.0, 0.5).sample(SHAPE), stats.lognorm(0.5)),
    "Multinomial": (lambda: jg.distribution.Multinomial(6, WEIGHTS).sample(SHAPE)[..., 3], stats.binom(6, 0.3)),
    "MultivariateNormal": (
        lambda: (
            jg.distribution.MultivariateNormal([1.0, 0.0], jg.to_tensor([[2.0, 1.0], [1.0, 5.0]])).sample(SHAPE).sum(-1)
        ),
        stats.norm(1, 3),
    ),
    "Normal": (lambda: jg.distribution.Normal(1.0, 2.0).sample(SHAPE), stats.norm(1, 2)),
    "Uniform": (lambda: jg.distribution.Uniform(1.0, 3.0).sample(SHAPE), stats.uniform(1, 2)),
    "Bernoulli": (lambda: jg.distribution.Bernoulli(0.3).sample(SHAPE), stats.bernoulli(0.3)),
    "Categorical": (lambda: jg.distribution.Categorical(jg.to_tensor(WEIGHTS).log()).sample(SHAPE), CATEGORIES),
}
