"""Reading records, and emitting them."""

import json
from collections.abc import Callable
from typing import Any

import pytest
from pillion_sdk import Output, Record
from pillion_sdk.testing import Harness, Input, Sent, run


def echo_json(record: Record, out: Output) -> None:
    out.emit_json(None, record.json())


def test_a_record_keeps_its_fields_past_its_call() -> None:
    kept: list[Record] = []
    harness = Harness(lambda record, _: kept.append(record), topic="orders", partition=3)
    harness.run([Input(key="", value="é", timestamp=0, headers=[("a", "1"), ("b", None), ("a", "2")])])
    harness.run([None, b""])
    assert [(it.topic, it.partition, it.offset, it.timestamp, it.key, it.value) for it in kept] == [
        ("orders", 3, 0, 0, b"", "é".encode()),
        ("orders", 3, 1, None, None, None),
        ("orders", 3, 2, None, None, b""),
    ]
    assert kept[0].headers == [("a", b"1"), ("b", None), ("a", b"2")]
    assert (kept[0].header("a"), kept[0].header("c"), kept[0].text(), kept[2].text()) == (b"2", None, "é", "")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "the value is null"),
        (b'"\xff"', "the value is not UTF-8: invalid start byte at byte 1"),
        ("", "the value is not JSON: Expecting value: line 1 column 1 (char 0)"),
        ("{} x", "the value is not JSON: Extra data: line 1 column 4 (char 3)"),
        ("[NaN]", "the value is not JSON: NaN is not a JSON number"),
        ("[" * 257 + "]" * 257, "the value is nested more than 256 levels deep"),
        ('["\\\\",' + '{"a":' * 100_000, "the value is nested more than 256 levels deep"),
    ],
    ids=range(7),
)
def test_an_unreadable_value_is_rejected_with_a_clean_reason(value: str | bytes | None, reason: str) -> None:
    assert run(echo_json, [value]).rejected == {0: reason}


@pytest.mark.parametrize(
    "text", ["[" * 256 + "]" * 256, json.dumps([{}] * 999), json.dumps('"' + "[" * 999)], ids=["deep", "wide", "quoted"]
)
def test_many_brackets_alone_are_not_too_deep(text: str) -> None:
    assert run(echo_json, [text]).sent[0].json() == json.loads(text)


def test_json_is_written_compactly_as_utf8() -> None:
    values = [' {"a": [1.5, true, null], "\\u00e9": 18446744073709551617}\n', r'"\\\ud800"']
    assert run(echo_json, values).values == ['{"a":[1.5,true,null],"é":18446744073709551617}', r'"\\\ud800"']


def cycle() -> object:
    items: list[object] = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda _, out: out.emit(1, "v"), "the key must be str or bytes, not int"),
        (lambda _, out: out.emit("k", {}), "emit_json"),
        (lambda _, out: out.emit("k", "\ud800"), "surrogates"),
        (lambda _, out: out.emit("k", "v", [("a", "1"), ("b", 2)]), "a header's value"),
        (lambda _, out: out.emit("k", "v", ("ab", "cd")), "pairs"),
        (lambda record, out: out.forward(record, target=1), "the target must be str"),
        (lambda _, out: out.forward({}), "only a Record"),
        (lambda _, out: out.emit_json("k", [float("nan")]), "not JSON compliant"),
        (lambda _, out: out.emit_json("k", {1, 2}), "not JSON serializable"),
        (lambda _, out: out.emit_json("k", cycle()), "Circular"),
    ],
)
def test_a_failed_emit_says_why_and_adds_nothing(mistake: Callable[[Any, Any], None], complaint: str) -> None:
    def handle(record: Record, out: Output) -> None:
        out.emit("before", "1")
        with pytest.raises((TypeError, ValueError), match=complaint):
            mistake(record, out)
        out.emit("after", "2")

    assert run(handle, [Input(headers={"h": "1"})]).sent == [Sent(b"before", b"1"), Sent(b"after", b"2")]


def test_a_value_that_failed_to_encode_can_be_mended_and_emitted() -> None:
    def handle(_: Record, out: Output) -> None:
        items = [float("inf")]
        with pytest.raises(ValueError, match="not JSON compliant"):
            out.emit_json(None, items)
        items[0] = 1
        out.emit_json(None, items)

    assert run(handle, [""]).values == ["[1]"]


def test_a_buffer_is_copied_when_it_is_emitted() -> None:
    def handle(_: Record, out: Output) -> None:
        buffer = bytearray(b"a")
        out.emit(memoryview(buffer), buffer)
        buffer[0] = 0

    assert run(handle, [""]).sent == [Sent(b"a", b"a")]


def test_an_output_cannot_be_used_past_its_call() -> None:
    kept: list[Output] = []
    run(lambda _, out: kept.append(out), [""])
    with pytest.raises(RuntimeError, match="over"):
        kept[0].emit("k", "v")
    with pytest.raises(RuntimeError, match="over"):
        kept[0].state.put("k", "v")
