"""What the commonest changes and reads need. With PostgreSQL, each then takes one round trip to fetch."""

from signoff.ledger import people, rate_limits, reader, scim_records, tokens, unsent, waiting
from signoff.ledger.locks import Needs
from signoff.model.state import Sender, State


def to_change(proposal_id: str) -> Needs:
    return Needs(
        (proposal_id,),
        (
            (unsent.PROPOSAL, {"id": proposal_id}),
            (unsent.NEXT_NUMBERS, {}),
            (people.ABSENCES, {}),
            (scim_records.LATEST, {}),
        ),
    )


def to_authenticate(hashed: str) -> Needs:
    return Needs(reads=((tokens.BY_HASH, {"hash": hashed}), (scim_records.LATEST, {})))


def to_read(proposal_id: str) -> Needs:
    return Needs(reads=((reader.STATE, {"id": proposal_id}),))


def message(proposal_id: str, sender: Sender) -> Needs:
    return Needs(reads=((reader.MESSAGE, reader.message_key(proposal_id, sender)),))


def to_try_a_message(proposal_id: str, sender: Sender) -> Needs:
    return to_read(proposal_id) + message(proposal_id, sender) + Needs(reads=((people.ABSENCES, {}),))


def to_record(state: State) -> Needs:
    return to_change(state.id) + Needs(reads=((rate_limits.USAGE, {"name": state.requester}),))


def to_admit(state: State) -> Needs:
    return _lost_mark(state) + Needs(reads=((reader.TURNED_DOWN, {"content": state.content}),))


def to_prepare_a_claim(state: State) -> Needs:
    obstacles = Needs(reads=((reader.PAUSES, {}), (reader.RESOURCE, {"id": state.resource})))
    return obstacles + message(state.supersedes or state.id, state.origin)


def to_take_a_turn(state: State) -> Needs:
    return to_prepare_a_claim(state) + Needs(reads=((waiting.AHEAD, {"id": state.id}),))


def to_claim(state: State) -> Needs:
    twin = Needs((state.resource,), ((reader.LATEST_RECOVERY, {"content": state.content}),))
    votes = (message(state.id, vote.sender) for vote in state.votes)
    return sum(votes, to_prepare_a_claim(state) + _lost_mark(state) + twin)


def _lost_mark(state: State) -> Needs:
    return Needs(reads=((reader.SETTING, {"name": reader.LOST + state.id}),))
