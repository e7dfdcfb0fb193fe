"""The action that Signoff gates in the benchmarks."""

from pydantic import BaseModel, PositiveInt

from benchmarks.effects import pay
from signoff import action


class Refund(BaseModel):
    order_id: str
    amount_minor: PositiveInt


@action
async def refund(args: Refund) -> dict[str, str]:
    return pay(args.order_id)
