"""One call of a compiled function."""

from __future__ import annotations

import inspect
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitgraph.ir.types import CompileError
from jitgraph.jit._errors import Line
from jitgraph.jit._rewrite import Unconvertible, rewritten_source
from jitgraph.jit._rewrite.traced import for_tracing


class Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    specs: Sequence[Any] | None = None
    is_shared: bool = False  # other functions with the same code may use the program
    starts: int = 0  # how many programs have stopped on it

    @property
    def plain(self) -> Any:
        """The function under any method binding."""
        return getattr(self.function, "__func__", self.function)

    @property
    def line(self) -> Line:
        code = getattr(inspect.unwrap(self.plain), "__code__", None)  # not a decorator's
        name = getattr(self.plain, "__qualname__", type(self.plain).__name__).rpartition("<locals>.")[2]
        return Line(code.co_filename, code.co_firstlineno, name) if code else Line("<unknown>", 0, name)

    def rewritten_source(self) -> str:
        """The source of the function, as it is rewritten for tracing."""
        if not isinstance(self.plain, types.FunctionType):
            raise TypeError(f"{self.function!r} is not a Python function")
        try:
            return rewritten_source(self.plain, for_tracing)
        except Unconvertible as problem:
            raise CompileError(f"`{self.plain.__qualname__}` cannot be compiled: {problem}") from None

    def parameter_names(self) -> list[str]:
        """The name of each positional argument."""
        code = getattr(self.plain, "__code__", None)
        names = list(code.co_varnames[: code.co_argcount]) if code else []
        names = names[isinstance(self.function, types.MethodType) :]
        return [names[index] if index < len(names) else f"args[{index}]" for index in range(len(self.args))]
