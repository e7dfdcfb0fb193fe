"""`Stack`'s verbs on a `LocalGate`, for rules that need days of time or many cases, and no Temporal."""

import copy

from signoff.ledger.listing import Listing, select
from signoff.ledger.tags import awaiting
from signoff.ledger.verify import verify
from signoff.model.state import Status
from signoff.testing import LocalGate
from support import project
from support.stack import Stack


class Local(Stack):
    def __init__(self, folder, provider, rules=(), now=None, calendars=None, people=None, **settings):
        self.folder, self.provider = folder, provider
        self.settings = project.config(provider.url) | {"actions_from": []} | settings
        self.rules = [*rules, *copy.deepcopy(project.RULES)]
        self.rules = {"rules": self.rules, "calendars": calendars} if calendars else self.rules
        for name, more in (people or {}).items():
            self.settings["people"][name] = self.settings["people"].get(name, {}) | more
        self.save()
        self.local = LocalGate(folder / "signoff.yaml", now=now)
        self.gate, self.advance = self.local.client, self.local.advance

    def __enter__(self):
        self.local.__enter__()
        self.service = self.local._open.service
        return self

    def __exit__(self, *_):
        with self.service.ledger.reading() as reader:
            findings = verify(reader).findings
        self.local.__exit__()
        assert findings == []

    def http(self, method, path, by="agent", **options):
        return self.gate(by)._transport._blocking.request(method, path, **options)

    def queue(self, name):
        mine = Listing(None, [Status.PENDING], only=awaiting(name, self.service.directory))
        with self.service.ledger.reading() as reader:
            return [state.id for state in select(reader, mine, skip=0, size=100)]

    def told(self, proposal):
        return [(e.type, e.data["to"]) for e in self.events(proposal) if "to" in e.data]

    def when(self, proposal, condition):
        """Nothing happens between calls, so there is nothing to wait for."""
        now = self.get(proposal)
        assert condition(now), now
        return now

    def _reload(self):
        self.save()
        for _ in range(2):
            self.service.live.poll()
            self.service.live.poll_shadow()
        assert self.service.live.problems == []
