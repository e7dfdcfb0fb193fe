"""The outbox over hours and days. The receiver is a stand-in, and the test takes each step of the senders."""

from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from support import until
from support.provider import SECRET

from signoff.ledger import outbox
from signoff.service.channel import Throttled, Undelivered
from signoff.service.relay import Relay
from signoff.service.sending import drop_the_hopeless, senders_for


@dataclass
class Receiver:
    is_down: bool = False
    got: list = field(default_factory=list)

    def reaches(self, person):
        return False

    async def send(self, to, notification):
        if self.is_down:
            raise Undelivered("it answered 503")
        self.got.append(notification.event.id)


@dataclass
class Chat(Receiver):
    deduplicates, seconds_between_posts, updatable_for = False, 0, timedelta(days=14)
    updates_per_minute: int = 1000
    updated: list = field(default_factory=list)

    def reaches(self, person):
        return person.email == "lead@example.com"

    def fingerprint(self, to, notification):
        return notification.proposal.status

    async def update(self, to, card, notification):
        self.updated.append(notification.proposal.status)


class Sending:
    def __init__(self, gate, **channels):
        self._do, self._service = gate.local._do, gate.service
        self._relay, self._senders = Relay(gate.service, channels), list(senders_for(gate.service, channels))
        self._do(self._relay.begin())

    def queued(self):
        return sum(count for count, _ in self._do(self._service.ledger.read(outbox.backlogs)).values())

    def until(self, condition):
        def one_round():
            with self._service.ledger.reading() as reader:
                has_news = reader.place_events() > self._relay._position(reader)
            if has_news:
                self._do(self._relay.relay_a_batch())
            for sender in self._senders:
                self._do(sender.send_the_due())
            return not has_news and condition()

        until(one_round)

    def until_done(self):
        self.until(lambda: not self.queued())


@pytest.fixture
def gate(make_local):
    return make_local(webhooks={"erp": {"url": "https://erp.example.com", "secret": SECRET}})


def test_a_receiver_that_was_down_for_an_hour_gets_everything(gate, provider):
    sending = Sending(gate, webhook=(receiver := Receiver(is_down=True)))
    proposals = [gate.propose(provider.order(), 100) for _ in range(5)]
    sending.until(lambda: all(gate.events(each, "delivery_failed") for each in proposals))
    gate.advance("1h")
    receiver.is_down = False
    sending.until_done()
    assert sorted(receiver.got) == sorted(event.id for each in proposals for event in gate.events(each))


def test_a_throttled_worker_keeps_the_queue_so_that_no_other_one_sends(gate, order):
    class Busy(Receiver):
        async def send(self, to, notification):
            self.got.append(notification.event.id)
            raise Throttled(timedelta(minutes=2))

    first, second = Sending(gate, webhook=(busy := Busy())), Sending(gate, webhook=(other := Receiver()))
    gate.propose(order, 500_000)
    first.until(lambda: busy.got and not first._senders[0]._under_way)
    gate.advance("11s")
    first._senders[0]._ours_until = 0  # as it would be after that time
    for sending in (first, second):
        sending.until(lambda: True)
    assert (second._senders[0]._under_way, other.got) == ({}, [])


def test_a_delivery_is_given_up_after_three_days(gate, order):
    sending = Sending(gate, webhook=Receiver(is_down=True))
    proposal = gate.propose(order, 500_000)
    sending.until(lambda: len(gate.events(proposal, "delivery_failed")) == 2)
    gate.advance("73h")
    sending.until(
        lambda: [event for event in gate.events(proposal, "delivery_failed") if event.data["gave_up"]]
    )
    assert gate.get(proposal).status == "denied"


def test_what_nobody_sends_is_dropped_after_four_days(gate, order):
    sending = Sending(gate, webhook=Receiver())
    gate.propose(order, 500_000)
    gate.local._do(sending._relay.relay_a_batch())
    for wait, left in (("95h", 2), ("2h", 0)):
        gate.advance(wait)
        gate.local._do(drop_the_hopeless(gate.service))
        assert sending.queued() == left


@pytest.mark.parametrize(("age", "updated"), [("13d", ["rejected"]), ("15d", [])])
def test_a_card_that_is_too_old_to_update_is_left_quietly(make_local, order, age, updated):
    rule = {"action": "*", "effect": "require_approval", "approver_role": "support_lead", "expires_in": "30d"}
    gate = make_local(rule)
    sending = Sending(gate, feishu=(chat := Chat()))
    proposal = gate.propose(order)
    sending.until_done()
    gate.advance(age)
    gate.reject(proposal)
    sending.until_done()
    assert (len(chat.got), chat.updated, gate.events(proposal, "delivery_failed")) == (1, updated, [])


def test_updates_keep_to_their_rate_and_delay_no_new_card(local, provider):
    sending = Sending(local, slack=(chat := Chat(updates_per_minute=2)))
    proposals = [local.propose(provider.order()) for _ in range(4)]
    sending.until_done()
    for proposal in proposals:
        local.reject(proposal)
    sending.until(lambda: len(chat.updated) == 2)
    local.propose(provider.order())
    sending.until(lambda: len(chat.got) == 5)
    assert (len(chat.updated), sending.queued() >= 2) == (2, True)
