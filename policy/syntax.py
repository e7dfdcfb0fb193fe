"""Turn `and`, `or`, `not` and `not in`, at Python's precedence, into plain CEL."""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""
      \s+ | //[^\n]*
    | (?P<token>
          (?i:b?r|rb) (?: \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
        | (?i:b)? (?: \"\"\"(?:\\.|.)*?\"\"\" | '''(?:\\.|.)*?''' )
        | (?i:b)? (?: "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
        | 0[xX][0-9a-fA-F]+[uU]? | [0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?[uU]?
        | \w+ | && | \|\| | [<>=!]= | .
      )
    """,
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"and": "&&", "or": "||"}
_ENDS_AN_OPERAND = {"&&", "||", "?", ":", ",", ")", "]", "}"}


def tokens(source: str) -> list[str]:
    return [match["token"] for match in _TOKEN.finditer(source) if match["token"]]


def conjuncts(source: str) -> list[str]:
    """The parts that must all hold; the whole, if it has an `or` or a `?` outside brackets."""
    parts, start, depth = list[str](), 0, 0
    for match in _TOKEN.finditer(source):
        word = match["token"]
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth == 0 and word in ("or", "||", "?"):
            return [source]
        if depth == 0 and word in ("and", "&&"):
            parts, start = [*parts, source[start : match.start()]], match.end()
    return [*parts, source[start:]]


@dataclass
class _Operand:
    """The operand being read inside one pair of brackets."""

    start: int
    negations: int = 0


def plain_cel(source: str) -> list[str]:
    """`not` reaches to the end of its operand, so `not x == "a"` is `!(x == "a")`."""
    words = tokens(source)
    out: list[str] = []
    nesting = [_Operand(0)]
    for index, word in enumerate(words):
        is_field = out[-1:] == ["."]
        token = word if is_field else _WORDS.get(word, word)
        operand = nesting[-1]
        if token == "not" and not is_field:
            at = operand.start if words[index + 1 : index + 2] == ["in"] else len(out)
            out[at:at] = ["!", "("]
            operand.negations += 1
        elif token in _ENDS_AN_OPERAND:
            out += [")"] * operand.negations + [token]
            nesting[-1] = _Operand(len(out))
            if token in ")]}" and len(nesting) > 1:
                nesting.pop()
        else:
            out.append(token)
            if token in ("(", "[", "{"):
                nesting.append(_Operand(len(out)))
    return out + [")"] * nesting[-1].negations
