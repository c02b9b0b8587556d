"""Strict, compact JSON, straight on the standard library's C scanner and encoder.

The Python layers of `json.loads` and `json.dumps` would cost a guest several microseconds a record.
"""

import json
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NoReturn

from ._errors import Reject

MAX_DEPTH = 256
"""The scanner recurses on the guest's stack, whose overflow is a trap and not an exception."""

_NESTING = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
scan: Callable[[str, int], tuple[Any, int]] = _decoder.scan_once  # type: ignore[attr-defined]
"""Parses the value that starts at an index, and says where it ends."""

# The containers that the encoder is inside of, by which it notices a cycle.
_entered: dict[int, object] = {}
_encode: Callable[[object, int], Sequence[str]] = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    _entered, json.JSONEncoder().default, json.encoder.encode_basestring, None, ":", ",", False, False, False
)


def loads(text: str) -> Any:
    """The thorough way, for what `scan` did not take whole: it allows white space, and words the rejection."""
    try:
        return _decoder.decode(text)
    except ValueError as error:
        raise Reject(f"the value is not JSON: {error}") from None


def check_depth(text: str) -> None:
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    steps = b"".join(unescaped.translate(_NESTING, _NOT_STRUCTURE).split(b'"')[::2])
    if max(accumulate(memoryview(steps).cast("b")), default=0) > MAX_DEPTH:
        raise Reject(f"the value is nested more than {MAX_DEPTH} levels deep")


def dumps(value: object) -> bytes:
    try:
        text = "".join(_encode(value, 0))
    except BaseException:
        _entered.clear()
        raise
    # Python's escape for a lone surrogate is also JSON's.
    return text.encode("utf-8", "backslashreplace")
