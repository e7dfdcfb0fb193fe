"""The actions that Signoff gates in the benchmarks."""

from pydantic import BaseModel, PositiveInt

from benchmarks.effects import pay
from signoff import Action, Inspection, action


class Refund(BaseModel):
    order_id: str
    amount_minor: PositiveInt


@action
async def refund(args: Refund) -> dict[str, str]:
    return pay(args.order_id)


async def _pay(args: Refund) -> dict[str, str]:
    return pay(args.order_id)


credit, on_one_account, on_its_order = (
    action(name=name)(_pay) for name in ("credit", "on_one_account", "on_its_order")
)
on_one_account.inspect(lambda args: Inspection(resource="account"))
on_its_order.inspect(lambda args: Inspection(resource=args.order_id))
own_refund = Action("own_refund", args=Refund)  # its requester runs it
