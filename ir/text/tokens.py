"""The words of the IR's text form."""

from __future__ import annotations

import re
from typing import NamedTuple

from jitgraph.ir.graph import Location

_TOKEN = re.compile(
    r"""(?P<space>[ \t\r\ufeff]+)
      | (?P<newline>(?:\#[^\n]*)?(?:\n|\Z))
      | (?P<value>%[\w.]+)
      | (?P<number>[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)
      | (?P<word>[^\W\d]\w*)
      | (?P<string>"(?:[^"\\\n]|\\.)*")
      | (?P<object><[\w.]*>)
      | (?P<mark>\.\.\.|[-+*@=:,()\[\]{}])
      | (?P<stray>.)""",
    re.VERBOSE,
)
_LOCATION = re.compile(r"# (.+?):([0-9]{1,9})(?: in (.+?))?(, backward)?\s*")


class ParseError(ValueError):
    """Text is not a valid program."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


class Token(NamedTuple):
    kind: str
    text: str
    line: int

    def __str__(self) -> str:
        return {"newline": "the end of the line", "end": "the end of the text"}.get(self.kind) or repr(self.text[:40])


class Tokens:
    """A cursor over the tokens of a text. Blank lines, and line breaks after a comma, are left out."""

    def __init__(self, text: str) -> None:
        self.tokens: list[Token] = []
        self.position = 0
        line = 1
        for match in _TOKEN.finditer(text):
            kind = str(match.lastgroup)
            continues = not self.tokens or self.tokens[-1].kind == "newline" or self.tokens[-1].text in ",(["
            if kind != "space" and not (kind == "newline" and continues):
                self.tokens.append(Token(kind, match.group(), line))
            line += kind == "newline" and match.group().endswith("\n")
        self.tokens.append(Token("end", "", self.tokens[-1].line if self.tokens else 1))

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def error(self, problem: str) -> ParseError:
        return ParseError(self.peek().line, problem)

    def expected(self, what: str) -> ParseError:
        return self.error(f"expected {what}, but found {self.peek()}")

    def accept(self, text: str) -> bool:
        found = self.peek().text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(repr(text))

    def take(self, kind: str, what: str) -> str:
        token = self.peek()
        if token.kind != kind:
            raise self.expected(what)
        self.position += 1
        return token.text

    def end_line(self) -> Location | None:
        """Pass the end of a line, and give the location that its comment names."""
        match = _LOCATION.fullmatch(self.take("newline", "the end of the line"))
        return Location(match[1], int(match[2]), "", match[3] or "", bool(match[4])) if match else None

    def at_header(self) -> bool:
        """Whether this line opens a region."""
        ahead = 0
        while self.peek(ahead + 1).kind not in ("newline", "end"):
            ahead += 1
        return self.peek().kind == "word" and self.peek(ahead).text == ":"
