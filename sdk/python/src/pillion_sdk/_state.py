"""A partition's state, with the call's own writes laid over what the host has."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from ._call import KEPT_TOO_LONG, Call
from ._errors import StateError, milliseconds
from ._host import Host
from ._packed import Blobs, Data, Packed, column, pack, to_blob, to_bytes

FOREVER = -1
_MAX_LIMIT = 0xFFFFFFFF


class _Write(NamedTuple):
    source: int
    value: bytes | None
    lifetime: int


class State:
    """The keys and values of the call's partition. Reads see the call's earlier writes."""

    def __init__(self, call: Call, host: Host | None) -> None:
        self._call = call
        self._host = host
        self._fetched: dict[bytes, bytes | None] = {}
        self._writes: dict[bytes, list[_Write]] = {}
        # The keys of `_writes` in order, kept from the first scan on.
        self._ordered: list[bytes] | None = None

    def get(self, key: Data) -> bytes | None:
        return self.get_many((key,))[0]

    def get_many(self, keys: Iterable[Data]) -> list[bytes | None]:
        """The value of each key, in one call to the host. Later reads of those keys need none."""
        host = self._reach()
        if isinstance(keys, (str, bytes)):
            raise TypeError("get_many takes several keys; for one, use get")
        wanted = [to_bytes(key, "a state key") for key in keys]
        if missing := [key for key in dict.fromkeys(wanted) if key not in self._fetched and not self._written(key)]:
            self._fetched.update(zip(missing, Blobs(host.get(pack(missing))).all(), strict=True))
        return [write.value if (write := self._written(key)) else self._fetched[key] for key in wanted]

    def put(self, key: Data, value: Data, ttl: timedelta | None = None) -> None:
        """Stores a value, which expires after `ttl` if one is given."""
        self._write(key, to_bytes(value, "a state value"), FOREVER if ttl is None else milliseconds(ttl, "`ttl`"))

    def delete(self, key: Data) -> None:
        self._write(key, None, FOREVER)

    def scan(self, prefix: Data = b"", after: Data | None = None, limit: int = 1000) -> list[tuple[bytes, bytes]]:
        """Up to `limit` keys and values, in key order, whose key starts with `prefix` and sorts after `after`."""
        host = self._reach()
        prefix, after = to_bytes(prefix, "`prefix`"), to_blob(after, "`after`")
        if not isinstance(limit, int) or limit < 0:
            raise ValueError(f"`limit` must be a whole number from 0, not {limit!r}")
        own = self._scan_writes(prefix, after, limit)
        # Each of the call's deletes may hide one entry of the host's.
        hidden = sum(value is None for value in own.values())
        found = Blobs(host.scan(prefix, after, min(limit + hidden, _MAX_LIMIT))).all()
        merged = {key or b"": value for key, value in zip(found[::2], found[1::2], strict=True)} | own
        return sorted((key, value) for key, value in merged.items() if value is not None)[:limit]

    def _reach(self) -> Host:
        if self._call.over:
            raise RuntimeError(KEPT_TOO_LONG)
        if self._host is None:
            raise StateError("the plugin has not asked for state; subclass Plugin and set `uses_state = True`")
        return self._host

    def _write(self, key: Data, value: bytes | None, lifetime: int) -> None:
        self._reach()
        key = to_bytes(key, "a state key")
        if self._ordered is not None and key not in self._writes:
            insort(self._ordered, key)
        self._writes.setdefault(key, []).append(_Write(self._call.source, value, lifetime))

    def _written(self, key: bytes) -> _Write | None:
        """The last write to `key` that still counts."""
        writes = self._writes.get(key)
        while writes and writes[-1].source in self._call.rejected:
            writes.pop()
        return writes[-1] if writes else None

    def _scan_writes(self, prefix: bytes, after: bytes | None, limit: int) -> dict[bytes, bytes | None]:
        """The call's first `limit` puts in the range, and the deletes among them."""
        if self._ordered is None:
            self._ordered = sorted(self._writes)
        own = {}
        first = prefix if after is None else max(prefix, after + b"\0")
        for index in range(bisect_left(self._ordered, first), len(self._ordered)):
            key = self._ordered[index]
            if limit == 0 or not key.startswith(prefix):
                break
            if write := self._written(key):
                own[key] = write.value
                limit -= write.value is not None
        return own

    def _pack(self) -> tuple[Packed, bytes]:
        last = {key: write for key in self._writes if (write := self._written(key))}
        entries = pack(blob for key, write in last.items() for blob in (key, write.value))
        return entries, column("q", [write.lifetime for write in last.values()])
