"""The inbox's counts, pages and search over hundreds of proposals, on PostgreSQL."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

from support.inbox import signed_in
from support.stack import Stack


def ids_on(page):
    return re.findall(r'id="open-(\w+)"', page)


def follow(browser, path, direction):
    page = browser.get(path).text
    link = re.search(f'rel="{direction}" href="(.*?)"', page)
    return [(path, ids_on(page)), *(follow(browser, html.unescape(link[1]), direction) if link else [])]


def test_among_250_in_mixed_states_the_badge_equals_the_paged_list(tmp_path, provider, new_database):
    stack, order = Stack(tmp_path, provider, new_database()), provider.order()

    def make(number):
        kind = number % 10
        by, plan = "lead" if kind == 0 else "agent", {1: "two", 2: "sole"}.get(kind, "standard")
        amount = 500_000 if kind == 3 else 6_000 + number
        proposal = stack.propose(order, amount, action="credit", by=by, plan=plan, note=f"ticket-{number}")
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
            # The amount alone may also occur in another proposal's random id.
            searches = ("6249 ticket-249 ARRIVED", "%", "ticket-2_9")
            found = [lead.get("/", params={"q": words}).text for words in searches]
            past_the_end = lead.get("/", params={"page": 9}).text
            forwards = follow(lead, "/?view=history", "next")
            backwards = follow(lead, forwards[-1][0], "prev")
            by_number = [ids_on(lead.get(f"/?view=history&page={page}").text) for page in range(1, 5)]
    assert ids_on(pages[0]) + ids_on(pages[1]) == [each.id for each in waiting]
    assert ids_on(past_the_end) == ids_on(pages[1])
    assert len({each for ids in by_number for each in ids}) == 200
    assert [ids for _, ids in forwards] == by_number
    assert [ids for _, ids in backwards] == by_number[::-1]
    assert {re.search(r'id="queue-count">(\d+)', page)[1] for page in pages} == {"100"}
    assert [len(re.findall(r'id="open-', page)) for page in found] == [1, 0, 0]
