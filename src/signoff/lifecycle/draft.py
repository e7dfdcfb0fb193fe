"""The working copy of one transition. Only `move` changes a status, and it looks in the table."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from signoff.lifecycle.messages import Obstacle
from signoff.lifecycle.transitions import TRANSITIONS
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.model.kinds import Kind
from signoff.model.state import Attempt, AuditEvent, Sender, State, Status
from signoff.model.values import JsonObject

BY_SYSTEM = Sender()


@dataclass(frozen=True)
class Transition:
    state: State
    events: tuple[AuditEvent, ...] = ()
    refusal: SignoffError | None = None
    repeat: bool = False  # the sender had already said this
    attempt: Attempt | None = None  # the one call of the provider that the caller may now make
    successor: "Transition | None" = None
    children: "tuple[Transition, ...]" = ()


@dataclass
class Draft:
    state: State
    directory: Directory
    now: datetime
    events: list[AuditEvent] = field(default_factory=list)
    refusal: SignoffError | None = None
    repeat: bool = False
    attempt: Attempt | None = None
    successor: Transition | None = None
    children: list[Transition] = field(default_factory=list)

    def set(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def note(
        self, event: str, by: Sender = BY_SYSTEM, details: JsonObject | None = None, **data: Any
    ) -> None:
        said = {name: value for name, value in (details or {}).items() if value is not None}
        self.events.append(AuditEvent(event, by, data, said))

    def move(
        self,
        event: str,
        explanation: str,
        by: Sender = BY_SYSTEM,
        details: JsonObject | None = None,
        **data: Any,
    ) -> None:
        status = TRANSITIONS[self.state.status][event]
        self.set(status=status, explanation=sentence(explanation), held=None, hold_code=None)
        if self.state.final:
            self.set(ended_at=self.now)
        details = {"explanation": self.state.explanation, **(details or {})}
        self.note(event, by, details, status=status.value, **data)

    def hold(self, obstacle: Obstacle) -> None:
        """Say why an unclaimed proposal is waiting. The same reason twice adds no second event."""
        why = obstacle.why
        if self.state.status in (Status.RECEIVED, Status.APPROVED) and self.state.held != why:
            self.set(
                held=why,
                hold_code=obstacle.code,
                explanation=sentence(f"On hold, and nothing has run yet: {why}"),
            )
            self.note("held", details={"explanation": self.state.explanation, "cause": obstacle.cause})

    def refuse(self, sender: Sender, attempted: str, refusal: SignoffError) -> None:
        self.refusal = refusal
        self.events.append(refused(sender, attempted, refusal))

    def finish(self) -> Transition:
        if any(event.type != "refused" for event in self.events):
            self.set(version=self.state.version + 1)
        told = (self.refusal, self.repeat, self.attempt, self.successor, tuple(self.children))
        return Transition(self.state, tuple(self.events), *told)

    def too_late(self) -> SignoffError:
        code = "expired" if self.state.status is Status.EXPIRED else "already_decided"
        return SignoffError(code, f"Too late: the proposal's status is already {self.state.status}.")


def refused(sender: Sender, attempted: str, refusal: SignoffError) -> AuditEvent:
    return AuditEvent(
        "refused", sender, {"attempted": attempted, "code": refusal.code}, {"detail": refusal.detail}
    )


def check_kind(state: State, verb: str, *kinds: Kind) -> None:
    if state.kind not in kinds:
        article = "an" if state.kind == "action" else "a"
        raise SignoffError("wrong_kind", f"This is {article} {state.kind}, which can't be {verb}.")


def sentence(text: str) -> str:
    return text if text.rstrip('"').endswith((".", "!", "?", "。")) else text + "."


def saying(comment: str | None) -> str:
    return f': "{comment}"' if comment else ""
