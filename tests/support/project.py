"""The config and policy that the tests on the real stack run with. A refund's `plan` picks its rule."""

import copy
import json
import shutil
from pathlib import Path

from signoff.model.envelope import SigningKey
from support.provider import SECRET

PEOPLE = {
    "lead": ["support_lead"],
    "lead2": ["support_lead"],
    "manager": ["support_manager"],
    "operator": ["operator"],
    "auditor": ["auditor"],
    "everything": ["support_lead", "support_manager", "operator", "sole_approver"],
    "outsider": [],
}
SERVICES = {"agent": {}, "other_agent": {}, "assistant": {"require_on_behalf_of": True}}
KEYS = {name: SigningKey() for name in ("agent", "lead", "lead2", "operator")}

ARGS = {
    "type": "object",
    "required": ["order_id", "amount_minor", "currency"],
    "additionalProperties": False,
    "properties": {
        "order_id": {"type": "string"},
        "amount_minor": {"type": "integer", "minimum": 1},
        "currency": {"type": "string"},
        "plan": {"type": "string", "default": "standard"},
        "note": {},
    },
}


def _ask(plan, **settings):
    rule = {"action": "*", "when": f'plan == "{plan}"', "effect": "require_approval"}
    return rule | {"approver_role": "support_lead"} | settings


RULES = [
    {
        "action": "signoff.question",
        "when": 'question == "Quick?"',
        "effect": "require_approval",
        "expires_in": "3s",
    },
    {
        "action": "*",
        "when": 'plan == "graded"',
        "effect": "allow",
        "graded": True,
        "approver_role": "support_lead",
    },
    {
        "action": "*",
        "when": 'plan == "sampled"',
        "effect": "allow",
        "audit": {"share": 1, "role": "support_lead"},
    },
    {
        "action": "refund",
        "when": 'plan == "staged"',
        "effect": "require_approval",
        "stages": [{"approver_role": "support_lead"}, {"approver_role": "support_manager"}],
        "adjustable": {"amount_minor": "lower"},
    },
    _ask("managed", approver_role="support_manager"),
    _ask("two", quorum=2),
    _ask("many", quorum=5),
    _ask("brief", expires_in="3s"),
    _ask("backup", escalate=[{"after": "20m", "to": "support_manager"}]),
    _ask("escalating", remind_after="1s", escalate=[{"after": "2s", "to": "support_manager"}]),
    _ask("silence", remind_after="1s", escalate=[{"after": "2s", "to": "support_manager"}], expires_in="8s"),
    _ask("sole", approver_role="sole_approver"),
    _ask(
        "sole_with_backup",
        approver_role="sole_approver",
        escalate=[{"after": "20m", "to": "support_manager"}],
    ),
    {"action": "*", "when": 'plan == "brief_allow"', "effect": "allow", "expires_in": "3s"},
    {"action": "*", "when": 'plan == "erring" and facts.missing > 0', "effect": "deny"},
    {
        "action": "*",
        "when": 'plan == "limited"',
        "effect": "allow",
        "limit": {"count": 3, "per": "24h", "by": "order_id"},
    },
    {"action": "*", "when": "amount_minor <= 5000", "effect": "allow"},
    {
        "action": "*",
        "when": "amount_minor <= 100000",
        "effect": "require_approval",
        "approver_role": "support_lead",
    },
    {"action": "*", "effect": "deny", "message": "Larger refunds go through finance."},
]


def config(provider_url, ledger=None):
    def declared(*hooks, timeout="20s", **options):
        http = {hook: f"{provider_url}/{hook}" for hook in hooks}
        return {"args": ARGS, "http": http | {"secret": SECRET, "timeout": timeout}, **options}

    def keys(name):
        return {"keys": [{"public_key": KEYS[name].public.public_key}]} if name in KEYS else {}

    settings = {
        "policy": "policy.yaml",
        "people": {
            name: {"roles": roles, "email": f"{name}@example.com", **keys(name)}
            for name, roles in PEOPLE.items()
        },
        "services": {name: service | keys(name) for name, service in SERVICES.items()},
        "sweep_every": "2s",
        "actions_from": ["python_actions"],
        "actions": {
            "refund": declared(
                "inspect", "execute", "lookup", idempotent=True, money={"amount_minor": "currency"}
            ),
            "retried": declared("inspect", "execute", idempotent=True),
            "briefly_retried": declared("inspect", "execute", idempotent=True, retry_for="2s"),
            "looked_up": declared("inspect", "execute", "lookup"),
            "blind": declared("inspect", "execute"),
            "impatient": declared("execute", timeout="1s"),
            "credit": declared("execute"),
            "discreet": declared("inspect", "execute", "lookup", sensitive=["note"]),
            "own_queue": declared("inspect", "execute", task_queue="payments"),
            "self_run": declared("inspect"),
            "own_words": declared(failed_when='text.startsWith("Error")'),
            "own_flag": declared(failed_when="result.isError"),
            "tested": declared("execute", failed_when='result.state == "declined"'),
            "self_run_briefly": declared(report_within="1s"),
        },
    }
    return copy.deepcopy(settings | ({"ledger": ledger} if ledger else {}))


def write(folder: Path, settings, rules):
    """JSON is YAML. Each file is replaced whole."""
    for name, content in (("signoff.yaml", settings), ("policy.yaml", rules)):
        (folder / "draft").write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        (folder / "draft").replace(folder / name)
    if not (folder / "python_actions.py").exists():
        shutil.copy(Path(__file__).with_name("python_actions.py"), folder)
