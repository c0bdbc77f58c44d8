"""Finds what `FILE:NAME` names, and pairs it with the `--input` arguments."""

from __future__ import annotations

import difflib
import inspect
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jitgraph
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.tensor import Tensor
from jitgraph.cli._errors import UsageError
from jitgraph.cli._inputs import Input, Literal, Spec
from jitgraph.cli._scripts import import_file
from jitgraph.ir.builder import user_location
from jitgraph.jit._saving import file as saved_file

if TYPE_CHECKING:
    from jitgraph.jit._dispatch.inspect import TracedProgram


class Target(NamedTuple):
    function: Callable[..., Any]
    name: str
    inputs: Sequence[Input]

    @property
    def specs(self) -> list[Any]:
        """The inputs as an `input_spec`."""
        return [
            given.value
            if isinstance(given, Literal)
            else jitgraph.static.InputSpec(list(given.shape), given.dtype.name)
            for given in self.inputs
        ]

    def trace(self) -> TracedProgram:
        from jitgraph.jit._dispatch.inspect import trace_calling_back

        traced, command = trace_calling_back(self.function, *self.specs), user_location()
        for node in traced.region.walk():  # a model made only of our layers has no line but the command's
            if node.location and command and node.location[:2] == command[:2]:
                node.location = node.location._replace(file="", line=0)
        return traced


def split_target(text: str) -> tuple[str, str | None]:
    """The file, and the name if there is one. A path may itself hold a colon, and `FILE::NAME` is accepted."""
    path, colon, name = text.rpartition(":")
    return (path.removesuffix(":"), name.strip()) if colon and not os.path.isfile(text) else (text, None)


def is_saved_program(text: str) -> bool:
    """Whether `text` is a saved program or its prefix, or at least is meant as one."""
    path = saved_file.locate(text)
    try:
        with open(path, "rb") as file:
            start = file.read(len(saved_file.MAGIC))
    except (OSError, ValueError):
        return text.endswith(saved_file.SUFFIX)
    return path.endswith(saved_file.SUFFIX) or start == saved_file.MAGIC or saved_file.is_paddle_program(start)


def read_saved(text: str) -> dict[str, saved_file.Saved]:
    try:
        return saved_file.read(text)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None


def load_target(text: str, inputs: Sequence[Input], *, to_call: bool = True) -> Target:
    """With no `inputs`, those of the function's `input_spec` serve."""
    path, name = split_target(text)
    if not name or not path:
        raise UsageError(f"{text!r} must be FILE:NAME, such as model.py:Net")
    found: Any = import_file(path)
    for part in unicodedata.normalize("NFKC", name).split("."):  # as Python normalises identifiers
        owner = _instance(found, name)
        if not hasattr(owner, part):
            raise UsageError(f"{path} has no {name!r}{_suggestion(part, owner)}")
        found = getattr(owner, part)
    found = _instance(found, name)
    if not callable(found):
        raise UsageError(f"{name} is a {type(found).__name__}, but must be a function, a Layer or a Layer class")
    called = found.forward if isinstance(found, jitgraph.nn.Layer) else found
    inputs = inputs or [_from_spec(spec) for spec in getattr(called, "_input_spec", None) or ()]
    if to_call:
        _require_arguments(called, name, inputs)
    return Target(found, name, inputs)


def _instance(found: Any, name: str) -> Any:
    if not isinstance(found, type):
        return found
    try:
        inspect.signature(found).bind()
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot make a {found.__name__} ({error}); make one in the file, and name that") from None
    return found()


def _suggestion(name: str, owner: Any) -> str:
    own = [key for key, item in getattr(owner, "__dict__", {}).items() if callable(item) and not key.startswith("_")]
    if inspect.ismodule(owner):
        own = [
            key
            for key in own
            if not (inspect.isroutine(item := vars(owner)[key]) or isinstance(item, type))
            or item.__module__ == owner.__name__
        ]
    if close := difflib.get_close_matches(name, own, 1):
        return f"; did you mean {close[0]!r}?"
    return f"; it has {', '.join(own[:8])}" if own else ""


def _require_arguments(function: Callable[..., Any], name: str, inputs: Sequence[Input]) -> None:
    try:
        inspect.signature(function).bind(*inputs)
    except ValueError:  # it has no signature to hold them against
        pass
    except TypeError as error:
        hint = "give one for each argument, as in --input 'float32[8,4]'"
        raise UsageError(f"{name} cannot be called with {len(inputs)} --input ({error}); {hint}") from None


def _from_spec(spec: Any) -> Input:
    if not isinstance(spec, jitgraph.static.InputSpec | Tensor):
        return Literal(spec)
    return Spec(to_numpy_dtype(spec.dtype), tuple(None if size is None or size < 0 else size for size in spec.shape))
