"""my-plugin: passes on the orders of 1000 or more."""

from pillion_sdk import Output, Record


def handle(record: Record, out: Output) -> None:
    if record.json()["amount"] >= 1000:
        out.forward(record)
