"""How a caller lets a compiled program overwrite an argument.

An array that is passed as it is never changes. In its place the caller may pass a loan, the tuple `(holder, known)`:
the argument is `holder.data`, and the caller knows of `known` references to the holder, such as an attribute of a
tensor and a variable of its own. If those are all, and only the holder refers to the array, the program may use it.

Only references that objects and variables own are counted. What the interpreter's stack holds during a call changes
from one Python to the next, and it holds nothing here but the tuple. Too low a `known` only costs a copy.
"""

from __future__ import annotations

from typing import Protocol, TypeAlias

from jitgraph.ir.types import Array


class Holder(Protocol):
    @property
    def data(self) -> Array: ...


Loan: TypeAlias = tuple[Holder, int]


def loan_source(holder: str, owners: int) -> str:
    """Python source for a loan of the holder that this expression gives, and that `owners` objects refer to."""
    return f"({holder}, {owners + holder.isidentifier()})"


def array_of(argument: Array | Loan) -> Array:
    return argument[0].data if isinstance(argument, tuple) else argument
