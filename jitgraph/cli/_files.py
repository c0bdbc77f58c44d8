"""The files that commands write."""

from __future__ import annotations

import os

from jitgraph._core.files import replacing
from jitgraph.cli._errors import UsageError
from jitgraph.jit._saving.file import SUFFIX


def require_writable(path: str | None) -> None:
    """Refuse a mistaken output now, rather than after a long run or by losing the user's source."""
    if path is None:
        return
    if not path or os.path.isdir(path) or path.endswith(os.sep):
        raise UsageError(f"cannot write {path!r}: give the name of a file")
    if os.path.exists(path) and path.endswith((".py", ".npy", SUFFIX)):
        raise UsageError(f"will not write over {path}, which looks like an input; choose another name")
    folder = os.path.dirname(os.path.abspath(path))
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path}: there is no folder {folder}")


def write_text(path: str, text: str) -> None:
    try:
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
