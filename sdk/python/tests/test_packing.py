"""The packed form, against the contract's wording and against seeded random records."""

import random
import struct

import pytest
from pillion_sdk import Header, Output, Record, Reject
from pillion_sdk._packed import Blobs, pack, pack_headers
from pillion_sdk.testing import Input, Sent, run


def blob(rng: random.Random) -> bytes | None:
    return None if rng.random() < 0.25 else rng.randbytes(rng.choice([0, 1, 4, 200, 70_000]))


def headers(rng: random.Random) -> list[Header]:
    names = (rng.randbytes(rng.randrange(3)).decode(errors="surrogateescape") for _ in range(rng.randrange(3)))
    return [(name, blob(rng)) for name in names]


def test_the_layout_is_the_contracts() -> None:
    assert pack([b"ab", None, b"", b"c"]) == (struct.pack("<4I", 2, 2 | 1 << 31, 2, 3), b"abc")
    assert pack_headers([("a", "é"), ("", None)]) == b"\1\0\0\0a\2\0\0\0\xc3\xa9" + b"\0\0\0\0\xff\xff\xff\xff"


def test_ends_that_reach_the_high_byte_are_not_taken_for_null() -> None:
    blobs = [bytes(1 << 24), None, b"x"]
    assert Blobs(pack(blobs)).all() == blobs


@pytest.mark.parametrize("seed", range(200))
def test_records_survive_forwarding_copying_and_rejections(seed: int) -> None:
    rng = random.Random(seed)
    rows = [(blob(rng), blob(rng), headers(rng)) for _ in range(rng.randrange(1, 8))]
    expected: list[tuple[int, Sent]] = []

    def handle(record: Record, out: Output) -> None:
        key, value, own = rows[record.offset]
        emitted = []
        for _ in range(rng.randrange(4)):
            added, target = headers(rng), rng.choice([None, "a", "b"])
            if rng.random() < 0.5:
                out.forward(record, added, target)
            else:
                out.emit(record.key, record.value, record.headers + added, target)
            emitted.append((record.offset, Sent(key, value, own + added, target)))
        if rng.random() < 0.3:
            raise Reject("no")
        expected.extend(emitted)

    result = run(handle, [Input(key=key, value=value, headers=own) for key, value, own in rows])
    assert [(sent.source, sent) for sent in result.sent] == expected
    assert set(result.rejected.values()) <= {"no"}
