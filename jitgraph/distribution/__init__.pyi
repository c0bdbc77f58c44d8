# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.distribution._discrete import Bernoulli as Bernoulli
from jitgraph.distribution._discrete import Categorical as Categorical
from jitgraph.distribution._base import Distribution as Distribution
from jitgraph.distribution._continuous import Normal as Normal
from jitgraph.distribution._continuous import Uniform as Uniform
from jitgraph.distribution._base import kl_divergence as kl_divergence
__all__ = ['Bernoulli', 'Categorical', 'Distribution', 'Normal', 'Uniform', 'kl_divergence']
