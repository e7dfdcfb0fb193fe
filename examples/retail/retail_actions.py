"""The store's seven write tools as Signoff actions. The calls carry no amount, so `inspect` works it out."""

import os
from functools import cache, partial
from typing import Any, Literal
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field
from rules import TOOLS, Record, Refused, gather

from signoff import Action, Call, Change, Inspection, Lookup, NotDone, action


class InTask(BaseModel):
    task: str = Field(pattern=r"^\w+$", description="Whose copy of the store.")


class OnOrder(InTask):
    order_id: str


class Cancellation(OnOrder):
    reason: Literal["no longer needed", "ordered by mistake"]


class Payment(OnOrder):
    payment_method_id: str


class Return(Payment):
    item_ids: list[str] = Field(min_length=1)


class Swap(Return):
    new_item_ids: list[str]


class Address(InTask):
    address1: str
    address2: str
    city: str
    state: str
    country: str
    zip: str


class OrderAddress(OnOrder, Address):
    pass


class UserAddress(Address):
    user_id: str


class Facts(BaseModel):
    refund_minor: int = Field(description="Cents back to the customer; negative where they pay more.")
    other_state: bool = Field(description="The address moves to another state.")


@cache
def _store() -> httpx.Client:
    return httpx.Client(base_url=os.environ["RETAIL_STORE_URL"], trust_env=False)


def _fetch(task: str, table: str, key: str) -> Record:
    reply = _store().get(f"/{task}/{table}/{quote(key, safe='')}")
    if reply.status_code == httpx.codes.NOT_FOUND:
        raise Refused(reply.json()["detail"])
    return dict(reply.raise_for_status().json())


def _inspect(args: InTask, call: Call) -> Inspection:
    try:
        case = gather(call.args, partial(_fetch, args.task))
        plan = TOOLS[call.action](case)
    except Refused as refusal:
        return Inspection(refuse=str(refusal))
    target, refund = case.order or case.user, sum(plan.payouts.values())
    name = target.get("order_id") or target["user_id"]
    money = f", {'paying back' if refund > 0 else 'charging'} ${abs(refund) / 100:,.2f}" if refund else ""
    state = plan.changes.get("address", target["address"])["state"]
    # Orders have no version, so the diff and the record are the precondition.
    return Inspection(
        resource=f"{args.task}/{name}",
        facts={"refund_minor": refund, "other_state": state != target["address"]["state"]},
        summary=f"{call.action.replace('_', ' ').capitalize()}: {name}{money}",
        system="retail store",
        diff=[
            Change(field=field, before=target.get(field), after=new) for field, new in plan.changes.items()
        ],
        records=[target],
        reversible="address" in plan.changes,
    )


def _lookup(_: InTask, call: Call) -> Lookup:
    found = _store().get(f"/effects/{call.idempotency_key}").raise_for_status().json()
    return Lookup(applied=bool(found), result=found[0] if found else None)


def _tool(name: str, model: type[InTask]) -> Action:
    def execute(args: InTask, call: Call) -> Any:
        headers = {"Idempotency-Key": call.idempotency_key}
        reply = _store().post(f"/{args.task}/{name}", json=args.model_dump(exclude={"task"}), headers=headers)
        if reply.is_client_error:
            raise NotDone(reply.text)
        return reply.raise_for_status().json()

    execute.__annotations__["args"] = model  # one function serves seven schemas
    made = action(name=name, facts=Facts)(execute)
    made.inspect(_inspect)
    made.lookup(_lookup)
    return made


cancel = _tool("cancel_pending_order", Cancellation)
return_items = _tool("return_delivered_order_items", Return)
exchange = _tool("exchange_delivered_order_items", Swap)
change_items = _tool("modify_pending_order_items", Swap)
change_payment = _tool("modify_pending_order_payment", Payment)
change_order_address = _tool("modify_pending_order_address", OrderAddress)
change_user_address = _tool("modify_user_address", UserAddress)
