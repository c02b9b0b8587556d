"""The input: a batch and its records."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._errors import Reject, RetryLater, reason
from ._json import MAX_DEPTH, check_depth, loads, scan
from ._packed import Blobs, Header, Packed, unpack_headers

if TYPE_CHECKING:
    from ._output import Output


class Record:
    """One input record. Its fields are decoded when they are read, and it stays valid for as long as it is kept."""

    __slots__ = ("_batch", "_end", "_index", "_start")

    _batch: Batch
    _index: int
    # Where the value lies in the batch's data.
    _start: int
    _end: int

    @property
    def topic(self) -> str:
        return self._batch.topic

    @property
    def partition(self) -> int:
        return self._batch.partition

    @property
    def offset(self) -> int:
        return self._batch._offsets[self._index]

    @property
    def timestamp(self) -> int | None:
        """Milliseconds since 1970."""
        millis = self._batch._timestamps[self._index]
        return None if millis < 0 else millis

    @property
    def key(self) -> bytes | None:
        return self._batch._blobs.get(self._index * 3)

    @property
    def value(self) -> bytes | None:
        """`None` is a tombstone, which differs from an empty value."""
        return self._batch._data[self._start : self._end] or self._batch._blobs.get(self._index * 3 + 1)

    @property
    def headers(self) -> list[Header]:
        """Names and values, in order. Names may repeat, and a value may be `None`."""
        return unpack_headers(self._packed_headers())

    def header(self, name: str) -> bytes | None:
        """The value of the last header of that name, or `None`."""
        return dict(self.headers).get(name)

    def text(self) -> str:
        """The value as text. Raises `Reject` for a tombstone, or for bytes that are not UTF-8."""
        try:
            text = self._batch._data[self._start : self._end].decode()
        except UnicodeDecodeError as error:
            raise Reject(f"the value is not UTF-8: {error.reason} at byte {error.start}") from None
        if not text and self.value is None:
            raise Reject("the value is null")
        return text

    def json(self) -> Any:
        """The value parsed as JSON. Raises `Reject` where `text` does, and for what is not JSON."""
        text = self.text()
        length = len(text)
        if length > MAX_DEPTH:
            check_depth(text)
        try:
            parsed, end = scan(text, 0)
            if end == length:
                return parsed
        except (StopIteration, ValueError):
            pass
        return loads(text)

    def __repr__(self) -> str:
        return f"<Record {self.topic}/{self.partition} at offset {self.offset}>"

    def _packed_headers(self) -> bytes:
        return self._batch._blobs.get(self._index * 3 + 2) or b""


class Batch:
    """Consecutive records of one partition. Where a batch begins and ends is up to the host."""

    __slots__ = ("_blobs", "_data", "_offsets", "_timestamps", "partition", "topic")

    def __init__(self, topic: str, partition: int, offsets: bytes, timestamps: bytes, records: Packed) -> None:
        self.topic = topic
        self.partition = partition
        self._offsets = memoryview(offsets).cast("q")
        self._timestamps = memoryview(timestamps).cast("q")
        self._blobs = Blobs(records)
        self._data = records.data

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Record]:
        """The records, in order. What is emitted while walking them belongs to the batch as a whole."""
        bounds = self._blobs.bounds
        for index, start, end in zip(range(len(self)), bounds[1::3].tolist(), bounds[2::3].tolist(), strict=True):
            # Filling the slots here is faster than calling an `__init__`.
            record = Record()
            record._batch = self
            record._index = index
            record._start = start
            record._end = end
            yield record

    def each(self, out: Output, handle: Callable[[Record, Output], object]) -> None:
        """Calls `handle` for each record that is not yet rejected, which is then the source of what it does.

        An exception rejects that record, and the rest go on. Only `RetryLater` passes through.
        """
        call = out._call
        rejected, outer = call.rejected, call.source
        try:
            for record in [record for record in self if record._index not in rejected] if rejected else self:
                call.source = record._index
                try:
                    handle(record, out)
                except RetryLater:
                    raise
                except Exception as error:
                    rejected[record._index] = reason(error)
        finally:
            call.source = outer
