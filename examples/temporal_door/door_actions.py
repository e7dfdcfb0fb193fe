"""The example's one action. Its effect is a line in refunds.log."""

from pathlib import Path

from pydantic import BaseModel, PositiveInt

from signoff import Call, action


class Refund(BaseModel):
    order_id: str
    amount_minor: PositiveInt


@action
def refund(args: Refund, call: Call) -> None:
    with Path("refunds.log").open("a") as log:
        print(call.idempotency_key, args.model_dump_json(), file=log)
