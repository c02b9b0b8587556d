"""Emits `{"id":..,"amount":..}` for each paid order, under the order's key."""

from pillion_sdk import Output, Record, Reject

NOT_AN_ORDER = "an order is an object with a number or string `id`, a string `status` and a number `amount`"
IDS = {int, str, float}
AMOUNTS = {int, float}


def handle(record: Record, out: Output) -> None:
    order = record.json()
    try:
        order_id, status, amount = order["id"], order["status"], order["amount"]
    except (KeyError, TypeError):
        raise Reject(NOT_AN_ORDER) from None
    if type(order_id) not in IDS or type(status) is not str or type(amount) not in AMOUNTS:
        raise Reject(NOT_AN_ORDER)
    if status == "paid":
        out.emit_json(record.key, {"id": order_id, "amount": amount})
