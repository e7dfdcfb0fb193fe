"""Signoff's real processes, driven from outside as its users would."""

import asyncio
import copy
import json
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager, nullcontext
from datetime import date, timedelta

import httpx
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from temporalio.client import Client

from signoff import Gate
from signoff.cli import main
from signoff.config.files import load_config
from signoff.config.keys import api_signing_key
from signoff.config.places import DevAccess, make_state
from signoff.ledger import tokens
from signoff.ledger.store import Ledger
from signoff.serving import free_port
from signoff.temporal import Signer
from support import project, until


def environment(**extra):
    ours = ("SIGNOFF_URL", "SIGNOFF_TOKEN", "SIGNOFF_CONFIG", "SIGNOFF_STATE", "SIGNOFF_LOG_", "TEMPORAL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | extra


def signoff(*words, cwd, input="", **env):
    command = [sys.executable, "-m", "signoff", *map(str, words)]
    return subprocess.run(
        command, cwd=cwd, input=input, env=environment(**env), capture_output=True, text=True
    )


@contextmanager
def _keeping_signals():
    handlers = {
        each: signal.getsignal(each)
        for each in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    }
    timer = signal.getitimer(signal.ITIMER_REAL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def signoff_here(*words, cwd, input="", **env):
    """As `signoff`, but in this process, which saves starting Python."""
    env = dict.fromkeys(os.environ) | environment(**env)
    with chdir(cwd), _keeping_signals() if words[0] in ("hook", "run") else nullcontext():
        ran = CliRunner().invoke(main, list(map(str, words)), input=input, env=env, catch_exceptions=False)
    return subprocess.CompletedProcess(words, ran.exit_code, ran.stdout, ran.stderr)


def child_of(pid):
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).split()
    (child,) = (int(own) for own, parent in zip(table[::2], table[1::2], strict=True) if int(parent) == pid)
    return child


def total_of(metrics, name, **labels):
    families = text_string_to_metric_families(metrics)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    assert samples, f"there is no metric {name}"
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Process:
    """One `signoff` process. `start` returns once it has said that it is ready."""

    def __init__(self, folder, *words, **env):
        self.folder, self.words, self.env = folder, [str(word) for word in words], env
        self.log_path = folder / f"{words[0]}-{uuid.uuid4().hex[:6]}.log"
        self.log_path.touch()
        self.popen = None

    def start(self):
        def announcements():
            return self.output.count("is ready at") + self.output.count('.ready"')

        before = announcements()
        with self.log_path.open("a") as log:
            command = [sys.executable, "-m", "signoff", *self.words]
            self.popen = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env=environment(**self.env)
            )
        until(lambda: announcements() > before or self.popen.poll() is not None, 200, "start-up")
        assert self.popen.poll() is None, self.output
        return self

    @property
    def output(self):
        return self.log_path.read_text()

    def lines(self, event=None):
        lines = [json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if event in (None, line["event"])]

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self):
        if self.popen and self.popen.poll() is None:
            self.popen.terminate()
            try:
                self.popen.wait(40)
            finally:
                self.popen.kill()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()


