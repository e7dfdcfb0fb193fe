"""Find the tokens of an expression, and turn its `and`, `or`, `not` and `not in` into plain CEL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""
      \s+ | //[^\n]*
    | (?P<token>
          (?i:b?r|rb) (?: \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
        | (?i:b)? (?: \"\"\"(?:\\.|.)*?\"\"\" | '''(?:\\.|.)*?''' )
        | (?i:b)? (?: "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
        | `[^`\n]*`
        | 0[xX][0-9a-fA-F]+[uU]? | [0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?[uU]?
        | \w+ | && | \|\| | [<>=!]= | .
      )
    """,
    re.VERBOSE | re.DOTALL,
)
_SIGNS = {"and": "&&", "or": "||"}
_OPENS, _CLOSES = ("(", "[", "{"), (")", "]", "}")
# CEL refuses a no-break space and its like between tokens, so only invalid CEL has one to replace.
_COMMENT_OR_ODD_SPACE = re.compile(r"(//[^\n]*)|[^\S \t\n\f\r]")


def token_spans(source: str) -> list[tuple[int, int]]:
    return [match.span() for match in _TOKEN.finditer(source) if match["token"]]


def tokens(source: str) -> list[str]:
    return [source[start:end] for start, end in token_spans(source)]


def field_name(token: str) -> str:
    """The name that a token after a dot selects. CEL puts a name such as x-id in backticks."""
    return token.strip("`")


def _roles(source: str) -> Iterator[tuple[str, int, int]]:
    """Each token with its span. `and` is given as `&&`, `or` as `||`, and a field's name as ".field"."""
    before = ""
    for start, end in token_spans(source):
        word = source[start:end]
        if word == "?" and before in (".", "[", "{", ","):  # this `?` marks an optional field
            continue
        before = ".field" if before == "." else _SIGNS.get(word, word)
        yield before, start, end


def reads(source: str, name: str) -> bool:
    """Whether the name is used as a variable, and not only as a field, in a string or in a comment."""
    return any(role == name for role, _, _ in _roles(source))


def conjuncts(source: str) -> list[str]:
    """The parts that must all hold; the whole, if it has an `or` or a `?` outside brackets."""
    parts, part_start, depth = list[str](), 0, 0
    for role, start, end in _roles(source):
        depth += (role in _OPENS) - (role in _CLOSES)
        if depth == 0 and role in ("||", "?"):
            return [source]
        if depth == 0 and role == "&&":
            parts, part_start = [*parts, source[part_start:start]], end
    return [*parts, source[part_start:]]


def one_line(source: str) -> str:
    """The expression without its comments, and without the line breaks between its tokens."""
    pieces, last_end = list[str](), 0
    for start, end in token_spans(source):
        gap = source[last_end:start]
        pieces += [" " if "\n" in gap else gap, source[start:end]]
        last_end = end
    return "".join(pieces[1:])


@dataclass
class _Operand:
    """The operand being read inside one pair of brackets."""

    start: int  # the index of its first token
    negations: int = 0


def plain_cel(source: str) -> str:
    """Edit the words where they stand, and leave the rest of the text as it is.

    They have Python's precedence: `not` reaches to the end of its operand, so `not x == 1` is `!(x == 1)`.
    """
    found = list(_roles(source))
    texts = [source[start:end] for _, start, end in found]
    nesting = [_Operand(0)]
    for index, (role, _, _) in enumerate(found):
        operand = nesting[-1]
        if role == "not":
            is_not_in = texts[index + 1 : index + 2] == ["in"]
            texts[index], opening = "", operand.start if is_not_in else index
            texts[opening] = "!(" + texts[opening]
            operand.negations += 1
        elif role in ("&&", "||", "?", ":", ",", *_CLOSES):
            texts[index - 1] += ")" * operand.negations
            texts[index], nesting[-1] = role, _Operand(index + 1)
            if role in _CLOSES and len(nesting) > 1:
                nesting.pop()
        elif role in _OPENS:
            nesting.append(_Operand(index + 1))
    if texts:
        texts[-1] += ")" * nesting[-1].negations
    pieces, last_end = list[str](), 0
    for text, (_, start, end) in zip(texts, found, strict=True):
        pieces += [_between_tokens(source[last_end:start]), text]
        last_end = end
    return "".join(pieces) + _between_tokens(source[last_end:])


def _between_tokens(gap: str) -> str:
    return _COMMENT_OR_ODD_SPACE.sub(lambda found: found[1] or " ", gap)
