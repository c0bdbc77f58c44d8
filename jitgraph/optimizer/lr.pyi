# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.optimizer._schedules import CosineAnnealingDecay as CosineAnnealingDecay
from jitgraph.optimizer._cycles import CosineAnnealingWarmRestarts as CosineAnnealingWarmRestarts
from jitgraph.optimizer._cycles import CyclicLR as CyclicLR
from jitgraph.optimizer._schedules import ExponentialDecay as ExponentialDecay
from jitgraph.optimizer._schedules import InverseTimeDecay as InverseTimeDecay
from jitgraph.optimizer._scheduler import LRScheduler as LRScheduler
from jitgraph.optimizer._schedules import LambdaDecay as LambdaDecay
from jitgraph.optimizer._schedules import LinearLR as LinearLR
from jitgraph.optimizer._schedules import LinearWarmup as LinearWarmup
from jitgraph.optimizer._schedules import MultiStepDecay as MultiStepDecay
from jitgraph.optimizer._schedules import MultiplicativeDecay as MultiplicativeDecay
from jitgraph.optimizer._schedules import NaturalExpDecay as NaturalExpDecay
from jitgraph.optimizer._schedules import NoamDecay as NoamDecay
from jitgraph.optimizer._schedules import OneCycleLR as OneCycleLR
from jitgraph.optimizer._schedules import PiecewiseDecay as PiecewiseDecay
from jitgraph.optimizer._schedules import PolynomialDecay as PolynomialDecay
from jitgraph.optimizer._schedules import ReduceOnPlateau as ReduceOnPlateau
from jitgraph.optimizer._schedules import StepDecay as StepDecay
__all__ = ['CosineAnnealingDecay', 'CosineAnnealingWarmRestarts', 'CyclicLR', 'ExponentialDecay', 'InverseTimeDecay', 'LRScheduler', 'LambdaDecay', 'LinearLR', 'LinearWarmup', 'MultiStepDecay', 'MultiplicativeDecay', 'NaturalExpDecay', 'NoamDecay', 'OneCycleLR', 'PiecewiseDecay', 'PolynomialDecay', 'ReduceOnPlateau', 'StepDecay']
