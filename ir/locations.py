"""The user's lines and names, as messages and listings show them."""

from __future__ import annotations

import os

from jitgraph.ir.graph import Location


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)


def short_location(location: Location | None) -> str:
    if location is None or not location.file:
        return ""
    return f"{printable(os.path.basename(location.file))}:{location.line}"
