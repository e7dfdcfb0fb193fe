"""A ledger with one of everything, and the audit commands on it."""

import json
from contextlib import closing, contextmanager
from types import SimpleNamespace

import sqlalchemy as sa
from click.testing import CliRunner

from signoff.cli import main
from signoff.ledger import tables
from signoff.ledger.store import Ledger
from signoff.model.envelope import SigningKey

WORDS = "Zq7private"  # in every text of the story, and in no other
SECRET = "IBAN-Zq7private-0042"


def story(gate):
    """Each but `waiting` is final. `other` holds none of the words."""
    agent, orders = gate.gate("agent"), [gate.provider.order() for _ in range(8)]
    said = {"reason": f"For {WORDS}", "evidence": [{WORDS: f"«{WORDS}»\n"}], "reference": WORDS}
    orders[0].note = f"pay to {SECRET}"
    args = gate.args(orders[0], note={"account": SECRET})
    paid = agent.propose("discreet", args, key=f"key-{WORDS}", on_behalf_of="outsider", **said)
    refusal = gate.http("POST", f"/v1/proposals/{paid.id}/decisions", json={"decision": "approve"})
    again = {"action": "refund", "args": args, "reason": WORDS}
    reused = gate.http("POST", "/v1/proposals", json=again, headers={"Idempotency-Key": f"key-{WORDS}"})
    assert (refusal.json()["code"], reused.json()["code"]) == ("self_approval", "key_reused")
    gate.approve(paid, comment=f"{SECRET} is theirs")
    gate.gate("lead").feedback(paid.id, right=True, comment=WORDS)

    rejected = gate.propose(orders[1])
    gate.reject(rejected, comment=f'=HYPERLINK("{WORDS}")')
    quoting = gate.propose(orders[1])
    assert WORDS in quoting.explanation

    replaced = gate.propose(orders[2], note=WORDS)
    revision = gate.get(gate.revise(replaced, "lead", amount_minor=40_000, note="none"))
    revision = gate.get(revision.superseded_by or revision.id)
    gate.approve(revision, "lead2")

    orders[4].script["execute"].append((402, {"error": WORDS}))
    steps = [("discreet", gate.args(orders[3], note=SECRET)), ("refund", gate.args(orders[4]))]
    plan = gate.plan(*steps)
    gate.approve(plan, comment=WORDS)
    gate.answer(gate.stuck(plan), "skip", text=WORDS)

    call = {
        "id": WORDS,
        "label": WORDS,
        "action": "refund",
        "args": gate.args(orders[5], 100, plan="limited"),
    }
    question = gate.ask(f"Is it {WORDS}?", options=[call], suggestion=WORDS)
    gate.answer(question, WORDS)
    less = {"label": WORDS, "args": gate.args(orders[6], 50, note=WORDS)}
    unsure = gate.unsure(orders[6], 0.1, doubt=WORDS, alternatives=[less])
    gate.answer(unsure, "alternative-1")
    notice = agent.notify(WORDS, role="support_lead", key="notice")

    other, waiting = gate.propose(orders[7], 100), gate.propose(orders[7])
    named = {
        "paid": paid,
        "rejected": rejected,
        "quoting": quoting,
        "replaced": replaced,
        "revision": revision,
    }
    named |= {"plan": plan, "question": question, "unsure": unsure, "notice": notice}
    named |= {"other": other, "waiting": waiting, "step": gate.get(plan).children[0]}
    return SimpleNamespace(**{name: gate.get(each) for name, each in named.items()}, args=args, orders=orders)


class Auditor:
    """The commands, with `key` as the API's own and the key that signed the story's messages retired."""

    def __init__(self, folder, url, old_key):
        self.folder, self.url, self.key = folder, url, SigningKey()
        self.keys = [self.key.public.public_key, old_key]
        folder.mkdir(exist_ok=True)
        (folder / "api.pem").write_bytes(self.key.pem())
        listed = [{"public_key": self.keys[0]}, {"public_key": old_key, "status": "retired"}]
        settings = {"policy": "none.yaml", "ledger": url, "signing_key": "api.pem", "api_keys": listed}
        (folder / "signoff.yaml").write_text(json.dumps(settings))

    @classmethod
    def of(cls, gate):
        url = str(gate.service.ledger._engine.url)
        return cls(gate.folder / "audit", url, gate.service.live._own_key.public_key)

    def copy(self, folder, url=None):
        url = url or f"sqlite:///{folder}/ledger.db"
        with closing(Ledger(url)) as ledger, self.connected() as source:
            ledger.prepare("default")
            with ledger.writing() as writer:
                for table in tables.metadata.sorted_tables:
                    writer.connection.execute(table.delete())
                    if rows := source.execute(sa.select(table)).mappings().all():
                        writer.connection.execute(table.insert(), rows)
        return Auditor(folder, url, self.keys[1])

    @contextmanager
    def connected(self):
        with closing(Ledger(self.url)) as ledger, ledger.writing() as writer:
            yield writer.connection

    def sql(self, *statements):
        with self.connected() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    def dump(self):
        with self.connected() as connection:
            rows = (connection.execute(sa.select(table)).all() for table in tables.metadata.sorted_tables)
            return "\n".join(str(value) for table in rows for row in table for value in row)

    def run(self, *words, code=0, input=None):
        places = {"SIGNOFF_CONFIG": str(self.folder / "signoff.yaml"), "SIGNOFF_STATE": str(self.folder)}
        done = CliRunner().invoke(main, ["audit", *map(str, words)], input, places, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    def checkpoint(self, name="checkpoint.json", *more):
        self.run("checkpoint", "-o", self.folder / name, *more)
        return self.folder / name

    def receipt(self, proposal):
        return json.loads(self.run("receipt", getattr(proposal, "id", proposal)))

    def check(self, receipt, *more, keys=None, code=0):
        (file := self.folder / "receipt.json").write_text(json.dumps(receipt))
        trusted = [word for key in keys or self.keys for word in ("--public-key", key)]
        return self.run("verify-receipt", file, *trusted, *more, code=code)
