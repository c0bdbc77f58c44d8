# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.optimizer._adaptive import Adadelta as Adadelta
from jitgraph.optimizer._adaptive import Adagrad as Adagrad
from jitgraph.optimizer._adam import Adam as Adam
from jitgraph.optimizer._adam import AdamW as AdamW
from jitgraph.optimizer._adaptive import Adamax as Adamax
from jitgraph.optimizer._lbfgs import LBFGS as LBFGS
from jitgraph.optimizer._adaptive import Lamb as Lamb
from jitgraph.optimizer._descent import Momentum as Momentum
from jitgraph.optimizer._base import Optimizer as Optimizer
from jitgraph.optimizer._adaptive import RAdam as RAdam
from jitgraph.optimizer._descent import RMSProp as RMSProp
from jitgraph.optimizer._descent import SGD as SGD
from jitgraph.optimizer import lr as lr
__all__ = ['Adadelta', 'Adagrad', 'Adam', 'AdamW', 'Adamax', 'LBFGS', 'Lamb', 'Momentum', 'Optimizer', 'RAdam', 'RMSProp', 'SGD', 'lr']
