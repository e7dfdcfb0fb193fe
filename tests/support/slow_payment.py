"""A Python action that isn't idempotent. It can't reach its provider at first, and then it pays slowly."""

import time
from pathlib import Path

from pydantic import BaseModel

from signoff import Unreachable, action

HERE = Path(__file__).parent


class Refund(BaseModel):
    order_id: str
    amount_minor: int
    currency: str
    plan: str = "standard"


@action(timeout="2s")
def slow_payment(args: Refund):
    """It takes 1.5 s, or longer while the order has a `.hold` file."""
    tried = HERE / f"{args.order_id}.tried"
    if not tried.exists():
        tried.touch()
        raise Unreachable("no route")
    with (HERE / f"{args.order_id}.paid").open("a") as books:
        print(args.amount_minor, file=books)
    time.sleep(1.5)
    while (HERE / f"{args.order_id}.hold").exists():
        time.sleep(0.05)
    return "paid"
