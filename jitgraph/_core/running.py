"""Which layer is running, as the frames of a stack tell it."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from types import FrameType

LAYER_NOTE = "  in the layer "


def running_layer(frames: Iterable[FrameType]) -> tuple[str, object]:
    """The innermost layer whose method one of `frames` runs, outermost first, and its path in the outermost layer."""
    path: list[str] = []
    layer = None
    for frame in frames:
        inner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        if inner is not layer and hasattr(type(inner), "named_sublayers"):
            path, layer = [] if layer is None else path + _path_in(layer, inner), inner
    return ".".join(path), layer


def stack_of(frame: FrameType) -> list[FrameType]:
    """The frames that lead to `frame`, outermost first."""
    return [outer for outer, _ in traceback.walk_stack(frame)][::-1]


def note_layer(error: BaseException) -> None:
    """Name, once, the sublayer that raised the error which the caller has caught."""
    notes = vars(error).get("__notes__", [])
    if not any(str(note).startswith(LAYER_NOTE) for note in notes):
        inside = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        path, layer = running_layer([*stack_of(sys._getframe(1)), *inside])
        if path and not any(type(text) is str and f" in {path}:" in text for text in error.args):
            # Not by `add_note`, which a frozen dataclass refuses.
            vars(error)["__notes__"] = [*notes, f"{LAYER_NOTE}{path} ({type(layer).__name__})"]


def _path_in(parent: object, layer: object) -> list[str]:
    """The shortest path from `parent`; the class, if it is not registered there."""
    pending, seen = [(list[str](), parent)], set()
    for path, holder in pending:
        for name, child in vars(holder).get("_sub_layers", {}).items():
            if child is layer:
                return [*path, name]
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                pending.append(([*path, name], child))
    return [type(layer).__name__]
