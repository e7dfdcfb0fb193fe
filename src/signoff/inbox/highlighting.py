"""Find a text's language, and the kinds of its tokens. It gives only positions, so it alters nothing."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PureWindowsPath
from time import thread_time

from pygments import lexers, token
from pygments.lexer import Lexer
from pygments.util import ClassNotFound

from signoff.card_layout.texts import Text

Span = tuple[int, int, str]  # its start and end in a line, and its CSS class

_CLASSES = {
    token.Comment: "c",
    token.Keyword: "k",
    token.Operator.Word: "k",
    token.Name.Tag: "k",
    token.Name.Builtin: "k",
    token.Name.Function: "f",
    token.Name.Class: "f",
    token.String: "s",
    token.Number: "n",
    token.Generic.Inserted: "s",
    token.Generic.Deleted: "n",
}
# A requester chooses the file's name. That must not reach a little-used lexer, whose patterns may be slow.
_BY_FILE_NAME = (
    "bash c cpp csharp css diff docker go html ini java javascript json kotlin make markdown php powershell"
    " python ruby rust sql terraform toml tsx typescript xml yaml"
)
_LONGEST_LINE = 1000


def lexer_for(text: Text) -> Lexer | None:
    if text.language:
        return _named(text.language)
    return _for_file(PureWindowsPath(text.file_name[-200:]).name) if text.file_name else None


@lru_cache(100)
def _named(language: str) -> Lexer | None:
    """A media type that Pygments doesn't list often ends in the language's name, as application/sql does."""
    with suppress(ClassNotFound):
        return lexers.get_lexer_for_mimetype(language)
    with suppress(ClassNotFound):
        return lexers.get_lexer_by_name(language.rpartition("/")[2].removeprefix("x-"))
    return None


@lru_cache(1000)
def _for_file(name: str) -> Lexer | None:
    for _, aliases, patterns, _ in lexers.get_all_lexers(plugins=False):
        if (
            aliases
            and aliases[0] in _BY_FILE_NAME.split()
            and any(map(PureWindowsPath(name or "-").match, patterns))
        ):
            return _named(aliases[0])
    return None


@dataclass
class Highlighter:
    """One for each page. When its time is used up, the rest of the page's code is plain."""

    seconds_left: float = 0.2

    def spans(self, lexer: Lexer, source: str, lines: int) -> list[list[Span]]:
        """For each of the first `lines` lines, as far as it gets."""
        wanted, found = source.split("\n")[:lines], list[list[Span]]([[]])
        if self.seconds_left <= 0 or any(len(line) > _LONGEST_LINE for line in wanted):
            return []
        column, deadline = 0, thread_time() + self.seconds_left
        for _, kind, value in lexer.get_tokens_unprocessed("\n".join(wanted) + "\n"):
            name = _class_of(kind)
            for index, part in enumerate(value.split("\n")):
                if index:
                    found.append([])
                    column = 0
                if name and part:
                    found[-1].append((column, column + len(part), name))
                column += len(part)
            if "\n" in value and thread_time() > deadline:
                break
        self.seconds_left = deadline - thread_time()
        return found


@lru_cache(1000)
def _class_of(kind: token._TokenType) -> str:
    return next((name for general, name in _CLASSES.items() if kind[: len(general)] == general), "")