class Stack:
    """A project folder, its tokens, and ways to talk to whatever serves it."""

    def __init__(self, folder, provider, ledger=None, **settings):
        self.folder, self.provider, self.state = folder, provider, folder / ".signoff"
        self.settings, self.rules = (
            project.config(provider.url, ledger) | settings,
            copy.deepcopy(project.RULES),
        )
        self.port, self.temporal_port = free_port(), free_port()
        self.url, self.temporal_address = f"http://127.0.0.1:{self.port}", f"127.0.0.1:{self.temporal_port}"
        self.save()
        self.ledger_url = load_config(folder / "signoff.yaml").ledger_url(make_state(self.state))
        self.key = api_signing_key(load_config(folder / "signoff.yaml"), self.state)
        with closing(Ledger(self.ledger_url)) as ledger:
            ledger.prepare(self.settings.get("deployment", "default"))
            with ledger.writing() as writer:
                tokens.set_signer(writer, self.key, may_sign_old_tokens=True)
                self.tokens = {
                    name: tokens.create(writer, self.key, name)
                    for name in [*project.PEOPLE, *project.SERVICES]
                }
        self.dev = Process(folder, "dev", "--port", self.port, "--temporal-port", self.temporal_port)
        self._http, self._gates = (
            httpx.Client(base_url=self.url, timeout=90, trust_env=False, verify=False),
            {},
        )

    def save(self):
        project.write(self.folder, self.settings, self.rules)

    def gate(self, name):
        if name not in self._gates:
            self._gates[name] = Gate(self.url, token=self.tokens[name], timeout=60)
        return self._gates[name]

    def http(self, method, path, by="agent", headers=(), **options):
        auth = {"Authorization": f"Bearer {self.tokens[by]}"} if by else {}
        return self._http.request(method, path, headers=auth | dict(headers), **options)

    def cli(self, *words, **options):
        return signoff(*words, cwd=self.folder, **options)

    def args(self, order, amount=48_700, **more):
        return {"order_id": getattr(order, "id", order), "amount_minor": amount, "currency": "RUB", **more}

    def propose(
        self, order, amount=48_700, *, action="refund", by="agent", key=None, on_behalf_of=None, **more
    ):
        """The proposal once policy has spoken, or once something holds it."""
        key, args = key or uuid.uuid4().hex, self.args(order, amount, **more)
        proposal = self.gate(by).propose(
            action, args, key=key, reason="Arrived broken", on_behalf_of=on_behalf_of
        )
        return self.judged(proposal) if proposal.status == "received" else proposal

    def unsure(self, order, confidence, amount=100, *, action="refund", by="agent", plan="graded", **more):
        args, key = self.args(order, amount, plan=plan), uuid.uuid4().hex
        return self.judged(
            self.gate(by).propose(action, args, key=key, reason="Broken", confidence=confidence, **more)
        )

    def retract(self, proposal, by="lead"):
        return self._counted(lambda: self.gate(by).retract(proposal.id))

    def grade(self, proposal, right, by="lead"):
        return self._counted(lambda: self.gate(by).feedback(proposal.id, right=right))

    @contextmanager
    def away(self, name, delegate=None):
        absence = self.gate(name).away(ends=date.today() + timedelta(days=3), delegate=delegate)  # noqa: DTZ011
        try:
            yield absence
        finally:
            self.gate(name).end_absence(absence.id)

    def judged(self, proposal):
        return self.when(proposal, lambda now: now.status != "received" or "On hold" in now.explanation)

    def plan(self, *steps, by="agent", key=None):
        """Each step is an action and its arguments."""
        return self.judged(self.gate(by).plan(steps, key=key or uuid.uuid4().hex, reason="Arrived broken"))

    def ask(self, question="Which order?", *, by="agent", role="support_lead", **more):
        more = {"key": uuid.uuid4().hex, "reason": "Two orders match", **more}
        return self.judged(self.gate(by).ask(question, role=role, **more))

    def answer(self, question, option=None, *, by="lead", text=None):
        return self._counted(
            lambda: self.gate(by).answer(getattr(question, "id", question), option=option, text=text)
        )

    def stuck(self, plan, after=0):
        """The question about its failed step, once it has more than `after` children."""
        found = self.when(
            plan, lambda now: now.final or (len(now.children) > after and "is asked" in now.explanation)
        )
        assert not found.final, found.explanation
        return self.get(found.children[-1])

    def approve(self, proposal, by="lead", **options):
        return self._counted(lambda: self.gate(by).approve(proposal.id, digest=proposal.digest, **options))

    def reject(self, proposal, by="lead", **options):
        return self._counted(lambda: self.gate(by).reject(proposal.id, digest=proposal.digest, **options))

    def revise(self, proposal, by="agent", **changes):
        return self._counted(
            lambda: self.gate(by).revise(proposal.id, proposal.args | changes, digest=proposal.digest)
        )

    def withdraw(self, proposal, by="agent"):
        return self._counted(lambda: self.gate(by).withdraw(proposal.id))

    def settle(self, proposal, by="operator", *, applied):
        return self._counted(
            lambda: self.gate(by).settle(proposal.id, applied=applied, comment="asked the bank")
        )

    def _counted(self, send):
        """On a busy machine the answer may be a 202; a repeat is harmless."""
        return until(lambda: (answer := send()).counted and answer)

    def get(self, proposal):
        return self.gate("auditor").get(getattr(proposal, "id", proposal))

    def when(self, proposal, condition):
        try:
            return until(lambda: condition(now := self.get(proposal)) and now)
        except TimeoutError:
            raise AssertionError(f"it stayed at {self.get(proposal)}") from None

    def reaches(self, proposal, status):
        found = self.when(proposal, lambda now: now.status == status or now.final)
        assert found.status == status, found.explanation
        return found

    def held(self, proposal, why):
        found = self.when(proposal, lambda now: why in now.explanation or now.final)
        assert not found.final, found.explanation
        return found

    def events(self, proposal, type=None):
        found = self.gate("auditor").events(getattr(proposal, "id", proposal))
        return [event for event in found if type in (None, event.type)]

    def refusals(self, proposal):
        return [(event.actor, event.data["code"]) for event in self.events(proposal, "refused")]

    def metric(self, name, url=None, **labels):
        return total_of(self._http.get(f"{url or self.url}/metrics").text, name, **labels)

    @contextmanager
    def paused(self, **scope):
        self.gate("operator").pause(**scope)
        try:
            yield
        finally:
            self.gate("operator").resume(**scope)

    @contextmanager
    def edited(self, change):
        """Change `settings` or `rules` in the files, and wait until the running gate has seen it."""
        before = copy.deepcopy((self.settings, self.rules))
        try:
            change(self)
            self._reload()
            yield
        finally:
            leavers = self.leavers()
            self.settings, self.rules = before
            self._reload()
            self.renew_tokens(leavers)

    def leavers(self):
        """Those who are missing from the config. It waits until the gate has revoked their tokens."""
        names = self.tokens.keys() - {*self.settings["people"], *self.settings["services"]}
        if names:
            with closing(Ledger(self.ledger_url)) as ledger, ledger.reading() as reader:
                until(lambda: names.isdisjoint(token.name for token in tokens.listed(reader)))
        return names

    def renew_tokens(self, names):
        for name in names:
            with closing(Ledger(self.ledger_url)) as ledger, ledger.writing() as writer:
                self.tokens[name] = tokens.create(writer, self.key, name)
            self._gates.pop(name, None)

    def _reload(self):
        def reloads():
            return len(self.dev.lines("config.reloaded") + self.dev.lines("config.refused"))

        before = reloads()
        self.save()
        until(lambda: reloads() > before, what="the reload")

    def dev_link(self, name):
        return f"{self.url}/signin?dev={DevAccess.load(self.state).token(name)}"

    def signer(self, name):
        return Signer(name, project.KEYS[name].pem(), deployment=self.settings.get("deployment", "default"))

    def temporal(self, use):
        """Run `use(client)` with the plain Temporal client."""

        async def run():
            return await use(await Client.connect(self.temporal_address))

        return asyncio.run(run())

    def signal(self, proposal, *args, name="message"):
        handle_id = getattr(proposal, "id", proposal)
        self.temporal(lambda client: client.get_workflow_handle(handle_id).signal(name, args=args))

    def finished_history(self, proposal):
        async def fetch(client):
            await client.get_workflow_handle(proposal.id).result()
            return await client.get_workflow_handle(proposal.id).fetch_history()

        return self.temporal(fetch)

    def check_clean_ending(self, *processes):
        """Whatever the tests did, the ledger verifies and nothing raised where no test could see it."""
        for gate in self._gates.values():
            gate.close()
        self._http.close()
        verified = signoff_here("audit", "verify", cwd=self.folder)
        assert verified.returncode == 0, verified.stdout + verified.stderr
        lines = [line for process in processes for line in process.lines()]
        assert [line for line in lines if "exception" in line and line["event"] != "hook.failed"] == []


def deployment(folder, provider, borrowed, ledger, **temporal):
    """A project for separate processes, on the Temporal server of another stack."""
    name = uuid.uuid4().hex
    temporal |= {"address": borrowed.temporal_address, "task_queue": name}
    stack = Stack(folder, provider, ledger, deployment=name, temporal=temporal, sweep_every="30s")
    del stack.settings["actions"]["own_queue"]
    stack.temporal_address = borrowed.temporal_address
    stack.save()
    return stack


@contextmanager
def together(*processes):
    with ExitStack() as started, ThreadPoolExecutor() as pool:
        list(pool.map(started.enter_context, processes))
        yield processes
