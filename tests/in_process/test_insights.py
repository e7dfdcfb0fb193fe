"""The figures of the Insights page."""

from datetime import UTC, datetime, timedelta

from signoff.inbox import insights

START = datetime(2030, 1, 1, 9, tzinfo=UTC)


def test_cards_waits_misses_and_rubber_stamping(make_local, order):
    gate = make_local(now=START)
    stamped = [gate.propose(order, 7000 + n, action="credit") for n in range(10)]
    read, late, ignored = (gate.propose(order, 8000 + n, action="credit", plan="backup") for n in range(3))
    gate.advance("2m")
    for proposal in stamped:
        gate.approve(proposal)
    gate.reject(read, "lead2")
    gate.advance("20m")
    gate.approve(late, "manager")
    gate.advance("1d")
    with gate.service.ledger.reading() as reader:
        states = [reader.get(proposal.id) for proposal in (*stamped, read, late, ignored)]

    found = {each.name: each for each in insights.approvers(states, {stamped[0].id})}
    assert found["lead"] == insights.Approver("lead", 13, 0, 10, 10, 9, 1, timedelta(minutes=2))
    assert (found["manager"].cards, [name for name, each in found.items() if each.may_rubber_stamp]) == (
        2,
        ["lead"],
    )
    assert {label: n for label, n in insights.waits(states).items() if n} == {"to 5 min": 11, "to 30 min": 1}
    timing = insights.timing_by_day(states, START.date(), gate.local.now, UTC)
    assert [(day.in_time, day.late, day.expired) for day in timing] == [(11, 1, 1), (0, 0, 0)]
