"""`Stack`'s verbs on a `LocalGate`, for rules that need days of time or many cases, and no Temporal."""

import copy
import shutil
from pathlib import Path

import httpx

from signoff.ledger.listing import Listing, select
from signoff.ledger.tags import awaiting
from signoff.ledger.verify import verify
from signoff.model.state import Status
from signoff.testing import LocalGate
from support import project
from support.stack import Stack, signoff_here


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
        self.expected_findings = []

    def __enter__(self):
        self.local.__enter__()
        self.service, self.url = self.local._open.service, self.local.url
        return self

    def __exit__(self, *_):
        with self.service.ledger.reading() as reader:
            findings = verify(reader).findings
        self.local.__exit__()
        assert findings == self.expected_findings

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

    def leavers(self):
        return []  # a `LocalGate` stores none

    def _reload(self):
        self.save()
        for _ in range(2):
            self.service.live.poll()
            self.service.live.poll_shadow()
        assert self.service.live.problems == []


class SharedLocal(Local):
    """A `Local` for many tests. Their clients may act from other threads and processes, so `when` waits."""

    when, http = Stack.when, Stack.http

    def __init__(self, folder, provider):
        # Under a name of its own, since a test may load a stack's `python_actions` into this process.
        shutil.copy(Path(__file__).with_name("python_actions.py"), folder / "shared_actions.py")
        super().__init__(folder, provider, actions_from=["shared_actions"])

    def __enter__(self):
        super().__enter__()
        self.tokens = {name: self.local.token(name) for name in [*project.PEOPLE, *project.SERVICES]}
        self._http = httpx.Client(base_url=self.url, timeout=90, trust_env=False, verify=False)
        self.port = self._http.base_url.port
        return self

    def __exit__(self, *_):
        self._http.close()
        super().__exit__()

    def cli(self, *words, by):
        return signoff_here(*words, cwd=self.folder, SIGNOFF_URL=self.url, SIGNOFF_TOKEN=self.tokens[by])
