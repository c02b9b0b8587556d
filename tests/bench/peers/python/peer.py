"""The filter on confluent-kafka and orjson, at least once. Arguments: brokers, group, input topic, output topic."""

import gc
import sys
import time

import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

COMMIT_INTERVAL_SECONDS = 0.5
POLL_RECORDS = 2000
IDS = {int, str, float}
AMOUNTS = {int, float}


def stop_on_failure(error: KafkaError | None, _: Message) -> None:
    """Raises out of `flush`, so that nothing is committed past a lost output."""
    if error is not None:
        raise KafkaException(error)


def send_paid(messages: list[Message], producer: Producer, topic: str) -> None:
    for message in messages:
        try:
            order = orjson.loads(message.value() or b"")
            order_id, status, amount = order["id"], order["status"], order["amount"]
        except (ValueError, KeyError, TypeError):
            # A consumer error comes as a message whose value is not an order, so it is looked for only here.
            print(message.error() or f"not an order at offset {message.offset()}", file=sys.stderr)
            continue
        if type(order_id) not in IDS or type(status) is not str or type(amount) not in AMOUNTS:
            print(f"not an order at offset {message.offset()}", file=sys.stderr)
        elif status == "paid":
            paid = orjson.dumps({"id": order_id, "amount": amount})
            producer.produce(topic, paid, message.key(), timestamp=message.timestamp()[1])


def main(brokers: str, group: str, source: str, sink: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            # By default fetching rests for a second whenever the queue is full, and the queue runs dry.
            "fetch.queue.backoff.ms": 10,
        }
    )
    producer = Producer(
        {
            "bootstrap.servers": brokers,
            "enable.idempotence": True,
            "linger.ms": 100,
            "batch.size": 262144,
            # More than one commit interval can hold, so `produce` never finds the queue full.
            "queue.buffering.max.messages": 1_000_000,
            "delivery.report.only.error": True,
            "on_delivery": stop_on_failure,
        }
    )
    consumer.subscribe([source])
    gc.disable()  # The loop makes no cycles.
    committed, pending = time.monotonic(), False
    while True:
        if messages := consumer.consume(POLL_RECORDS, 0.1):
            send_paid(messages, producer, sink)
            pending = True
        if pending and time.monotonic() - committed >= COMMIT_INTERVAL_SECONDS:
            producer.flush()
            consumer.commit(asynchronous=True)
            committed, pending = time.monotonic(), False


if __name__ == "__main__":
    main(*sys.argv[1:])
