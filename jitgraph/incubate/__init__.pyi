# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.incubate import autograd as autograd
from jitgraph._tensor.segments import graph_send_recv as graph_send_recv
from jitgraph.incubate import nn as nn
from jitgraph.incubate import optimizer as optimizer
__all__ = ['autograd', 'graph_send_recv', 'nn', 'optimizer']
