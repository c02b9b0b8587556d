"""The packed form of records that plugin.wit describes."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Data: TypeAlias = str | bytes | bytearray | memoryview
"""A key or a value. Text is written as UTF-8."""

Header: TypeAlias = tuple[str, bytes | None]
Headers: TypeAlias = Mapping[str, Data | None] | Iterable[tuple[str, Data | None]]

NO_INDEX = 0xFFFFFFFF
"""In a column of indexes: none in particular."""

_NULL_BIT = 1 << 31
_NULL_LENGTH = b"\xff\xff\xff\xff"
_WITHOUT_HIGH_BIT = bytes(range(128)) * 2


class Packed(NamedTuple):
    """The contract's `blobs`."""

    ends: bytes
    data: bytes


class Blobs:
    """Reads packed byte strings. Each one that it returns is a copy, which may be kept."""

    __slots__ = ("_high_bytes", "bounds", "data")

    def __init__(self, packed: Packed) -> None:
        ends, self.data = packed
        # The null bits are cleared in bulk: masking each end would make Python build a long integer for it.
        self._high_bytes = ends[3::4]
        bounds = bytearray(4) + ends
        bounds[7::4] = self._high_bytes.translate(_WITHOUT_HIGH_BIT)
        self.bounds = memoryview(bounds).cast("i")

    def __len__(self) -> int:
        return len(self._high_bytes)

    def get(self, index: int) -> bytes | None:
        if self._high_bytes[index] > 127:
            return None
        return self.data[self.bounds[index] : self.bounds[index + 1]]

    def all(self) -> list[bytes | None]:
        return [self.get(index) for index in range(len(self))]


def pack(blobs: Iterable[bytes | None]) -> Packed:
    ends, parts, end = [], [], 0
    for blob in blobs:
        if blob:
            end += len(blob)
            parts.append(blob)
        ends.append(end - _NULL_BIT if blob is None else end)
    # As a signed number, an end with the null bit is negative, and an end past 2 GiB is refused.
    return Packed(column("i", ends), b"".join(parts))


def column(code: str, numbers: Sequence[int]) -> bytes:
    """Packs numbers of the type that `code` stands for in `struct`."""
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


def to_bytes(data: Data, what: str) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    raise TypeError(f"{what} must be str or bytes, not {type(data).__name__}")


def to_blob(data: Data | None, what: str) -> bytes | None:
    return None if data is None else to_bytes(data, what)


def to_string(text: str) -> str:
    """Escapes lone surrogates, which would trap on their way to the host."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def pack_headers(headers: Headers) -> bytes:
    parts = []
    for header in headers.items() if isinstance(headers, Mapping) else headers:
        if not isinstance(header, (tuple, list)) or len(header) != 2 or not isinstance(header[0], str):
            raise TypeError("headers must be a mapping or (name, value) pairs, and each name a str")
        name, value = header[0].encode(errors="surrogateescape"), to_blob(header[1], "a header's value")
        parts += [len(name).to_bytes(4, "little"), name]
        parts += [_NULL_LENGTH] if value is None else [len(value).to_bytes(4, "little"), value]
    return b"".join(parts)


def unpack_headers(blob: bytes) -> list[Header]:
    headers, at = [], 0
    while at < len(blob):
        name, at = _counted(blob, at)
        value, at = _counted(blob, at)
        # A name that is not UTF-8 keeps its bytes when it is emitted again.
        headers.append(((name or b"").decode(errors="surrogateescape"), value))
    return headers


def _counted(blob: bytes, at: int) -> tuple[bytes | None, int]:
    start = at + 4
    length = blob[at:start]
    if length == _NULL_LENGTH:
        return None, start
    end = start + int.from_bytes(length, "little")
    return blob[start:end], end
