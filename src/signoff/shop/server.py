"""The shop over HTTP: orders with versions, a payment provider with idempotency keys, tickets and mail."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request
from standardwebhooks import Webhook, WebhookVerificationError

from signoff.model.hooks import Call, Change, Inspection, Lookup
from signoff.shop.store import ShopRecord, Store


def create_shop(store: Store, secret: str) -> FastAPI:
    app = FastAPI(title="Example shop", docs_url=None, redoc_url=None)

    async def from_signoff(request: Request) -> Call:
        try:
            return Call.model_validate(Webhook(secret).verify(await request.body(), dict(request.headers)))
        except (WebhookVerificationError, ValueError):
            raise HTTPException(401, "This call was not signed by Signoff.") from None

    Signed = Annotated[Call, Depends(from_signoff)]

    def find(kind: str, key: str) -> ShopRecord:
        if record := store.get(kind, key):
            return record
        raise HTTPException(404, "No such record.")

    def once(key: str, effect: Callable[[], ShopRecord]) -> ShopRecord:
        """The effect and its key are committed together; a repeat gets the first reply."""
        with store.transaction:
            done = store.get("keys", key) or store.put("keys", {"id": key, "reply": effect()})
        return dict(done["reply"])

    def change(kind: str, key: str, expected_version: object, **fields: object) -> ShopRecord:
        record = find(kind, key)
        if record["version"] != expected_version:
            raise HTTPException(412, f"It is at version {record['version']} now.")
        return store.put(kind, record | fields | {"version": record["version"] + 1})

    @app.post("/hooks/refund/inspect")
    async def inspect_refund(call: Signed) -> Inspection:
        return _refund_card(
            find("orders", call.args["order_id"]), call.args["amount_minor"], call.args["currency"]
        )

    @app.post("/hooks/refund/execute")
    async def refund(call: Signed) -> ShopRecord:
        def pay() -> ShopRecord:
            order = find("orders", call.args["order_id"])
            totals = {
                "refunded_minor": order["refunded_minor"] + call.args["amount_minor"],
                "refunds": order["refunds"] + 1,
            }
            change("orders", order["id"], call.expected_version, **totals)
            payment = {"id": f"payment-{len(store.all('payments')) + 1:04}", "key": call.idempotency_key}
            return store.put("payments", payment | call.args)

        return once(call.idempotency_key, pay)

    @app.post("/hooks/close_ticket/inspect")
    async def inspect_ticket(call: Signed) -> Inspection:
        return _ticket_card(find("tickets", call.args["ticket_id"]), call.args["resolution"])

    @app.post("/hooks/close_ticket/execute")
    async def close_ticket(call: Signed) -> ShopRecord:
        ticket, resolution = call.args["ticket_id"], call.args["resolution"]
        return once(
            call.idempotency_key, lambda: change("tickets", ticket, call.expected_version, status=resolution)
        )

    @app.post("/hooks/lookup")
    async def lookup(call: Signed) -> Lookup:
        done = store.get("keys", call.idempotency_key)
        return Lookup(applied=done is not None, result=done and done["reply"])

    @app.post("/mail")
    async def send_mail(
        mail: ShopRecord, idempotency_key: Annotated[str, Header()], authorization: Annotated[str, Header()]
    ) -> ShopRecord:
        if authorization != f"Bearer {secret}":
            raise HTTPException(401, "Only Signoff holds the mail credentials.")
        return once(idempotency_key, lambda: store.put("mail", mail | {"id": idempotency_key}))

    @app.patch("/orders/{order_id}")
    async def edit_order(order_id: str, note: Annotated[str, Body(embed=True)]) -> ShopRecord:
        """Someone in the shop edits the order, which moves its version."""
        with store.transaction:
            return change("orders", order_id, find("orders", order_id)["version"], note=note)

    @app.get("/{kind}")
    async def books(kind: Literal["orders", "payments", "tickets", "mail"]) -> list[ShopRecord]:
        return store.all(kind)

    return app


def _refund_card(order: ShopRecord, amount: int, currency: str) -> Inspection:
    refundable = order["paid_minor"] - order["refunded_minor"]
    if currency != order["currency"]:
        return Inspection(refuse=f"{order['id']} was paid in {order['currency']}")
    if amount > refundable:
        return Inspection(refuse=f"only {refundable} of {order['id']} is left to refund")
    return Inspection(
        resource=order["id"],
        version=order["version"],
        facts={"refundable_minor": refundable, "refunds": order["refunds"]},
        summary=f"Refund {amount // 100:,}.{amount % 100:02} {currency} on {order['id']}",
        system="shop payments",
        diff=[
            Change(
                field="refunded_minor", before=order["refunded_minor"], after=order["refunded_minor"] + amount
            )
        ],
        records=[order],
        reversible=False,
    )


def _ticket_card(ticket: ShopRecord, resolution: str) -> Inspection:
    if ticket["status"] != "open":
        return Inspection(refuse=f"{ticket['id']} is closed already")
    return Inspection(
        resource=ticket["id"],
        version=ticket["version"],
        facts={"customer_waiting": ticket["customer_waiting"]},
        summary=f"Close {ticket['id']} as {resolution}",
        system="shop help desk",
        diff=[Change(field="status", before="open", after=resolution)],
        records=[ticket],
        reversible=True,
    )
