"""The layers, by family. Importing a file declares its names."""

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
