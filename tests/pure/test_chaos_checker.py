"""Each finding of the chaos run's checker can fire: one sound history, spoilt in one way at a time."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from chaos import checker, recovery, script
from chaos.checker import DISAGREES, DUPLICATE, LOST, OPEN, UNAPPROVED, WRONG_ENDING, Effect, Entry, Event
from chaos.checker import Exchange as Said
from chaos.unguarded import GUARDS

CASE = script.Case("o", "all at once", "blind")
PROPOSED = Said("o", "agent", "propose", 0, 201, {"id": "p", "digest": "d", "status": "pending"})
FIRST, SECOND = Said("o", "lead", "approve", 1, 200), Said("o", "lead2", "approve", 2, 200)
SAID = [PROPOSED, FIRST, SECOND]
VOTES = [Event("voted", who, 3, {"decision": "approve", "digest": "d"}) for who in ("lead", "lead2")]
CLAIM = Event("claimed", "system", 4)
ENTRY = Entry("o", "p", "succeeded", "d", 10, [*VOTES, CLAIM])
PAID = Effect("o", "p", CASE.args, 5)


def findings(case=CASE, said=SAID, books=(PAID,), ledger=None, **changes):
    return checker.check([case], said, books, [replace(ENTRY, **changes)] if ledger is None else ledger)


def second(**changes):
    return {"said": [PROPOSED, FIRST, replace(SECOND, **changes)]}


def also(actor, verb, code, **told):
    return {"said": [*SAID, Said("o", actor, verb, 3, code, told)]}


@pytest.mark.parametrize(
    "history",
    [
        {},
        second(code=None),
        second(code=202),
        also("agent", "withdraw", 409),
        also("agent", "withdraw", 202) | {"events": [*ENTRY.events, Event("refused", "agent", 6)]},
        also("agent", "withdraw", 200) | {"status": "withdrawn", "books": []},
        {"status": "failed", "books": []},
    ],
)
def test_a_sound_history_has_no_findings(history):
    assert findings(**history) == []


@pytest.mark.parametrize(
    ("kind", "words", "history"),
    [
        (DUPLICATE, "paid 2 times", {"books": [PAID, PAID]}),
        (DUPLICATE, "2 proposals", {"ledger": [ENTRY, replace(ENTRY, id="q")]}),
        (UNAPPROVED, "1 of 2 approvals", second(actor="lead")),
        (UNAPPROVED, "1 of 2 approvals", second(actor="agent")),
        (UNAPPROVED, "1 of 2 approvals", second(verb="misapprove")),
        (UNAPPROVED, "1 of 2 approvals", second(code=409)),
        (UNAPPROVED, "1 of 2 approvals", second(sent_at=6)),
        (UNAPPROVED, "policy denies", {"case": replace(CASE, story="denied")}),
        (UNAPPROVED, "not what was proposed", {"books": [replace(PAID, args={})]}),
        (UNAPPROVED, "200 to withdraw", also("agent", "withdraw", 200)),
        (UNAPPROVED, "200 to reject", also("everything", "reject", 200)),
        (UNAPPROVED, "under the key", {"books": [replace(PAID, key="q")]}),
        (UNAPPROVED, "before any claim", {"books": [replace(PAID, at=3.5)]}),
        (UNAPPROVED, "after its deadline", {"expires_at": 4}),
        (UNAPPROVED, "1 of 2 votes", {"events": [VOTES[0], CLAIM, replace(VOTES[1], at=4.5)]}),
        (UNAPPROVED, "0 of 2 votes", {"digest": "another"}),
        (UNAPPROVED, "nobody proposed", {"books": [PAID, replace(PAID, order="stray")]}),
        (LOST, "no such proposal", {"ledger": []}),
        (LOST, "told the id", also("agent", "propose", 200, id="q")),
        (LOST, "told the digest", also("agent", "read", 200, digest="another")),
        (LOST, "told failed", also("operator", "settle", 200, status="failed")),
        (LOST, "200 to approve", {"events": [VOTES[0], CLAIM]}),
        (LOST, "200 to reject", also("everything", "reject", 200)),
        (LOST, "1 uncounted messages, and has 0", also("agent", "withdraw", 202)),
        (LOST, "operator got a 202", also("operator", "settle", 202) | {"status": "unknown"}),
        (OPEN, "still unknown", {"status": "unknown"}),
        (OPEN, "no such proposal", {"said": [], "books": [], "ledger": []}),
        (DISAGREES, "has 0 payments", {"books": []}),
        (DISAGREES, "it is failed", {"status": "failed"}),
        (WRONG_ENDING, "before its deadline", {"events": [Event("expired", "system", 9)]}),
        (
            WRONG_ENDING,
            "10.0 s after its receipt",
            {"case": replace(CASE, story="approved or expired"), "events": [Event("received", "agent", 0)]},
        ),
        (WRONG_ENDING, "stale", {"status": "stale", "books": []}),
    ],
)
def test_a_spoilt_history_is_found_out(kind, words, history):
    found = findings(**history)
    assert [one for one in found if one.kind == kind and words in one.detail], found


def test_a_failure_needs_a_call_to_the_provider_or_a_fault_after_the_claim():
    failed = [replace(ENTRY, status="failed", events=[CLAIM, Event("failed", "system", 8)])]
    assert checker.given_up(failed, {"o"}, [], set()) == []
    assert checker.given_up(failed, set(), [(5, 6)], set()) == []
    assert checker.given_up(failed, set(), [], {"o"}) == []
    assert len(checker.given_up(failed, set(), [(1, 3), (9, 10)], {"another"})) == 1


def test_a_fault_that_never_happened_is_a_finding():
    (found,) = checker.never_injected(["500", "kill api", "kill api"], {"500": 3})
    assert (found.kind, found.about) == (checker.NOT_INJECTED, "kill api")


def test_recovery_is_timed_only_on_attempts_that_the_dead_worker_had_under_way():
    def entry(id, *events):
        return replace(ENTRY, id=id, events=[CLAIM, *(Event(type, "x", *rest) for type, *rest in events)])

    ledger = [
        entry("held", ("refused", 7), ("succeeded", 11)),
        entry("done", ("succeeded", 5)),
        entry("taken over", ("retried", 5, {"attempt": 2}), ("succeeded", 7)),
        entry("another's", ("succeeded", 7)),
    ]
    log = [{"event": "proposal.claimed", "proposal_id": id} for id in ("held", "done", "taken over")]
    assert recovery.seconds_to_recover([recovery.Death(6, recovery.attempts_in(log))], ledger) == [5]


def test_recovery_is_not_timed_on_a_later_claim_that_another_worker_made():
    first, second = (Event("claimed", "system", at, {"claim": claim}) for claim, at in ((1, 1), (2, 3)))
    entry = replace(ENTRY, events=[first, Event("not_sent", "system", 2), second, Event("succeeded", "x", 9)])

    def times(claim):
        log = [{"event": "proposal.claimed", "proposal_id": "p", "claim": claim}]
        return recovery.seconds_to_recover([recovery.Death(6, recovery.attempts_in(log))], [entry])

    assert (times(claim=1), times(claim=2)) == ([], [3])


@pytest.mark.parametrize("proposals", [script.FEWEST_PROPOSALS, 2000])
def test_a_seed_fixes_the_script_and_every_script_has_everything(proposals):
    written = script.write(7, proposals)
    assert written == script.write(7, proposals) != script.write(8, proposals)
    assert len({case.order for case in written.cases}) == proposals
    assert {case.story for case in written.cases} == set(script.STORIES)
    lost_answers = map(script.lost_answer_to, script.LOST_ANSWERS)
    assert set(written.faults) == {*script.STRIKES, *script.PROVIDER_FAULTS, *lost_answers}


@pytest.mark.parametrize("name", GUARDS)
def test_each_guard_is_still_where_the_launcher_patches_it(name):
    patch = GUARDS[name]()
    original, _ = patch.get_original()
    assert original.__code__.co_argcount == patch.new.__code__.co_argcount


def test_the_checker_loads_nothing_of_signoff():
    statement = "import sys, chaos.checker, chaos.recovery; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", statement], cwd=Path(__file__).parents[1])
    assert b"signoff" not in loaded.split()
