"""A door: for someone whom it has authenticated, it refuses what is plainly invalid, or signs and signals.

It never changes a status. HTTP is one door; any other that authenticates people goes through here too.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from operator import itemgetter
from time import monotonic
from typing import TypeVar

import structlog

from signoff import lifecycle, tracing
from signoff.config.live import OutOfDate
from signoff.desk import Desk, intake
from signoff.desk.reading import RETRACTIONS, VOTING, message_in, repeats_revision
from signoff.ledger import tags, tokens
from signoff.ledger.reader import Reader, Verdict, not_found
from signoff.ledger.writer import Signed, Writer
from signoff.lifecycle.decisions import check_separation
from signoff.lifecycle.draft import refused
from signoff.model import bodies, views
from signoff.model.directory import Directory
from signoff.model.envelope import CHECK, Envelope, Kind, SigningKey, stand_in
from signoff.model.errors import SignoffError, check_key, invalid
from signoff.model.state import Sender, State, Status, proposal_id
from signoff.model.values import Json, JsonObject, fingerprint
from signoff.policy.readers import may_read

T = TypeVar("T")
log = structlog.get_logger()

PATIENCE_SECONDS = 4  # for a worker's verdict; under the 5 s at which many HTTP clients give up
_CLAIM_VALID_SECONDS = 10
_CHECK_WITHIN = timedelta(seconds=30)

_BODIES: dict[Kind, type[bodies.Body]] = {
    "decide": bodies.DecisionBody,
    "answer": bodies.AnswerBody,
    "revise": bodies.RevisionBody,
    "withdraw": bodies.WithdrawalBody,
    "retract": bodies.WithdrawalBody,
    "feedback": bodies.FeedbackBody,
    "settle": bodies.SettlementBody,
    "report": bodies.ReportBody,
    "claim": bodies.ClaimBody,
}


@dataclass(frozen=True)
class Answer:
    state: State
    counted: bool = True
    repeat: bool = False


@dataclass(frozen=True)
class Door:
    desk: Desk
    key: SigningKey
    name: str
    request_id: str | None = None  # the caller's, the same for each copy of a request that it repeats

    def directory_for_sign_in(self) -> Directory:
        """Every door authenticates by this, so that nobody who has been removed gets in."""
        try:
            self.desk.live.require_current()
        except OutOfDate as error:
            raise SignoffError("unavailable", f"{error} Repeat the request.") from None
        return self.desk.live.directory

    def sender(self, actor: str, *request: Json) -> Sender:
        """Copies of one request get one message id, by which the ledger counts them once."""
        message_id = self.request_id and fingerprint([self.request_id, *request])[-32:]
        return Sender(actor=actor, door=self.name, message_id=message_id)

    @property
    def is_trusted(self) -> bool:
        key, owner = self.desk.live.directory.keys.get(self.key.public.id, (None, None))
        return key is not None and key.status == "active" and owner is None

    async def read(
        self, actor: str, proposal_id: str, until: Callable[[State], bool] = bool, seconds: float = 0
    ) -> State:
        """With `seconds`, it waits that long for `until`. Whoever may read it at first gets the answer."""
        allowed = False

        def readable(reader: Reader) -> State:
            nonlocal allowed
            state = reader.get(proposal_id)
            if not (allowed := allowed or may_read(state, actor, self.desk.directory)):
                raise not_found()
            return state

        if not seconds:
            return await self.desk.ledger.glance(readable)
        return await self.desk.ledger.watch(proposal_id, readable, until, seconds)

    async def token_owner(self, hashed: str) -> str:
        token = await self.desk.ledger.glance(lambda reader: tokens.find(reader, hashed))
        if token is None:
            raise SignoffError("unauthenticated", "The token is not one of this gate's, or has been revoked.")
        if not token.holds_at(self.desk.ledger.now()):
            raise SignoffError(
                "unauthenticated", f"The token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC."
            )
        return token.name

    def readable_by(self, actor: str) -> set[str] | None:
        """What the ledger's lists are filtered by; None for someone who reads everything."""
        return tags.readable_by(actor, self.desk.directory)

    async def propose(self, actor: str, key: str | None, body: Json, trace: Json = None) -> Answer:
        desk, deadline = self.desk, monotonic() + PATIENCE_SECONDS
        new_id = proposal_id(desk.deployment, actor, check_key(key))
        structlog.contextvars.bind_contextvars(proposal_id=new_id)
        bodies.ProposalBody.read(body)
        traced = {"trace": context} if (context := tracing.usable(trace)) else {}
        envelope = self.seal("propose", actor, new_id, None, {**body, "idempotency_key": key, **traced})
        arrival = await asyncio.to_thread(intake.prepare, desk.live, Signed(envelope, self.key.public))
        step = await desk.ledger.write(lambda writer: intake.record(desk.live, writer, arrival))
        if step.refusal:
            raise step.refusal
        state = step.state
        if state.status is Status.RECEIVED:
            state = await self._launch(envelope, step.repeat, deadline - monotonic()) or state
        return Answer(state, state.status is not Status.RECEIVED, step.repeat)

    async def check(self, actor: str, body: Json) -> views.Check:
        """A worker does it, since only workers may have the hooks' credentials."""
        live = self.desk.live
        bodies.ProposalBody.read(body)
        envelope = self.seal("check", actor, CHECK, None, body)
        arrival = await asyncio.to_thread(intake.arrive, live, Signed(envelope, self.key.public))
        if isinstance(arrival.normal, SignoffError):
            raise arrival.normal
        state = intake.as_received(live, arrival, arrival.normal, self.desk.ledger.now())
        return await self.desk.courier.check(envelope, live.queue_for(state), _CHECK_WITHIN)

    async def send(
        self, kind: Kind, actor: str, proposal_id: str, body: Json, patience_seconds: float = PATIENCE_SECONDS
    ) -> Answer:
        desk, deadline = self.desk, monotonic() + patience_seconds
        state = await desk.get(proposal_id)
        try:
            envelope = await self._vet(kind, actor, state, body)
        except SignoffError as refusal:
            await self.audit(kind, actor, proposal_id, refusal)
            if may_read(state, actor, desk.directory) or refusal.errors:
                raise state.masking.error(refusal) from None
            raise SignoffError(refusal.code, f"{actor} may not {kind} this proposal.") from None
        if envelope is None:
            return Answer(state, repeat=True)
        own, ignored = envelope.sender, stand_in(envelope.raw())

        def its_fate(reader: Reader) -> tuple[Verdict | None, State]:
            verdict = reader.verdict(proposal_id, own) or reader.verdict(proposal_id, ignored)
            return verdict, reader.get(proposal_id)

        signal = partial(desk.courier.signal, envelope)
        verdict, state = await desk.ledger.watch(
            proposal_id, its_fate, itemgetter(0), deadline - monotonic(), signal
        )
        if verdict and verdict.refusal:
            raise state.masking.error(verdict.refusal) if verdict.envelope else _not_trusted()
        return Answer(state, counted=verdict is not None)

    async def claim(self, actor: str, proposal_id: str) -> views.Permit:
        """The permit is made here and stored nowhere, so only the one reply can carry it."""
        permit = secrets.token_urlsafe(24)
        action = self.desk.live.actions.get((await self.desk.get(proposal_id)).request.action)
        seconds = _CLAIM_VALID_SECONDS + (
            min(action.timeout.total_seconds(), 15) if action and action.inspect else 0
        )
        valid_until = self.desk.ledger.now() + timedelta(seconds=seconds)
        body = {"permit_hash": fingerprint(permit), "valid_until": valid_until.isoformat()}
        answer = await self.send("claim", actor, proposal_id, body, seconds + 1)
        claim = answer.state.claim
        if claim is None or claim.permit != body["permit_hash"]:
            raise SignoffError("unavailable", "No worker counted the claim in time; claim again.")
        return views.Permit(permit=permit, report_by=claim.report_by, **answer.state.call().model_dump())

    async def set_pause(self, actor: str, pause: bodies.PauseBody, *, paused: bool) -> None:
        live, by = self.desk.live, self.sender(actor, "pause", paused, pause.action, pause.requester)
        if not live.directory.is_operator(actor):
            refusal = SignoffError("not_eligible", "Only an operator may pause or resume.")
            event = refused(by, "pause" if paused else "resume", refusal)
            await self.desk.ledger.write(lambda writer: writer.announce(event))
            raise refusal
        action, requester = pause.action, pause.requester
        if not paused:
            return await self.write_once(by, lambda writer: writer.resume(action, requester, by))
        if action is not None:  # a misspelt pause would hold nothing, and look as if it did
            live.action(action)
        if requester is not None and requester not in live.directory:
            raise invalid({"requester": "must name a person or a service in the directory"})
        return await self.write_once(by, lambda writer: writer.pause(action, requester, pause.reason, by))

    async def write_once(self, by: Sender, change: Callable[[Writer], T]) -> T | None:
        """For a change to the gate itself. A late copy of the request must not undo what came after it."""
        return await self.desk.ledger.write(lambda writer: change(writer) if writer.is_first(by) else None)

    async def audit(self, kind: Kind, actor: str, proposal_id: str, refusal: SignoffError) -> None:
        event = refused(Sender(actor=actor, door=self.name), kind, refusal)
        await self.desk.ledger.write(lambda writer: writer.note(writer.get(proposal_id), event))

    async def _vet(self, kind: Kind, actor: str, state: State, body: Json) -> Envelope | None:
        """Try the message on the lifecycle, storing nothing. None if the sender has said this already."""
        if kind in ("decide", "answer", "settle"):
            check_separation(state, self.desk.live.directory, actor, kind)
            await self.desk.refresh()  # another replica may just have made or unmade a delegate
        content = _BODIES[kind].read(body).model_dump()
        digest = content.pop("digest", None)
        if kind == "answer" and digest is None:  # a question never changes, so its id is as good
            digest = state.digest
        message_id = None
        if kind in VOTING:  # only these can be undone, so only their copies could count again
            sender = self.sender(actor, kind, digest, content)
            message_id, content[RETRACTIONS] = sender.message_id, state.retracted.count(actor)
            if message_id and await self._was_counted(state, sender):
                return None
        envelope, now = self.seal(kind, actor, state.id, digest, content, message_id), self.desk.ledger.now()
        reading = partial(message_in, self.desk, state, envelope, now)
        message = await asyncio.to_thread(reading) if kind == "revise" else reading()  # users' validators
        if state.superseded_by:
            is_repeat = await self.desk.ledger.read(lambda r: repeats_revision(r, state, message, envelope))
            if is_repeat:
                return None
        trial = lifecycle.step(state, message, self.desk.directory, now)
        if trial.refusal:
            raise trial.refusal
        return None if trial.repeat else envelope

    async def _was_counted(self, state: State, sender: Sender) -> bool:
        verdict = await self.desk.ledger.glance(lambda reader: reader.verdict(state.id, sender))
        if verdict and verdict.refusal:
            raise verdict.refusal
        return verdict is not None

    async def _launch(self, envelope: Envelope, repeat: bool, seconds: float) -> State | None:
        """The proposal once policy has spoken, or once it is held or time is up."""
        courier, new_id = self.desk.courier, envelope.proposal_id
        watch = partial(self.desk.ledger.watch, new_id, lambda reader: reader.get(new_id), _is_judged_or_held)
        try:
            if not repeat:
                return await watch(seconds, after=partial(courier.launch, envelope))
            deadline = monotonic() + seconds
            await courier.start(new_id)
            return await watch(deadline - monotonic())
        except SignoffError:
            log.warning("workflow.not_started", cause="Temporal did not answer; the sweep will start it")
            return None

    def seal(
        self,
        kind: Kind,
        actor: str,
        proposal_id: str,
        digest: str | None,
        body: JsonObject,
        message_id: str | None = None,
    ) -> Envelope:
        if not self.is_trusted:  # or we would acknowledge messages that workers then ignore
            raise _not_trusted()
        return self.key.seal(
            kind,
            body,
            deployment=self.desk.deployment,
            proposal_id=proposal_id,
            digest=digest,
            actor=actor,
            door=self.name,
            now=self.desk.ledger.now(),
            message_id=message_id,
        )


def _not_trusted() -> SignoffError:
    log.error("door.not_trusted", advice="list the API's key in `api_keys`, as active, for every process")
    return SignoffError("unavailable", "Workers don't accept this API's signing key; nothing was changed.")


def _is_judged_or_held(state: State) -> bool:
    return state.status is not Status.RECEIVED or state.held is not None
