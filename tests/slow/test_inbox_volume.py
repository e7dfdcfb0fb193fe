"""The inbox's counts, pages and search over hundreds of proposals, on PostgreSQL."""

import re
from concurrent.futures import ThreadPoolExecutor

from support.inbox import signed_in
from support.stack import Stack


def test_among_250_in_mixed_states_the_badge_equals_the_paged_list(tmp_path, provider, new_database):
    stack, order = Stack(tmp_path, provider, new_database()), provider.order()

    def make(number):
        kind = number % 10
        by, plan = "lead" if kind == 0 else "agent", {1: "two", 2: "sole"}.get(kind, "standard")
        proposal = stack.propose(
            order, 500_000 if kind == 3 else 6_000 + number, action="credit", by=by, plan=plan
        )
        if act := {1: stack.approve, 4: stack.reject, 5: stack.withdraw}.get(kind):
            act(proposal)
        return proposal if kind > 5 else None

    with stack.dev:
        with ThreadPoolExecutor(8) as pool:
            waiting = sorted(
                filter(None, pool.map(make, range(250))), key=lambda proposal: proposal.expires_at
            )
        with signed_in(stack, "lead") as lead:
            pages = [lead.get("/", params={"page": page}).text for page in (1, 2, 3)]
            found = [lead.get("/", params={"q": words}).text for words in ("6249 ARRIVED", "%", "6_49")]
    assert [each for page in pages for each in re.findall(r'id="open-(\w+)"', page)] == [
        p.id for p in waiting
    ]
    assert {re.search(r'id="queue-count">(\d+)', page)[1] for page in pages} == {"100"}
    assert [len(re.findall(r'id="open-', page)) for page in found] == [1, 0, 0]
