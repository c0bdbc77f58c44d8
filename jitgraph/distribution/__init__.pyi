# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.distribution._joint_transforms import AbsTransform as AbsTransform
from jitgraph.distribution._transforms import AffineTransform as AffineTransform
from jitgraph.distribution._discrete import Bernoulli as Bernoulli
from jitgraph.distribution._gamma_family import Beta as Beta
from jitgraph.distribution._discrete import Categorical as Categorical
from jitgraph.distribution._transforms import ChainTransform as ChainTransform
from jitgraph.distribution._gamma_family import Dirichlet as Dirichlet
from jitgraph.distribution._base import Distribution as Distribution
from jitgraph.distribution._transforms import ExpTransform as ExpTransform
from jitgraph.distribution._gamma_family import Exponential as Exponential
from jitgraph.distribution._gamma_family import Gamma as Gamma
from jitgraph.distribution._derived import Independent as Independent
from jitgraph.distribution._joint_transforms import IndependentTransform as IndependentTransform
from jitgraph.distribution._continuous import Laplace as Laplace
from jitgraph.distribution._derived import LogNormal as LogNormal
from jitgraph.distribution._discrete import Multinomial as Multinomial
from jitgraph.distribution._continuous import MultivariateNormal as MultivariateNormal
from jitgraph.distribution._continuous import Normal as Normal
from jitgraph.distribution._transforms import PowerTransform as PowerTransform
from jitgraph.distribution._joint_transforms import ReshapeTransform as ReshapeTransform
from jitgraph.distribution._transforms import SigmoidTransform as SigmoidTransform
from jitgraph.distribution._joint_transforms import SoftmaxTransform as SoftmaxTransform
from jitgraph.distribution._joint_transforms import StackTransform as StackTransform
from jitgraph.distribution._joint_transforms import StickBreakingTransform as StickBreakingTransform
from jitgraph.distribution._transforms import TanhTransform as TanhTransform
from jitgraph.distribution._transforms import Transform as Transform
from jitgraph.distribution._transforms import TransformedDistribution as TransformedDistribution
from jitgraph.distribution._continuous import Uniform as Uniform
from jitgraph.distribution._base import kl_divergence as kl_divergence
from jitgraph.distribution._base import register_kl as register_kl
__all__ = ['AbsTransform', 'AffineTransform', 'Bernoulli', 'Beta', 'Categorical', 'ChainTransform', 'Dirichlet', 'Distribution', 'ExpTransform', 'Exponential', 'Gamma', 'Independent', 'IndependentTransform', 'Laplace', 'LogNormal', 'Multinomial', 'MultivariateNormal', 'Normal', 'PowerTransform', 'ReshapeTransform', 'SigmoidTransform', 'SoftmaxTransform', 'StackTransform', 'StickBreakingTransform', 'TanhTransform', 'Transform', 'TransformedDistribution', 'Uniform', 'kl_divergence', 'register_kl']
