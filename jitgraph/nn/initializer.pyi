# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.nn._initializers import Assign as Assign
from jitgraph.nn._initializers import Bilinear as Bilinear
from jitgraph.nn._initializers import Constant as Constant
from jitgraph.nn._initializers import Dirac as Dirac
from jitgraph.nn._initializers import Initializer as Initializer
from jitgraph.nn._initializers import KaimingNormal as KaimingNormal
from jitgraph.nn._initializers import KaimingUniform as KaimingUniform
from jitgraph.nn._initializers import Normal as Normal
from jitgraph.nn._initializers import Orthogonal as Orthogonal
from jitgraph.nn._initializers import TruncatedNormal as TruncatedNormal
from jitgraph.nn._initializers import Uniform as Uniform
from jitgraph.nn._initializers import XavierNormal as XavierNormal
from jitgraph.nn._initializers import XavierUniform as XavierUniform
from jitgraph.nn._initializers import calculate_gain as calculate_gain
from jitgraph.nn._initializers import set_global_initializer as set_global_initializer
__all__ = ['Assign', 'Bilinear', 'Constant', 'Dirac', 'Initializer', 'KaimingNormal', 'KaimingUniform', 'Normal', 'Orthogonal', 'TruncatedNormal', 'Uniform', 'XavierNormal', 'XavierUniform', 'calculate_gain', 'set_global_initializer']
