"""A `cached_property` that a forked child can still use."""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11 holds one lock for all instances while it computes, which a child inherits held."""

        def __init__(self, function):
            super().__init__(function)
            self.lock = nullcontext()
