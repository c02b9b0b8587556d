"""State and ticks."""

import random
from datetime import timedelta

import pytest
from pillion_sdk import Output, Plugin, Record, Reject
from pillion_sdk._call import Call
from pillion_sdk._packed import Blobs, Packed
from pillion_sdk._state import State
from pillion_sdk.testing import Harness, Input, _MemoryHost, run

KEYS = [b"", b"a", b"a\0", b"aa", b"ab", b"a\xff", b"b", b"ba", b"c"]


@pytest.mark.parametrize("seed", range(100))
def test_state_behaves_as_a_dictionary_whose_rejected_writes_are_undone(seed: int) -> None:
    rng = random.Random(seed)
    model: dict[bytes, bytes] = {}

    def step(state: State, draft: dict[bytes, bytes]) -> None:
        key, after, limit = rng.choice(KEYS), rng.choice([None, *KEYS]), rng.randrange(5)
        match rng.randrange(5):
            case 0 | 1:
                draft[key] = rng.randbytes(rng.randrange(3))
                state.put(key, draft[key])
            case 2:
                draft.pop(key, None)
                state.delete(key)
            case 3:
                keys = rng.choices(KEYS, k=limit)
                assert state.get_many(keys) == [draft.get(key) for key in keys]
            case _:
                found = [it for it in sorted(draft.items()) if it[0].startswith(key[:1])]
                assert (
                    state.scan(key[:1], after, limit) == [it for it in found if after is None or it[0] > after][:limit]
                )

    class Random(Plugin):
        uses_state = True

        def handle(self, record: Record, out: Output) -> None:
            nonlocal model
            draft = dict(model)
            for _ in range(rng.randrange(6)):
                step(out.state, draft)
            if rng.random() < 0.3:
                raise Reject("no")
            model = draft

    harness = Harness(Random)
    for _ in range(8):
        assert set(harness.run([""] * 6).rejected.values()) <= {"no"}
        assert harness.state == model


def test_a_key_is_fetched_once_in_a_call() -> None:
    asked = []

    class Counting(_MemoryHost):
        def get(self, keys: Packed) -> Packed:
            asked.append(Blobs(keys).all())
            return super().get(keys)

    state = State(Call(), Counting())
    state.put("own", "1")
    assert state.get_many(["a", "own", "b", "a"]) == [None, b"1", None, None]
    assert (state.get("a"), state.get("c")) == (None, None)
    assert asked == [[b"a", b"b"], [b"c"]]


class Expiring(Plugin):
    uses_state = True
    tick_interval = timedelta(seconds=1)

    def handle(self, record: Record, out: Output) -> None:
        out.state.put(record.key or b"", "", timedelta(seconds=record.json()) if record.value else None)

    def tick(self, topic: str, partition: int, now: int, out: Output) -> None:
        out.emit(f"{topic} {partition} {now}", b",".join(key for key, _ in out.state.scan()))


def test_entries_expire_unless_they_are_written_again_without_a_lifetime() -> None:
    harness = Harness(Expiring)
    harness.run([Input(key="a", value="1"), Input(key="b", value="2"), Input(key="c", value="1")])
    harness.run([Input(key="c")])
    assert [harness.tick(now).values for now in (999, 1000, 2000)] == [["a,b,c"], ["b,c"], ["c"]]
    assert harness.tick(3000).sent[0].key == b"test 0 3000"


def test_a_negative_lifetime_is_not_taken_for_forever() -> None:
    assert "`ttl` must not be negative" in run(Expiring, ["-0.001"]).rejected[0]


def test_state_must_be_asked_for() -> None:
    assert "uses_state = True" in run(lambda _, out: out.state.put("k", "v"), [""]).rejected[0]
