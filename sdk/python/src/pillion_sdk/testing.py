"""Runs a plugin natively, for pytest or unittest. Records are packed and unpacked as they are in the sidecar."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ._batch import Batch
from ._host import Level, Sample
from ._instance import Instance
from ._output import Effects
from ._packed import (
    NO_INDEX,
    Blobs,
    Data,
    Header,
    Headers,
    Packed,
    column,
    pack,
    pack_headers,
    to_blob,
    unpack_headers,
)
from ._plugin import Definition, as_class
from ._state import FOREVER
from .log import _Bridge

__all__ = ["Harness", "Input", "Result", "Sample", "Sent", "run"]


@dataclass(frozen=True)
class Input:
    """An input record. Where only the value matters, pass that instead."""

    _: KW_ONLY
    key: Data | None = None
    value: Data | None = None
    headers: Headers = ()
    timestamp: int | None = None


@dataclass(frozen=True)
class Sent:
    """A record that the plugin emitted."""

    key: bytes | None
    value: bytes | None
    headers: list[Header] = field(default_factory=list)
    target: str | None = None
    source: int | None = field(default=None, compare=False)
    """The index of the input that it came from; `None` for the batch as a whole."""

    def json(self) -> Any:
        return json.loads(self.value or b"")


@dataclass(frozen=True)
class Result:
    """What a call did."""

    sent: list[Sent]
    rejected: dict[int, str]
    """Each rejected input's index, and the reason."""
    logs: list[tuple[Level, str]]
    metrics: list[Sample]

    @property
    def values(self) -> list[str | None]:
        """The emitted values as text."""
        return [None if sent.value is None else sent.value.decode(errors="replace") for sent in self.sent]


class Harness:
    """One instance of a plugin on one partition, whose state and offsets carry over from call to call.

    `RetryLater`, and an exception that would fail the call or the set-up, are raised to the test.
    """

    def __init__(
        self, plugin: Definition, config: Mapping[str, Any] | None = None, *, topic: str = "test", partition: int = 0
    ) -> None:
        self._topic, self._partition = topic, partition
        self._offset = 0
        self._host = _MemoryHost()
        with _bridged_logging():
            self._instance = Instance(as_class(plugin), json.dumps(dict(config or {})), self._host)

    @property
    def state(self) -> dict[bytes, bytes]:
        """The partition's state, which a test may also fill."""
        return self._host.entries

    def run(self, inputs: Iterable[Input | Data | None]) -> Result:
        """Hands the plugin one batch."""
        records = [it if isinstance(it, Input) else Input(value=it) for it in inputs]
        if not records or isinstance(inputs, (str, bytes)):
            raise ValueError("a batch is a list of one or more inputs")
        offsets = range(self._offset, self._offset + len(records))
        timestamps = [-1 if it.timestamp is None else it.timestamp for it in records]
        fields = [(to_blob(it.key, "a key"), to_blob(it.value, "a value"), pack_headers(it.headers)) for it in records]
        packed = pack(blob for record in fields for blob in record)
        batch = Batch(self._topic, self._partition, column("q", offsets), column("q", timestamps), packed)
        with _bridged_logging():
            effects = self._instance.handle(batch)
        self._offset = offsets.stop
        return self._apply(effects)

    def advance(self, now: int) -> None:
        """Sets the clock by which state expires, in milliseconds. It starts at 0."""
        self._host.advance(now)

    def tick(self, now: int) -> Result:
        """Advances the clock, and calls the plugin's `tick`."""
        if self._instance.tick_interval_ms is None:
            raise ValueError("the plugin sets no `tick_interval`, so the sidecar would never call its `tick`")
        self.advance(now)
        with _bridged_logging():
            return self._apply(self._instance.tick(self._topic, self._partition, now))

    def _apply(self, effects: Effects) -> Result:
        self._host.write(effects.state_entries, effects.state_lifetimes)
        blobs, sent = Blobs(effects.records), []
        routes = zip(memoryview(effects.sources).cast("I"), memoryview(effects.targets).cast("I"), strict=True)
        for index, (source, target) in enumerate(routes):
            key, value, headers = (blobs.get(index * 3 + at) for at in range(3))
            name = None if target == NO_INDEX else effects.target_names[target]
            sent.append(Sent(key, value, unpack_headers(headers or b""), name, None if source == NO_INDEX else source))
        result = Result(sent, dict(effects.rejections), self._host.logs, self._host.samples)
        self._host.logs, self._host.samples = [], []
        return result


def run(plugin: Definition, inputs: Iterable[Input | Data | None], config: Mapping[str, Any] | None = None) -> Result:
    """Runs a new instance of a handler function, or of a `Plugin` subclass, over one batch."""
    return Harness(plugin, config).run(inputs)


@contextmanager
def _bridged_logging() -> Iterator[None]:
    root, bridge = logging.getLogger(), _Bridge()
    level = root.level
    root.setLevel(min(level, logging.INFO))
    root.addHandler(bridge)
    try:
        yield
    finally:
        root.removeHandler(bridge)
        root.setLevel(level)


class _MemoryHost:
    def __init__(self) -> None:
        self.logs: list[tuple[Level, str]] = []
        self.samples: list[Sample] = []
        self.entries: dict[bytes, bytes] = {}
        self._expiries: dict[bytes, int] = {}
        self._now = 0

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def report(self, samples: list[Sample]) -> None:
        self.samples += samples

    def get(self, keys: Packed) -> Packed:
        return pack(self.entries.get(key or b"") for key in Blobs(keys).all())

    def scan(self, prefix: bytes, after: bytes | None, limit: int) -> Packed:
        keys = sorted(key for key in self.entries if key.startswith(prefix) and (after is None or key > after))
        return pack(blob for key in keys[:limit] for blob in (key, self.entries[key]))

    def write(self, entries: Packed, lifetimes: bytes) -> None:
        blobs = Blobs(entries)
        for index, lifetime in enumerate(memoryview(lifetimes).cast("q")):
            key, value = blobs.get(index * 2) or b"", blobs.get(index * 2 + 1)
            self._remove(key)
            if value is not None:
                self.entries[key] = value
                if lifetime != FOREVER:
                    self._expiries[key] = self._now + lifetime
        self.advance(self._now)

    def advance(self, now: int) -> None:
        self._now = now
        for key in [key for key, expiry in self._expiries.items() if expiry <= now]:
            self._remove(key)

    def _remove(self, key: bytes) -> None:
        self.entries.pop(key, None)
        self._expiries.pop(key, None)
