"""The conformance plugin: it does what each record's `do` headers say."""

from datetime import timedelta
from typing import Any, NoReturn

from pillion_sdk import Batch, Output, Plugin, Record, Reject, RetryLater, log, metrics


class Conformance(Plugin):
    uses_state = True
    tick_interval = timedelta(seconds=1)

    def __init__(self, config: dict[str, Any]) -> None:
        if "refuse" in config:
            raise ValueError(config["refuse"])
        self.greeting = config.get("greeting")
        self.mode = config.get("mode")

    def handle_batch(self, batch: Batch, out: Output) -> None:
        if self.mode == "batch":
            out.emit(None, str(len(batch)))
        else:
            batch.each(out, skim if self.mode == "skim" else self.handle)

    def handle(self, record: Record, out: Output) -> None:
        commands = [(value or b"").decode() for name, value in record.headers if name == "do"]
        for command in commands or ["forward"]:
            self.obey(command, record, out)

    def tick(self, topic: str, partition: int, now: int, out: Output) -> None:
        for key, value in out.state.scan("due:", limit=100):
            out.emit(key, value)
            out.state.delete(key)

    def obey(self, command: str, record: Record, out: Output) -> None:
        match command.split():
            case ["forward"]:
                out.forward(record)
            case ["drop"]:
                pass
            case ["copy"]:
                out.emit(record.key, record.value, record.headers)
            case ["stamp"]:
                out.forward(record, {"by": "sdk"}, target="audit")
            case ["describe"]:
                out.emit(None, describe(record))
            case ["text"]:
                out.emit(record.key, record.text() + "é")
            case ["json"]:
                out.emit_json(record.key, [record.json()["n"]])
            case ["fan", count]:
                for index in range(int(count)):
                    out.emit(str(index), record.value, target="odd" if index % 2 else None)
            case ["reject"]:
                raise Reject(record.text())
            case ["retry"]:
                raise RetryLater("busy", timedelta(milliseconds=1500))
            case ["crash"]:
                explode(record.text())
            case ["config"]:
                out.emit(None, self.greeting)
            case ["log"]:
                for write in (log.debug, log.info, log.warn, log.error):
                    write(record.text())
            case ["print"]:
                print(record.text())
            case ["measure"]:
                metrics.counter("seen", 2, kind="a")
                metrics.gauge("depth", 7)
                metrics.histogram("size", 1.5)
            case _:
                use_state(command, record, out)


def use_state(command: str, record: Record, out: Output) -> None:
    key, value = record.key or b"", record.value or b""
    match command.split():
        case ["put"]:
            out.state.put(key, value)
        case ["put", millis]:
            out.state.put(key, value, ttl=timedelta(milliseconds=int(millis)))
        case ["delete"]:
            out.state.delete(key)
        case ["get"]:
            out.emit(record.key, out.state.get(key))
        case ["get-many"]:
            keys = value.split(b",")
            for name, stored in zip(keys, out.state.get_many(keys), strict=True):
                out.emit(name, stored)
        case ["scan", limit]:
            for name, stored in out.state.scan(key, record.value, int(limit)):
                out.emit(name, stored)
        case _:
            raise Reject(f"unknown command: {command}")


def skim(record: Record, out: Output) -> None:
    record.text()
    if record.offset % 4 == 0:
        out.emit(record.key, '{"id":1234567,"amount":1234.56}')


def describe(record: Record) -> str:
    lengths = [None if blob is None else len(blob) for blob in (record.key, record.value)]
    facts = [record.topic, record.partition, record.offset, record.timestamp, *lengths, len(record.headers)]
    return " ".join("null" if fact is None else str(fact) for fact in facts)


def explode(message: str) -> NoReturn:
    raise RuntimeError(message)
