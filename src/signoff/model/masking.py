"""Sensitive arguments: shown as salted hashes, and blanked wherever else they turn up."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from pydantic import Field

from signoff.model.errors import SignoffError
from signoff.model.kinds import calls_in
from signoff.model.values import Frozen, Json, JsonObject, fingerprint

BLANK = "[masked "
MASK = "[masked:"
_FIELD = re.compile("[a-z_]*")
_SHORTEST_HIDDEN = 6  # a shorter value, such as a PIN, would also blank out parts of amounts and ids
_MOST_HIDDEN = 200


class Masking(Frozen):
    """With no `names` and nothing `nested`, it changes nothing."""

    names: tuple[str, ...] = ()
    salt: str = ""
    texts: tuple[str, ...] = ()
    under: str | None = None  # the argument that lists a plan's or a question's calls
    nested: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # their sensitive names, by action

    def covering(self, names: Collection[str], salt: str, *spellings: JsonObject) -> "Masking":
        """Also hide these arguments. Earlier secrets stay hidden, since a revision inherits text."""
        if not (every := sorted({*self.names, *names})):
            return self
        found = {text for args in spellings for name in every for text in _texts(args.get(name))}
        texts = sorted({*self.texts, *found}, key=lambda text: (-len(text), text))
        if len(texts) > _MOST_HIDDEN:
            raise SignoffError(
                "too_large", f"Sensitive arguments may hold at most {_MOST_HIDDEN} values in all."
            )
        return Masking(names=tuple(every), salt=self.salt or salt, texts=tuple(texts))

    def covering_calls(
        self, under: str, sensitive: Mapping[str, Collection[str]], salt: str, *spellings: JsonObject
    ) -> "Masking":
        made = self
        for _, action, args in (call for spelling in spellings for call in calls_in(spelling, under)):
            own = made.of_call(action).covering(sensitive.get(action, ()), salt, args)
            if own.names:
                nested = made.nested | {action: own.names}
                made = Masking(salt=own.salt, texts=own.texts, under=under, nested=nested)
        return made

    def of_call(self, action: str) -> "Masking":
        """For a proposal that is made of one of the calls."""
        return Masking(names=self.nested.get(action, ()), salt=self.salt, texts=self.texts)

    def args(self, real: JsonObject) -> JsonObject:
        """Only sensitive arguments change, so a requester can't hide another one by its choice of secret."""
        shown = {name: self._mask(value) if name in self.names else value for name, value in real.items()}
        return self._with_calls(shown, lambda action, args: self.of_call(action).args(args))

    def unmasked(self, sent: JsonObject, real: JsonObject) -> JsonObject:
        """A mask that is sent back stands for the value behind it, also in a step that has moved."""

        def in_call(action: str, args: JsonObject) -> JsonObject:
            for _, other, known in calls_in(real, self.under):
                args = self.of_call(action).unmasked(args, known) if other == action else args
            return args

        kept = (name for name in self.names if name in real and sent.get(name) == self._mask(real[name]))
        return self._with_calls(sent | {name: real[name] for name in kept}, in_call)

    def _with_calls(self, args: JsonObject, change: Callable[[str, JsonObject], JsonObject]) -> JsonObject:
        changed = {index: change(action, own) for index, action, own in calls_in(args, self.under)}
        if not (self.under and changed):
            return args
        items = enumerate(args[self.under])
        return args | {
            self.under: [item | {"args": changed[n]} if n in changed else item for n, item in items]
        }

    def hide(self, value: Json) -> Json:
        if not self.texts:
            return value
        if isinstance(value, dict):
            # A plain lower-case key is a field's name, and a secret must not be able to rename `summary`.
            return {k if _FIELD.fullmatch(k) else self.hide(k): self.hide(item) for k, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        if isinstance(value, str):
            for text in self.texts:
                if text in value:
                    value = value.replace(text, self._blank(text))
            return value
        return self._blank(str(value)) if type(value) in (int, float) and str(value) in self.texts else value

    def error(self, error: SignoffError) -> SignoffError:
        return SignoffError(error.code, self.hide(error.detail), self.hide(error.errors))

    def _blank(self, text: str) -> str:
        """Each secret has its own tag, so that two different values never look alike on a card."""
        return f"{BLANK}{fingerprint([self.salt, text])[-5:]}]"

    def _mask(self, value: Json) -> str:
        return f"{MASK}{fingerprint([self.salt, value])[-32:]}]"


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif len(text := str(value)) >= _SHORTEST_HIDDEN and text not in BLANK:
        yield from (text, repr(text)[1:-1])  # an exception's text has the value with escapes
