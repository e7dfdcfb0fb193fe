"""Python actions for the tests. An effect is a line in a file that is named for the order."""

import asyncio
import time
import uuid
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, field_validator

from signoff import Action, Call, Inspection, Lookup, NotDone, Stale, Unreachable, action

HERE = Path(__file__).parent


class Refund(BaseModel):
    order_id: str
    amount_minor: int = Field(gt=0)
    currency: Annotated[str, StringConstraints(to_upper=True, strip_whitespace=True)]
    plan: str = "standard"
    note: str = ""
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)


def _pay(args: Refund):
    with (HERE / f"{args.order_id}.paid").open("a") as books:
        print(args.model_dump_json(), file=books)


def _signalled(args: Refund):
    return (HERE / f"{args.order_id}.go").exists()


@action
def in_python(args: Refund, call: Call):
    if args.note == "unreachable" and not _signalled(args):
        raise Unreachable("no route")
    refusals = {
        "declined": NotDone("the card was declined"),
        "moved": Stale("version 8"),
        "crash": OSError("reset"),
    }
    if args.note in refusals:
        raise refusals[args.note]
    _pay(args)
    return {"key": call.idempotency_key, "version": call.expected_version}


@in_python.inspect
async def _(args: Refund):
    if args.note == "cancelled":
        raise asyncio.CancelledError
    return Inspection(refuse="the order is closed") if args.note == "closed" else Inspection(version="v1")


@action(name="in_asyncio")
async def pays_then_raises(args: Refund):
    await asyncio.sleep(0)
    _pay(args)
    raise ConnectionResetError


@pays_then_raises.lookup
async def _(args: Refund):
    return Lookup(applied=(HERE / f"{args.order_id}.paid").exists(), result="found")


@action(timeout="500ms")
def overdue(args: Refund):
    while not _signalled(args):
        time.sleep(0.05)
    if args.note == "declined":
        raise NotDone("the card was declined")
    _pay(args)
    return "late"


by_requester = Action("by_requester", args=Refund)


class Payout(Refund):
    @field_validator("note")
    @classmethod
    def _is_valid(cls, account):
        if account.endswith("?"):
            raise ValueError(f"{account} is not an account")
        return account


@action(sensitive=["note"])
def indiscreet(args: Payout):
    raise KeyError(args.note)


secret_by_requester = Action("secret_by_requester", args=Payout, sensitive=["note"])
