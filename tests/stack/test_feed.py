"""The event feed."""

from concurrent.futures import ThreadPoolExecutor


def drain(gate, cursor=None, limit=500):
    events = []
    while (page := gate.feed(cursor=cursor, limit=limit)).items:
        events, cursor = events + page.items, page.next_cursor
    return events, page.next_cursor


def test_a_reader_that_follows_the_cursor_misses_nothing_while_others_write(stack, provider):
    gate, seen = stack.gate("auditor"), []
    _, cursor = drain(gate)
    with ThreadPoolExecutor(8) as pool:
        runs = [
            pool.submit(lambda: stack.reaches(stack.propose(provider.order(), 100), "succeeded"))
            for _ in range(16)
        ]
        while not all(run.done() for run in runs):
            page = gate.feed(cursor=cursor, limit=3, wait=0.2)
            seen, cursor = seen + page.items, page.next_cursor
    seen += drain(gate, cursor, limit=3)[0]
    assert len({event.id for event in seen}) == len(seen)
    for proposal in (run.result() for run in runs):
        assert [event for event in seen if event.proposal_id == proposal.id] == stack.events(proposal)


def test_it_shows_only_what_the_caller_may_read_and_waits_for_more(stack, order):
    gate = stack.gate("other_agent")
    _, cursor = drain(gate)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gate.feed, cursor=cursor, wait=60)
        hidden, own = stack.propose(order), stack.propose(order, by="other_agent")
        assert own.id in {event.proposal_id for event in waiting.result().items}
    assert hidden.id not in {event.proposal_id for event in drain(gate, cursor)[0]}
    assert hidden.id in {event.proposal_id for event in drain(stack.gate("lead"), cursor)[0]}


def test_a_cursor_from_another_ledger_is_refused(dev, refused):
    for cursor in ("999999999", "e_1"):
        with refused("invalid_arguments"):
            dev.gate("agent").feed(cursor=cursor)
