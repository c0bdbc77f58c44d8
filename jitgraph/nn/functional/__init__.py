"""The computations of the layers, as functions of tensors."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.nn.functional import (
    _activations,
    _attention,
    _class_losses,
    _conv,
    _ctc,
    _dropout,
    _embedding_losses,
    _ids,
    _linear,
    _losses,
    _norms,
    _padding,
    _patches,
    _pooling,
    _resize,
    _shuffles,
    _warping,
)

__all__ = _api.export(globals())
