"""Compare the provider's books, the clients' acknowledgements and the ledger with the nine promises.

It imports nothing of Signoff, and takes what was allowed from `rules`, so it shares none of its mistakes.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import permutations

from simulation import rules
from simulation.evidence import FINAL, seconds_of

TRUSTED_SECONDS = 5  # an edit may go unseen for this long
SEND_SECONDS = 5  # from the last check to the call
INSPECTION_SECONDS = 10 + 3 + 20  # from its answer to the claim, and its way back through a frozen worker
_ADMITTED = ("allowed", "asked", "covered")
_ATTEMPTS = ("claimed", "retried")
_AUDITED = ("self_approval", "not_eligible", "digest_mismatch", "already_claimed", "expired")
_REQUESTED_BY = {
    "paused": "pause",
    "resumed": "resume",
    "absence_set": "go away",
    "absence_ended": "come back",
}
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Finding:
    promise: str
    proposal: str | None
    detail: str

    def __str__(self):
        return f"{self.promise}: {self.proposal or 'the gate'}: {self.detail}"


def check(evidence):
    checker = _Checker(evidence)
    found = list(checker.of_the_gate())
    for entry in evidence.ledger.values():
        found += [Finding(promise, entry.id, detail) for promise, detail in checker.of_one(entry)]
    return list(dict.fromkeys(found))


def family(evidence, proposal_id):
    """The proposals whose story belongs to this one's: its plan with all its steps, and its predecessors."""
    if (entry := evidence.ledger.get(proposal_id)) is None:
        return {proposal_id}
    root = evidence.ledger[entry.state["parent"]["id"]] if entry.state["parent"] else entry
    return {root.id, *root.state["children"], root.state["supersedes"]} - {None}


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


