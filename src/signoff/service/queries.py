"""What someone can read through a door. Each query gives only what its `actor` may read."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from signoff.ledger import heartbeats, listing, shadows, tags
from signoff.ledger.listing import Listing
from signoff.ledger.reader import Reader
from signoff.model import views
from signoff.model.errors import SignoffError, invalid, not_found
from signoff.model.ruling import Level
from signoff.model.state import State, Status
from signoff.model.values import parse
from signoff.policy.readers import may_read
from signoff.service.core import Service
from signoff.service.door import Door
from signoff.service.presenting import present, present_event

ListName = Literal["queue", "review", "mine", "history", "unknown"]


async def proposal(door: Door, actor: str, proposal_id: str) -> State:
    state = await door.service.get(proposal_id)
    if not may_read(state, actor, door.directory):
        raise not_found()
    return state


async def proposal_unchecked(door: Door, proposal_id: str) -> State:
    """For a door that has settled who may see it, or that shows nothing of it."""
    return await door.service.get(proposal_id)


async def wait_for(door: Door, state: State, until: Callable[[State], bool], seconds: float) -> State:
    """Whoever could read a proposal when the wait began gets the answer."""
    return await door.service.ledger.watch(state.id, lambda reader: reader.get(state.id), until, seconds)


async def with_events(door: Door, actor: str, proposal_id: str) -> tuple[State, list[views.Event]]:
    """The state is never older than the events, so a page that follows their number misses no change."""
    await proposal(door, actor, proposal_id)
    links = await door.service.ledger.read(lambda reader: reader.links(proposal_id))
    state = await proposal(door, actor, proposal_id)
    return state, [present_event(link, state) for link in links]


async def proposals(
    door: Door,
    actor: str,
    *,
    statuses: Collection[Status],
    action: str,
    id: str | None,
    cursor: str,
    size: int,
) -> views.ProposalPage:
    wanted = Listing(_readable_by(door, actor), statuses, action=action or None, id=id)
    return await _page(door, wanted, cursor, size)


async def reviews(door: Door, actor: str, *, cursor: str, size: int) -> views.ProposalPage:
    return await _page(door, _named_list(door, actor, "review"), cursor, size)


async def _page(door: Door, wanted: Listing, cursor: str, size: int) -> views.ProposalPage:
    wanted = replace(wanted, before=int(cursor) if cursor else None)
    states, last = await door.service.ledger.read(lambda reader: listing.page(reader, wanted, size))
    return views.ProposalPage(
        items=list(map(present, states)), next_cursor=None if last is None else str(last)
    )


class Page(NamedTuple):
    page: int
    before: int | None = None  # see `Listing`


@dataclass(frozen=True)
class InboxList:
    states: list[State]
    badges: dict[str, int]  # the lengths of the lists that need attention
    total: int | None  # it is counted only for those
    earlier: Page | None
    later: Page | None


async def inbox_list(
    door: Door,
    actor: str,
    name: ListName,
    *,
    words: str,
    action: str,
    status: Status | None,
    at: Page,
    size: int,
) -> InboxList:
    """A page past the end gives the last one."""
    whole = _named_list(door, actor, name)
    statuses = whole.statuses or ([status] if status else [])
    wanted = replace(whole, action=action or None, words=words, statuses=statuses)
    with_badges: tuple[ListName, ...] = ("queue", "unknown", "review")

    def read(reader: Reader) -> InboxList:
        reader.begin_snapshot()  # so that the counts are of the very list that is shown
        lists = {each: whole if each == name else _named_list(door, actor, each) for each in with_badges}
        badges: dict[str, int] = {each: listing.count(reader, found) for each, found in lists.items()}
        has_cursor = name not in badges
        page, rest = at.page, replace(wanted, before=at.before if has_cursor else None)
        found = listing.numbered(reader, rest, skip=0 if rest.before else (page - 1) * size, size=size + 1)
        if not found and page > 1:
            page, rest = max(math.ceil(listing.count(reader, wanted) / size), 1), wanted
            found = listing.numbered(reader, rest, skip=(page - 1) * size, size=size + 1)
        total, later = badges.get(name), None
        if len(found) > size:
            later = Page(page + 1, list(found)[size - 1] if has_cursor else None)
        if total is not None and wanted != whole:
            total = listing.count(reader, wanted) if later else (page - 1) * size + len(found)
        previous = listing.start_of_previous(reader, rest, size) if rest.before and page > 2 else None
        earlier = Page(page - 1, previous) if page > 1 else None
        return InboxList(list(found.values())[:size], badges, total, earlier, later)

    return await door.service.ledger.read(read)


def _named_list(door: Door, actor: str, name: ListName) -> Listing:
    if name in ("queue", "review"):
        mine = tags.awaiting(actor, door.directory, review=name == "review")
        queue = Listing(None, [Status.PENDING], only=mine, due_after=door.now())
        return queue if name == "queue" else Listing(None, only=mine)
    if name == "mine":
        return Listing(_readable_by(door, actor), requester=actor)
    return Listing(_readable_by(door, actor), [Status.UNKNOWN] if name == "unknown" else [])


class Oversight(NamedTuple):
    asked: list[State]  # the proposals that asked people
    wrong: set[str]  # the ids of those that feedback called wrong
    levels: dict[Level, int]  # how many graded proposals there were at each
    granted: int  # how many a grant covered, so that nobody got a card


def _was_graded_wrong(reader: Reader, state: State) -> bool:
    """Whoever approved a plan approved the steps that ran on it."""
    steps = (reader.get(step.proposal_id) for step in state.steps if step.proposal_id)
    graded = (each.feedback for each in (state, *(step for step in steps if step.covered)))
    return any(feedback and not feedback.right for feedback in graded)


async def oversight(door: Door, actor: str, since: datetime, most: int) -> Oversight:
    def tagged(tag: str) -> Listing:
        return Listing(_readable_by(door, actor), only=tags.has_any([tag]), since=since)

    def read(reader: Reader) -> Oversight:
        levels = {level: listing.count(reader, tagged(tags.at_level(level))) for level in get_args(Level)}
        asked = listing.select(reader, tagged(tags.ASKED), skip=0, size=most)
        return Oversight(
            asked,
            {state.id for state in asked if _was_graded_wrong(reader, state)},
            levels,
            listing.count(reader, tagged(tags.GRANTED)),
        )

    return await door.service.ledger.read(read)


async def feed(
    door: Door, actor: str, *, after: int, size: int, seconds: float, is_closing: Callable[[], bool]
) -> views.EventPage:
    """It waits up to `seconds` for a first event."""

    def page(reader: Reader) -> views.EventPage:
        nonlocal after
        links, looked_to = reader.feed(readable_by=_readable_by(door, actor), after=after, size=size)
        if looked_to < after:  # it would otherwise skip everything until the ledger caught up
            raise invalid(
                {"cursor": "is past the last event: it is another ledger's, or this one was restored"}
            )
        after, states = looked_to, {chain: reader.get(chain) for chain in {link.chain for link in links}}
        items = [present_event(link, states[link.chain]) for link in links]
        return views.EventPage(items=items, next_cursor=str(looked_to))

    return await door.service.ledger.watch("", page, lambda found: found.items or is_closing(), seconds)


async def shadow_differences(door: Door, actor: str, *, cursor: str, size: int) -> views.ShadowPage:
    if not door.live.directory.reads_everything(actor):
        raise SignoffError(
            "not_eligible", "Only operators and auditors may read the shadow policy's rulings."
        )
    version = door.live.shadow.version if door.live.shadow else None

    def read(reader: Reader) -> views.ShadowPage:
        compared, different = shadows.counts(reader, version or "")
        found, last = shadows.differences(reader, version or "", before=int(cursor or 0), size=size)
        return views.ShadowPage(
            policy_version=version,
            compared=compared,
            different=different,
            items=[views.Difference(proposal=present(state), **verdicts) for state, verdicts in found],
            next_cursor=None if last is None else str(last),
        )

    return await door.service.ledger.read(read)


async def pauses(door: Door) -> list[views.Pause]:
    return await door.service.ledger.read(Reader.pauses)


async def last_revision(
    service: Service, proposal_id: str, until: Callable[[State], bool], seconds: float
) -> State | None:
    """For the Temporal door."""

    def latest(reader: Reader) -> State | None:
        state = reader.find(proposal_id)
        while state and state.superseded_by:
            state = reader.find(state.superseded_by)
        return state

    return await service.ledger.watch(proposal_id, latest, lambda state: state and until(state), seconds)


async def began_with(service: Service, state: State, message: bytes) -> bool:
    origin = await service.ledger.read_by_key(lambda reader: reader.origin(state))
    return origin is not None and origin.model_dump() == parse(message)


async def idle_queues(service: Service) -> list[str]:
    """The task queues that have no live worker."""
    alive = await service.ledger.read(lambda reader: heartbeats.alive(reader, service.ledger.now()))
    return [queue for queue in service.live.queues if not alive[queue]]


async def is_read_only(service: Service) -> bool:
    return await service.ledger.is_read_only()


def _readable_by(door: Door, actor: str) -> set[str] | None:
    return tags.readable_by(actor, door.directory)
