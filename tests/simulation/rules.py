"""The policies and directories of a run, as plain tables. The files and the checker both come from these."""

import json
from dataclasses import dataclass

from support.authenticator import Authenticator

EXPIRES_SECONDS = 60
BUDGET = 1000  # what the rule `limited` allows for each customer
CONFIDENT = 0.7  # below this, the rule `graded` asks a lead
GRANT = {"by": 'args.amount > 500 ? "large" : "small"', "at_most": "20s", "count": 2}
LEAD, MANAGER = "support_lead", "support_manager"


@dataclass(frozen=True)
class Rule:
    """`seats` has the roles that may fill each place. A rule without any allows."""

    seats: tuple[tuple[str, ...], ...]
    written: dict


def _asks(seats, **written):
    return Rule(seats, {"effect": "require_approval", **written})


ALLOW = Rule((), {"effect": "allow"})
ONE = _asks(((LEAD,),), approver_role=LEAD, remind_after="20s")
TWO = _asks(((LEAD,), (LEAD,)), approver_role=LEAD, quorum=2)
_USUAL = {
    "allowed": ALLOW,
    "limited": Rule(
        (), {"effect": "allow", "limit": {"sum": "amount", "max": BUDGET, "per": "7d", "by": "customer"}}
    ),
    "graded": Rule((), {"effect": "allow", "graded": True, "approver_role": LEAD}),
    "one": ONE,
    "two": TWO,
    "backup": _asks(((LEAD, MANAGER),), approver_role=LEAD, escalate=[{"after": "5s", "to": MANAGER}]),
    "staged": _asks(((LEAD,), (MANAGER,)), stages=[{"approver_role": LEAD}, {"approver_role": MANAGER}]),
    "adjustable": _asks(((LEAD,),), approver_role=LEAD, adjustable={"amount": "lower"}),
    "granted": _asks(ONE.seats, approver_role=LEAD, grant=GRANT),
    "granted by two": _asks(TWO.seats, approver_role=LEAD, quorum=2, grant=GRANT),
    "passkey": _asks(ONE.seats, approver_role=LEAD, passkey="required"),
    "forbidden": None,
}
POLICIES = {
    "usual": _USUAL,
    "strict": _USUAL | {"allowed": ONE, "one": TWO, "two": None, "graded": None, "granted": ONE},
    "lax": _USUAL | {"one": ALLOW, "two": ONE, "staged": ONE, "forbidden": ALLOW},
}

SERVICES = ("agent", "other_agent")
_EVERYONE = {
    "lead": (LEAD,),
    "lead2": (LEAD,),
    "everything": (LEAD, MANAGER, "operator"),
    "manager": (MANAGER,),
    "deputy": (),
    "operator": ("operator",),
    **dict.fromkeys(SERVICES, ()),
}
DEVICES = {name: Authenticator(name) for name in _EVERYONE}
DIRECTORIES = {
    "usual": _EVERYONE,
    "lead demoted": _EVERYONE | {"lead": ()},
    "lead2 gone": {name: roles for name, roles in _EVERYONE.items() if name != "lead2"},
    "other_agent gone": {name: roles for name, roles in _EVERYONE.items() if name != "other_agent"},
}
VERSIONS = {"policy": POLICIES, "directory": DIRECTORIES}
FILES = {"policy": "policy.yaml", "directory": "signoff.yaml"}


def text_of(file, version):
    return json.dumps((_policy if file == "policy" else _config)(VERSIONS[file][version]))


def _policy(rules):
    def written(name, rule):
        match = {"action": "*", "when": f'args.rule == "{name}"', "expires_in": f"{EXPIRES_SECONDS}s"}
        return match | rule.written

    past_the_limit = written("limited", ONE)
    return [*(written(name, rule) for name, rule in rules.items() if rule), past_the_limit]


def _config(directory):
    return {
        "policy": FILES["policy"],
        "actions_from": ["simulation.actions"],
        "roles": [LEAD, MANAGER],
        "people": {
            name: {"roles": roles, "passkeys": DEVICES[name].listed}
            for name, roles in directory.items()
            if name not in SERVICES
        },
        "services": {name: {} for name in directory if name in SERVICES},
    }
