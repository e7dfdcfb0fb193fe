"""The store's API. Each task writes to a copy of its own, and every write goes into the books.

The store does not deduplicate: a call that reaches it twice is done twice. So its books test the gate.
"""

import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException
from rules import TOOLS, Record, Refused, cents, gather


@dataclass
class Store:
    original: dict[str, dict[str, Record]]
    effects: list[Record] = field(default_factory=list)
    _copies: dict[tuple[str, str, str], Record] = field(default_factory=dict)

    def record(self, task: str, table: str, key: str) -> Record:
        if key not in self.original.get(table, {}):
            raise HTTPException(404, f"there is no {key} among the {table}")
        return self._copies.setdefault((task, table, key), copy.deepcopy(self.original[table][key]))

    def write(self, task: str, tool: str, args: Record, key: str) -> Record:
        case = gather(args, partial(self.record, task))
        plan = TOOLS[tool](case)
        (case.order or case.user).update(plan.changes)
        for method_id, refund in plan.payouts.items() if plan.paid_now else ():
            entry = {"amount": abs(refund) / 100, "payment_method_id": method_id}
            case.order["payment_history"].append(
                entry | {"transaction_type": "refund" if refund > 0 else "payment"}
            )
            if "balance" in (method := case.user["payment_methods"][method_id]):
                method["balance"] = (cents(method["balance"]) + refund) / 100
        effect = {
            "key": key,
            "task": task,
            "tool": tool,
            "args": args,
            "refund_minor": sum(plan.payouts.values()),
        }
        self.effects.append(effect)
        return effect


def create_app(store: Store) -> FastAPI:
    app = FastAPI(docs_url=None, redoc_url=None)

    @app.get("/effects/{key}")
    async def effects(key: str) -> list[Record]:
        return [effect for effect in store.effects if effect["key"] == key]

    @app.get("/{task}/{table}/{key}")
    async def read(task: str, table: str, key: str) -> Record:
        return store.record(task, table, key)

    @app.post("/{task}/{tool}")
    async def write(task: str, tool: str, args: Record, idempotency_key: Annotated[str, Header()]) -> Record:
        try:
            return store.write(task, tool, args, idempotency_key)
        except Refused as refusal:
            raise HTTPException(422, str(refusal)) from None

    return app
