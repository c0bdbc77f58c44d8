# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.nn._layers.losses import BCELoss as BCELoss
from jitgraph.nn._layers.losses import BCEWithLogitsLoss as BCEWithLogitsLoss
from jitgraph.nn._layers.losses import CrossEntropyLoss as CrossEntropyLoss
from jitgraph.nn._layers.losses import KLDivLoss as KLDivLoss
from jitgraph.nn._layers.losses import L1Loss as L1Loss
from jitgraph.nn._layers.losses import MSELoss as MSELoss
from jitgraph.nn._layers.losses import MarginRankingLoss as MarginRankingLoss
from jitgraph.nn._layers.losses import NLLLoss as NLLLoss
from jitgraph.nn._layers.losses import SmoothL1Loss as SmoothL1Loss
__all__ = ['BCELoss', 'BCEWithLogitsLoss', 'CrossEntropyLoss', 'KLDivLoss', 'L1Loss', 'MSELoss', 'MarginRankingLoss', 'NLLLoss', 'SmoothL1Loss']
