"""Learning-rate schedules. Pass one to an optimizer as its rate, and call its `step` after each epoch or batch."""

# ruff: noqa: F401
from jitgraph import _api
from jitgraph.optimizer import _cycles, _schedules

__all__ = _api.export(globals())
