"""The actions that Signoff gates in the benchmarks."""

from pydantic import BaseModel, PositiveInt

from benchmarks.effects import pay
from signoff import Action, action


class Refund(BaseModel):
    order_id: str
    amount_minor: PositiveInt


@action
async def refund(args: Refund) -> dict[str, str]:
    return pay(args.order_id)


own_refund = Action("own_refund", args=Refund)  # its requester runs it