class _Checker:
    def __init__(self, evidence):
        self.evidence, self.ledger = evidence, evidence.ledger
        self.payments = _grouped(evidence.payments, lambda payment: payment.key)
        self.calls = _grouped(evidence.calls, lambda call: call.key)
        self.exchanges = _grouped(evidence.exchanges, lambda exchange: exchange.proposal)
        self.by_verb = _grouped(evidence.exchanges, lambda exchange: exchange.verb)
        self.payments_on = _grouped(evidence.payments, lambda payment: payment.args["order"])
        loaded = (event for event in evidence.gate_events if event.type == "policy_loaded")
        self.kept_policies = {event.data["policy_version"] for event in loaded}

    def of_the_gate(self):
        for key in sorted(self.payments.keys() - self.ledger.keys()):
            yield Finding("P1", key, "it was paid, and the ledger has no such proposal")
        for one in self.by_verb["propose"]:
            if one.answer in ("ok", "accepted") and one.proposal not in self.ledger:
                yield Finding("P7", one.proposal, "it was acknowledged, and the ledger has no such proposal")
        for key in self.evidence.must_succeed:
            if key not in self.ledger or self.ledger[key].status != "succeeded":
                yield Finding("P6", key, "it was proposed and approved in the calm, and did not succeed")
        for key in self.evidence.owed_signals:
            yield Finding("P6", key, "a signal for it was still unsent after the calm")
        for exchange in self.evidence.exchanges:
            directories = self.versions("directory", exchange.sent_at, exchange.answered_at or 0)
            if exchange.answer in ("ok", "accepted") and all(
                exchange.actor not in one for one in directories
            ):
                yield Finding("P4", exchange.proposal, f"{exchange.actor} was let in after being removed")
        yield from self.changes_to_the_gate()
        yield from self.limits()
        yield from self.resources()

    def of_one(self, entry):
        for event in entry.find(*_ATTEMPTS):
            yield from self.cleared(entry, event)
            yield from self.last_check(entry, event)
        for part in (
            self.same_values,
            self.separation,
            self.once,
            self.ending,
            self.acknowledged,
            self.proof,
        ):
            yield from part(entry)
        if entry.state["steps"]:
            yield from self.plan(entry)

    # What was true at a time

    def versions(self, file, since, until):
        """The good versions that a process may have gone by. A broken edit leaves the last good one."""
        good = [e for e in self.evidence.edits if e.file == file and e.version in rules.VERSIONS[file]]
        ends = [*(edit.at for edit in good[1:]), float("inf")]
        return [
            rules.VERSIONS[file][edit.version]
            for edit, end in zip(good, ends, strict=True)
            if edit.at <= until + _ROUNDING and end >= since - TRUSTED_SECONDS - _ROUNDING
        ]

    def spans(self, begin, end):
        """Each beginning with the next end, which one client sends in turn."""
        for first in self.by_verb[begin]:
            yield first, next((each for each in self.by_verb[end] if each.sent_at > first.sent_at), None)

    def may_act_for_lead(self, delegate, at):
        return any(
            away.said["delegate"] == delegate
            and away.sent_at <= at
            and not (back and back.answer == "ok" and back.answered_at < at)
            for away, back in self.spans("go away", "come back")
        )

    def voted_on(self, entry):
        is_a_covered_step = entry.find("covered") and not entry.state["granted_on"]
        return self.ledger[entry.state["parent"]["id"]] if is_a_covered_step else entry

    def revisions(self, entry):
        """Each revision that led to it, as who made it, the old arguments and the new."""
        entry = self.ledger[entry.state["parent"]["id"]] if entry.state["parent"] else entry
        while older := self.ledger.get(entry.state["supersedes"]):
            yield entry.events[0].actor, older.args, entry.args
            entry = older

    def barred(self, entry):
        editors, asking = set(), None
        for name, old, new in reversed(list(self.revisions(entry))):
            asking = asking or old.get("rule")
            only_lowers = new.get("rule") == old.get("rule") and new.get("amount", 0) < old.get("amount", 0)
            editors |= set() if asking == "adjustable" and only_lowers else {name}
            # Where an approver's revision would be allowed, the rule that asked before asks again.
            asking = asking if name != entry.state["requester"] and new.get("rule") == "allowed" else None
        return {entry.state["requester"], entry.state["request"]["on_behalf_of"], *editors, *rules.SERVICES}

    def standing_votes(self, entry, at):
        """The approvals that the ledger has, and that their senders still meant at that time."""
        voted_on, votes = self.voted_on(entry), {}
        for event in (event for event in voted_on.events if event.at <= at):
            if event.type == "voted" and event.data["decision"] == "approve":
                votes[event.actor] = event.data.get("acting_for", event.actor)
            for name in event.data["voters"] if event.type in ("retracted", "lapsed") else ():
                votes.pop(name, None)
        return {
            name: principal
            for name, principal in votes.items()
            if self.meant_it(voted_on, name, at)
            and not {name, principal} & self.barred(entry)
            and (name == principal or self.may_act_for_lead(name, at))
        }

    def approves(self, exchange, entry):
        wanted = {"decision": "approve", "digest": entry.state["digest"], "shown": entry.args}
        return exchange.may_have_counted and wanted.items() <= exchange.said.items()

    def meant_it(self, entry, name, at):
        """They approved what they were shown, and weren't told since that they had taken that back."""
        meant, latest = False, at + _ROUNDING
        for one in (one for one in self.exchanges[entry.id] if one.actor == name and one.sent_at <= latest):
            if self.approves(one, entry):
                meant = True
            elif one.verb == "retract" and one.answer == "ok" and one.answered_at <= at:
                meant = False
        return meant

    # P1, P4 and P8

    def cleared(self, entry, event):
        votes, judged_at = self.standing_votes(entry, event.at), self.voted_on(entry).find(*_ADMITTED)[0].at
        if entry.state["granted_on"]:
            votes = self.running_grants(entry, event.at)
            yield from self.within_its_grant(entry, event.at)
        sent = (one for one in self.exchanges[self.voted_on(entry).id] if one.actor in votes)
        if entry.args["rule"] == "passkey" and not any("passkey" in one.said for one in sent):
            yield "P1", "it ran with no passkey's approval"
        directories = self.versions("directory", event.at, event.at)
        author, *_ = next(self.revisions(entry), [entry.state["requester"]])
        if author != entry.state["requester"] and not votes and not entry.state["parent"]:
            yield "P3", "an approver's revision ran with no approval"
        for promise, when, at in (("P1", "on admission", judged_at), ("P4", "at the last check", event.at)):
            policies = self.versions("policy", at, at)
            if not any(self.suffices(entry, votes, one, who) for one in policies for who in directories):
                promise = "P8" if entry.args["rule"] == "graded" and promise == "P1" else promise
                yield promise, f"the policy {when} did not let it run with the approvals of {sorted(votes)}"

    def running_grants(self, entry, at):
        origin = self.ledger[entry.state["granted_on"]]

        def runs(name):
            vote = [each for each in origin.find("voted") if each.actor == name and each.at <= at][-1]
            own = (
                one for one in self.exchanges[origin.id] if one.actor == name and self.approves(one, origin)
            )
            return any(at < vote.at + int(one.said.get("grant_for", "0s")[:-1]) + _ROUNDING for one in own)

        votes = self.standing_votes(origin, at).items()
        return {name: whom for name, whom in votes if runs(name) and not {name, whom} & self.barred(entry)}

    def within_its_grant(self, entry, at):
        origin = self.ledger[entry.state["granted_on"]]
        kinds = {
            (one.state["requester"], one.args["rule"], one.args["amount"] > 500) for one in (entry, origin)
        }
        if len(kinds) > 1:
            yield "P1", "it ran on a grant that was given for something else"
        if sum(one.state["granted_on"] == origin.id for one in self.ledger.values()) > rules.GRANT["count"]:
            yield "P1", "its grant was used more often than the rule lets it"
        given_at = max(each.at for each in origin.find("approved") if each.at <= at)
        for one in self.exchanges[origin.id]:
            if (
                one.verb == "end the grant"
                and one.answer == "ok"
                and given_at < one.sent_at
                and one.answered_at + _ROUNDING < at
            ):
                yield "P4", "it ran on a grant that had been ended"

    def suffices(self, entry, votes, policy, directory):
        rule = policy[entry.args["rule"]]
        if rule is None or entry.state["requester"] not in directory:
            return False
        if entry.state["granted_on"] and "grant" not in rule.written:
            return False
        is_unsure = (entry.state["request"]["confidence"] or 0) < rules.CONFIDENT
        seats = rules.ONE.seats if entry.args["rule"] == "graded" and is_unsure else rule.seats
        principals = {principal for name, principal in votes.items() if name in directory}
        return any(
            all(set(roles) & set(directory.get(name, ())) for name, roles in zip(names, seats, strict=True))
            for names in permutations(principals, len(seats))
        )

    def last_check(self, entry, event):
        at, action = event.at, entry.state["request"]["action"]
        if at >= self.voted_on(entry).events[0].at + rules.EXPIRES_SECONDS + _ROUNDING:
            yield "P4", "it was attempted after its deadline"
        for pause, resume in self.spans("pause", "resume"):
            is_paused = (
                pause.answer == "ok" and pause.answered_at < at and not (resume and resume.sent_at <= at)
            )
            if is_paused and pause.said["action"] in (None, action):
                yield "P4", "it was attempted during a pause"
        for file in rules.FILES:
            edits = [edit for edit in self.evidence.edits if edit.file == file and edit.at <= at]
            if edits[-1].version == "missing" and at - edits[-1].at > TRUSTED_SECONDS + _ROUNDING:
                yield "P4", f"it was attempted while no process could read the {file}"
        if event.type == "claimed" and not entry.args["order"].startswith("unversioned"):
            yield from self.precondition(entry, at)

    def precondition(self, entry, at):
        order, shown_at = entry.args["order"], entry.find(*_ADMITTED)[0].at
        for changed, when in self.evidence.order_changes:
            if changed == order and shown_at < when < at - INSPECTION_SECONDS:
                yield "P4", "its order had changed since it was shown"
        for payment in self.payments_on[order]:
            if shown_at < payment.at < at and payment.key != entry.id and not self.was_given_up(payment):
                yield "P4", f"{payment.key} had paid on its order since it was shown"

    def was_given_up(self, payment):
        """An operator had settled it, so nothing held its order or its share of a limit any more."""
        return any(event.data.get("via") == "settlement" for event in self.ledger[payment.key].find("failed"))

    def limits(self):
        unasked = Counter()
        for payment in self.evidence.payments:
            entry = self.ledger.get(payment.key)
            if entry and payment.args["rule"] == "limited" and not self.was_given_up(payment):
                unasked[payment.args["customer"]] += 0 if entry.state["votes"] else payment.args["amount"]
                if unasked[payment.args["customer"]] > rules.BUDGET and not entry.state["votes"]:
                    yield Finding("P1", entry.id, "it was paid unasked, past its customer's limit")

    def resources(self):
        holders = {}
        moves = [
            (event, entry)
            for entry in self.ledger.values()
            for event in entry.events
            if "status" in event.data
        ]
        for event, entry in sorted(moves, key=lambda pair: pair[0].seq):
            order = entry.args.get("order")
            if event.type == "claimed" and holders.setdefault(order, entry.id) != entry.id:
                yield Finding("P4", entry.id, f"it was claimed while {holders[order]} held its order")
            elif event.data["status"] not in ("executing", "unknown") and holders.get(order) == entry.id:
                del holders[order]

    # P2 and P3

    def same_values(self, entry):
        if not self.calls[entry.id]:
            return
        parent = entry.state["parent"]
        root = self.ledger[parent["id"]] if parent else entry
        sent = (
            one.said.get("args")
            for one in (*self.by_verb["propose"], *self.exchanges[root.state["supersedes"] or ""])
        )
        asked = root.args["steps"][parent["index"]]["args"] if parent else root.args
        if root.args not in sent or any(call.args != asked for call in self.calls[entry.id]):
            yield "P2", "the provider got arguments that nobody proposed"

    def separation(self, entry):
        for event in entry.events:
            if event.type == "voted" or event.data.get("via") == "settlement":
                for name in {event.actor, event.data.get("acting_for", event.actor)} & self.barred(entry):
                    yield "P3", f"{name} had a hand in it, and decided it"

    # P5

    def once(self, entry):
        payments, calls, attempts = self.payments[entry.id], self.calls[entry.id], entry.find(*_ATTEMPTS)
        if len(payments) > 1:
            yield "P5", f"the provider paid {len(payments)} times"
        if sum(bool(one.told.get("permit")) for one in self.exchanges[entry.id]) > 1:
            yield "P5", "it had two permits"
        if len(calls) > len(attempts):
            yield (
                "P9",
                f"the provider had {len(calls)} calls, and the audit trail has {len(attempts)} attempts",
            )
        for call in calls if entry.state["run_by"] == "signoff" else ():
            if not any(
                -_ROUNDING <= call.began_at - event.at <= SEND_SECONDS + _ROUNDING for event in attempts
            ):
                yield "P4", "the provider was called with no last check just before"
        if payments and entry.state["superseded_by"] and not self.was_given_up(payments[0]):
            yield "P5", "it was paid, and also replaced"
        if entry.status == "succeeded" and not payments and not entry.state["steps"]:
            yield "P5", "it succeeded, and the provider never paid"
        if payments and entry.status != "succeeded":
            yield from self.paid_after_all(entry)

    def paid_after_all(self, entry):
        if (
            entry.status in FINAL
            and entry.status != "errored"
            and not self.was_given_up(self.payments[entry.id][0])
        ):
            yield "P5", f"it is {entry.status}, and the provider has paid"
        heard = (call.heard_a_success for call in self.calls[entry.id] if call.heard_a_success)
        reports = (one for one in self.exchanges[entry.id] if one.said.get("outcome") == "succeeded")
        was_told = any(each.died_at is None for each in heard) or any(one.answer == "ok" for one in reports)
        if was_told and not entry.find("late_success"):
            yield "P5", "the provider's success reached Signoff, and was dropped"

    def plan(self, entry):
        said = entry.state["explanation"]
        children = (self.ledger[child] for child in entry.state["children"])
        tries = _grouped(
            (one for one in children if "order" in one.args), lambda one: one.state["parent"]["index"]
        )
        for index, step in enumerate(entry.state["steps"]):
            successes = [event.seq for one in tries[index] for event in one.find("succeeded", "late_success")]
            claims = [event.seq for one in tries[index] for event in one.find("claimed")]
            if successes and max(claims) > min(successes):
                yield "P5", f"step {index + 1} was claimed again after it was known to have taken effect"
            if bool(successes) != (step["status"] == "succeeded"):
                yield "P9", f"it calls step {index + 1} {step['status']}, which its tries contradict"
            if len(successes) > 1 and f"step {index + 1} took effect more than once" not in said:
                yield "P9", f"it doesn't say that step {index + 1} took effect twice"
            if successes and "no step took effect" in said:
                yield "P9", f"it says that no step took effect, and step {index + 1} did"

    # P6, P7 and P9

    def ending(self, entry):
        if entry.status not in FINAL:
            yield "P6", f"it is still {entry.status} after the calm"
        for event in entry.find("expired"):
            if event.at < seconds_of(entry.state["expires_at"]) or event.actor != "system":
                yield "P6", "it expired before its deadline, or in a person's name"

    def changes_to_the_gate(self):
        for event in (event for event in self.evidence.gate_events if event.type in _REQUESTED_BY):
            requests = self.by_verb[_REQUESTED_BY[event.type]]
            if not any(
                one.sent_at - _ROUNDING <= event.at <= one.answered_at + _ROUNDING for one in requests
            ):
                yield Finding(
                    "P7", None, f"`{event.type}` at {event.at:.3f} undid what had been acknowledged"
                )

    def acknowledged(self, entry):
        for vote in (event for event in entry.find("voted") if event.data["decision"] == "approve"):
            sent = (one for one in self.exchanges[entry.id] if one.actor == vote.actor)
            if not any(self.approves(one, entry) for one in sent):
                yield "P2", f"an approval of {vote.actor} was counted, though it was for another digest"
            elif not self.meant_it(entry, vote.actor, vote.at):
                yield "P7", f"an approval of {vote.actor} was counted after they had taken it back"
        for one in self.exchanges[entry.id]:
            status, what = one.told.get("status"), one.said.get("decision", one.verb)
            if (status in FINAL and status != entry.status) or one.told.get("digest") not in (
                None,
                entry.state["digest"],
            ):
                yield "P7", f"{one.actor} was told {one.told}, which the ledger contradicts"
            ends_as = {"reject": "rejected", "withdraw": "withdrawn"}.get(what)
            if one.answer == "ok" and ends_as and (entry.status != ends_as or self.payments[entry.id]):
                yield "P7", f"{one.actor} was told that it was {ends_as}"
            if (
                one.answer == "ok"
                and what == "approve"
                and one.actor not in (e.actor for e in entry.find("voted"))
            ):
                yield "P7", f"the approval of {one.actor} was acknowledged, and is not there"
            is_owed_a_verdict = one.answer == "accepted" and one.verb != "propose"
            has_one = {(one.actor, one.verb), ("system", None)} & set(entry.messages)
            if is_owed_a_verdict and not has_one and entry.id not in self.evidence.lost_workflows:
                yield "P7", f"the {one.verb} of {one.actor} was accepted, and never dealt with"

    def proof(self, entry):
        refusals = {(event.actor, event.data["code"]) for event in entry.find("refused")}
        for one in self.exchanges[entry.id]:
            if one.answer in _AUDITED and (one.actor, one.answer) not in refusals:
                yield "P9", f"{one.actor} was refused with {one.answer}, and the audit trail doesn't say so"
        for event in entry.events:
            named = {event.data.get(name) for name in ("policy_version", "present_policy_version")} - {None}
            if named - self.kept_policies:
                yield "P9", f"the ledger lacks the text of the policy that `{event.type}` names"
            is_a_reply = event.type in ("succeeded", "late_success") and event.data.get("via") in (
                "execute",
                "lookup",
                "report",
            )
            if is_a_reply and entry.state["result"] not in (each.receipt for each in self.payments[entry.id]):
                yield "P9", "its result is not the provider's reply"
