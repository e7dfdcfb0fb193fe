"""What each of the store's write tools would change, and what it would pay back. Pure."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

Record = dict[str, Any]
ADDRESS = ("address1", "address2", "city", "state", "country", "zip")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    changes: Record  # new values for fields of the order, or of the user
    payouts: dict[str, int] = field(default_factory=dict)  # cents by payment method; negative is a charge
    paid_now: bool = True  # returns and exchanges are paid when the goods arrive


@dataclass(frozen=True)
class Case:
    args: Record
    user: Record
    order: Record
    products: dict[str, Record]


def cents(price: float) -> int:
    """Through the decimal text: `int(price * 100)` is a cent short for many prices."""
    return round(Decimal(str(price)) * 100)


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refused(otherwise)


def _in_status(case: Case, *statuses: str) -> None:
    _require(case.order["status"] in statuses, f"the order is {case.order['status']}, not {statuses[0]}")


def _method(case: Case, to_pay: int = 0) -> str:
    method = case.user["payment_methods"].get(case.args["payment_method_id"])
    _require(method, "the customer has no such payment method")
    _require(
        method["source"] != "gift_card" or cents(method["balance"]) >= to_pay, "the gift card is too small"
    )
    return str(method["id"])


def _positions(case: Case) -> list[int]:
    """Where the named items are in the order. An item that is named twice must be there twice."""
    found: list[int] = []
    for item_id in case.args["item_ids"]:
        spare = [
            n for n, item in enumerate(case.order["items"]) if item["item_id"] == item_id and n not in found
        ]
        _require(spare, f"the order has no item {item_id}")
        found.append(spare[0])
    return found


def _swapped(case: Case) -> tuple[list[Record], int]:
    _require(len(case.args["item_ids"]) == len(case.args["new_item_ids"]), "each item needs one replacement")
    items, refund = list(case.order["items"]), 0
    for position, new_id in zip(_positions(case), case.args["new_item_ids"], strict=True):
        old = items[position]
        new = case.products[old["product_id"]]["variants"].get(new_id)
        _require(new and new["available"], f"{new_id} is not an available {old['name']}")
        items[position] = old | {name: new[name] for name in ("item_id", "price", "options")}
        refund += cents(old["price"]) - cents(new["price"])
    return items, refund


def _paid(case: Case) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for entry in case.order["payment_history"]:
        sign = 1 if entry["transaction_type"] == "payment" else -1
        totals[entry["payment_method_id"]] += sign * cents(entry["amount"])
    return {method: total for method, total in totals.items() if total}


def cancel_pending_order(case: Case) -> Plan:
    _in_status(case, "pending")
    return Plan({"status": "cancelled", "cancel_reason": case.args["reason"]}, _paid(case))


def return_delivered_order_items(case: Case) -> Plan:
    _in_status(case, "delivered")
    method = _method(case)
    _require(
        method in _paid(case) or "gift_card" in method, "a return goes to the original method or a gift card"
    )
    refund = sum(cents(case.order["items"][position]["price"]) for position in _positions(case))
    changes = {"status": "return requested", "return_items": sorted(case.args["item_ids"])}
    return Plan(changes, {method: refund}, paid_now=False)


def exchange_delivered_order_items(case: Case) -> Plan:
    _in_status(case, "delivered")
    items, refund = _swapped(case)
    changes = {"status": "exchange requested", "items_after_exchange": items}
    return Plan(changes, {_method(case, -refund): refund}, paid_now=False)


def modify_pending_order_items(case: Case) -> Plan:
    _in_status(case, "pending")
    items, refund = _swapped(case)
    return Plan({"status": "pending (item modified)", "items": items}, {_method(case, -refund): refund})


def modify_pending_order_payment(case: Case) -> Plan:
    _in_status(case, "pending")
    paid = _paid(case)
    method = _method(case, sum(paid.values()))
    _require(method not in paid, "the order was paid with that method already")
    return Plan({"payment_method_id": method}, paid | {method: -sum(paid.values())})


def modify_pending_order_address(case: Case) -> Plan:
    _in_status(case, "pending", "pending (item modified)")
    return modify_user_address(case)


def modify_user_address(case: Case) -> Plan:
    return Plan({"address": {name: case.args[name] for name in ADDRESS}})


TOOLS: dict[str, Callable[[Case], Plan]] = {
    tool.__name__: tool
    for tool in (
        cancel_pending_order,
        return_delivered_order_items,
        exchange_delivered_order_items,
        modify_pending_order_items,
        modify_pending_order_payment,
        modify_pending_order_address,
        modify_user_address,
    )
}


def gather(args: Record, fetch: Callable[[str, str], Record]) -> Case:
    """Everything that a tool depends on, through `fetch(table, id)`."""
    order = fetch("orders", args["order_id"]) if "order_id" in args else {}
    named = [item for item in order.get("items", []) if item["item_id"] in args.get("item_ids", [])]
    products = {item["product_id"]: fetch("products", item["product_id"]) for item in named}
    return Case(args, fetch("users", order.get("user_id") or args["user_id"]), order, products)
