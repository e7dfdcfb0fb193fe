"""Find every command of a bash line, and the files that it redirects.

It accepts only the syntax that it lists. Anything else, and any byte that the parser has passed over, makes
the line unknown. So where tree-sitter and bash disagree, the result is a question to a person.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from signoff.shell.wrappers import SHELLS, script_of, wrapped

MOST_BYTES = 64_000
_DEEPEST = 100
_GROUPS = (
    "program",
    "list",
    "pipeline",
    "subshell",
    "compound_statement",
    "negated_command",
    "redirected_statement",
)
_SIGNS = ("&&", "||", ";", "|", "|&", "&", "(", ")", "{", "}", "!", "\n")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_HARMLESS_VARIABLE = re.compile(r"LANG|LC_[A-Z]+|TZ|NO_COLOR|CI")
_KEYWORDS = re.compile(
    r"[!{}]|\[\[|\]\]|if|then|else|elif|fi|case|esac|for|select|while|until|do|done|in|function|coproc"
)
_PIECE = re.compile(
    r"""'(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\$`]|\\.|\$(?=["|)/ ]))*)"
      | \\(?P<escaped>[^\n])
      | (?P<bare>(?:[^\s'"\\$`;&|<>()*?\[{}~]|\{\}|(?<=[\w^])~)+)""",
    re.VERBOSE | re.DOTALL,
)
_BETWEEN_WORDS = re.compile(rb"[ \t]+(\\\n[ \t]*)*")
_BETWEEN_COMMANDS = re.compile(rb"([ \t\n]|(?<=[ \t])\\\n)*")


@dataclass(frozen=True)
class SimpleCommand:
    program: str
    args: tuple[str, ...]


@dataclass
class ShellLine:
    """A wrapper such as `sudo` is a command, and so is what it runs."""

    commands: list[SimpleCommand] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # what can't be known, in words


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def parse_line(text: str) -> ShellLine:
    found = ShellLine()
    _read(text, found, 0)
    return found


def _read(text: str, found: ShellLine, depth: int) -> None:
    source = text.encode(errors="replace")
    if len(source) > MOST_BYTES:
        found.unknown.append(f"it is longer than {MOST_BYTES:,} bytes")
        return
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ufeff]", text):
        found.unknown.append("it has a control character")
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        found.unknown.append("it is not valid bash")
    walk = _Walk(source, found)
    walk.check_gap(0, root.start_byte, _BETWEEN_COMMANDS)
    walk.check_gap(root.end_byte, len(source), _BETWEEN_COMMANDS)
    walk.statement(root, depth)


@dataclass
class _Walk:
    source: bytes
    found: ShellLine

    def statement(self, node: Node, depth: int) -> None:
        if depth > _DEEPEST:
            self.found.unknown.append("it is nested too deeply")
        elif node.type == "command":
            self._command(node, depth)
        elif node.type in _REDIRECTS:
            self._redirect(node, depth)
        elif node.type in _GROUPS:
            self._check_gaps(node, _BETWEEN_COMMANDS)
            for child in node.children:
                self.statement(child, depth + 1)
        elif node.type == "comment":
            if self.source[node.start_byte - 1 : node.start_byte] not in b" \t\n":
                self._unknown(node)
        elif node.type not in _SIGNS or (
            node.type in "{!" and self.source[node.end_byte :][:1] not in b" \t\n"
        ):
            self._unknown(node, depth)

    def _command(self, node: Node, depth: int) -> None:
        words = []
        for one, other in pairwise(node.children):
            touches = one.end_byte == other.start_byte and self.source[other.start_byte :][:1] in (b"<", b">")
            if not touches or self._text(one).isdigit():
                self.check_gap(one.end_byte, other.start_byte, _BETWEEN_WORDS)
        for child in node.children:
            if child.type in _REDIRECTS:
                self._redirect(child, depth)
            elif child.type == "variable_assignment":
                name, _, value = self._text(child).partition("=")
                if not (_HARMLESS_VARIABLE.fullmatch(name) and re.fullmatch(r"[\w.-]*", value)):
                    self._unknown(child, depth)
            else:
                words.append(self._word(child, depth))
        if not words or _KEYWORDS.fullmatch(words[0]) or "=" in words[0]:
            self._unknown(node)
        self._add(words, depth)

    def _add(self, words: list[str], depth: int) -> None:
        if not words or depth > _DEEPEST:
            self.found.unknown.append("it has a command that can't be told")
            return
        self.found.commands.append(SimpleCommand(words[0], tuple(words[1:])))
        inner, why = wrapped(words)
        self.found.unknown += [why] if why else []
        for each in inner:
            self._add(each, depth + 1)
        if (script := script_of(words)) is not None:
            _read(script, self.found, depth + 10)
        elif words[0].rpartition("/")[2] in SHELLS and (len(words) == 1 or words[1].startswith("-")):
            self.found.unknown.append(f"{words[0]} may take its commands from its input")

    def _redirect(self, node: Node, depth: int) -> None:
        parts = [child for child in node.children if child.type != "file_descriptor"]
        sign, targets = parts[0].type, parts[1:]
        if node.type == "heredoc_redirect":
            return self._here_document(node, targets, depth)
        names = [self._word(each, depth) for each in targets]
        descriptor = self.source[node.start_byte : parts[0].start_byte]
        if len(names) != 1 or not re.fullmatch(rb"[0-9]?", descriptor):
            return self._unknown(node)  # bash takes any further word as an argument
        self.check_gap(parts[0].end_byte, targets[0].start_byte, re.compile(rb"[ \t]*"))
        if not (
            sign == "<<<" or names[0] == "/dev/null" or (sign in (">&", "<&") and names[0] in ("0", "1", "2"))
        ):
            if sign == ">&" or sign == "<&" or names[0].startswith(("/dev/tcp/", "/dev/udp/")):
                self._unknown(node)
            (self.found.reads if sign == "<" else self.found.writes).append(names[0])
        return None

    def _here_document(self, node: Node, parts: list[Node], depth: int) -> None:
        """It works out where bash would end the text, and requires that the parser agrees."""
        start, end = (parts[0], parts[-1]) if parts else (node, node)
        named = re.fullmatch(r"""(['"]?)(\w+)\1""", self._text(start))
        line_end = self.source.find(b"\n", start.end_byte)
        body = self.source[line_end + 1 : end.start_byte].decode(errors="replace")
        rest = [each for each in parts[1:-1] if each.type != "heredoc_body"]
        edges = [start.end_byte, *(at for each in rest for at in (each.start_byte, each.end_byte)), line_end]
        is_as_in_bash = (
            named
            and node.children[0].type == "<<"
            and self._text(end) == named[2]
            and self.source[end.start_byte - 1 : end.end_byte + 1].strip(b"\n") == named[2].encode()
            and named[2] not in body.split("\n")
            and (named[1] or not re.search(r"[$`\\]", body))
            and edges == sorted(edges)
            and not any(
                self.source[one:other].strip(b" \t")
                for one, other in zip(edges[::2], edges[1::2], strict=True)
            )
            and not re.search(rb"[\\#]|<<", self.source[start.end_byte : line_end])
        )
        for each in parts[1:-1]:
            if each in rest:
                self.statement(each, depth + 1)
            elif not is_as_in_bash:
                self._unknown(each, depth)
        if not is_as_in_bash:
            self._unknown(node)

    def _word(self, node: Node, depth: int) -> str:
        """Its value; or its text, if it has a variable, a substitution or a pattern."""
        text = self._text(node)
        pieces = list(_PIECE.finditer(text))
        if text and sum(len(piece[0]) for piece in pieces) == len(text) and not text.startswith("#"):
            return "".join(map(_unquoted, pieces))
        self._unknown(node, depth)
        return text

    def _unknown(self, node: Node, depth: int | None = None) -> None:
        """With a `depth`, the commands inside it are listed too."""
        text = self._text(node)
        self.found.unknown.append(
            f"`{text if len(text) <= 60 else text[:60] + '…'}` can't be known without running it"
        )
        for inner in _commands_in(node) if depth is not None else ():
            self.statement(inner, (depth or 0) + 1)

    def _check_gaps(self, node: Node, allowed: re.Pattern[bytes]) -> None:
        for one, other in pairwise(node.children):
            self.check_gap(one.end_byte, other.start_byte, allowed)
            is_redirected = other.type in _REDIRECTS and node.type == "redirected_statement"
            if (
                is_redirected
                and one.end_byte == other.start_byte
                and self.source[other.start_byte] not in b"<>&"
            ) or (
                is_redirected and b"\n" in self.source[one.end_byte : other.start_byte].replace(b"\\\n", b"")
            ):
                self._unknown(other)

    def check_gap(self, start: int, end: int, allowed: re.Pattern[bytes]) -> None:
        if not allowed.fullmatch(self.source, start, end):
            self.found.unknown.append("bash may split it into other words")

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")


def _unquoted(piece: re.Match[str]) -> str:
    if piece.lastgroup == "double":
        return re.sub(r'\\([$`"\\\n])', lambda found: found[1].strip("\n"), piece["double"])
    return piece[piece.lastgroup or 0]


def _commands_in(node: Node) -> Iterator[Node]:
    left = node.children[::-1]
    while left:
        if (child := left.pop()).type in ("command", "file_redirect"):
            yield child
        else:
            left += child.children[::-1]
