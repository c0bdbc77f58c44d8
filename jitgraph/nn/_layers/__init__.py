"""The layers, by family. Importing a file declares its names.

Nothing here reads some of their attributes, such as `_weight_attr`. They are kept for libraries written for Paddle.
"""

# ruff: noqa: F401
from jitgraph.nn._layers import (
    activations,
    attention,
    cells,
    containers,
    conv,
    dropout,
    linear,
    losses,
    norms,
    pooling,
    recurrent,
    shapes,
    sync_norm,
    transformer,
)
