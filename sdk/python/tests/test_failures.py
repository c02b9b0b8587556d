"""Rejections, retries, and how exceptions are worded."""

import re
from datetime import timedelta

import pytest
from pillion_sdk import Batch, Output, Plugin, Record, Reject, RetryLater
from pillion_sdk.testing import Harness, run


def explode(message: str, depth: int = 0) -> None:
    if depth:
        explode(message, depth - 1)
    raise ValueError(message)


def without_lines(reason: str) -> str:
    return re.sub(r"\.py:\d+\)", ".py)", reason)


def test_an_exception_rejects_its_record_with_the_users_frames_innermost_first() -> None:
    def handle(record: Record, out: Output) -> None:
        out.forward(record)
        if record.text() == "bad":
            explode("boom")

    result = run(handle, ["a", "bad", "c"])
    assert result.values == ["a", "c"]
    where = f"({__name__.replace('.', '/')}.py)"
    assert without_lines(result.rejected[1]) == f"ValueError: boom; at explode {where}, handle {where}"


def test_a_long_message_and_deep_recursion_leave_room_for_the_outermost_frame() -> None:
    reason = run(lambda record, _: explode(record.text(), 300), ["x" * 5000]).rejected[0]
    assert "<lambda>" in reason[:2000]


def test_a_cause_is_named_and_surrogates_are_escaped() -> None:
    def handle(_: Record, out: Output) -> None:
        try:
            explode("\ud800")
        except ValueError as error:
            raise LookupError from error

    assert re.match(r"LookupError; at handle .*; caused by ValueError: \\ud800; at ex", run(handle, [""]).rejected[0])


def test_a_retry_ends_the_call_and_leaves_no_state() -> None:
    class Busy(Plugin):
        uses_state = True

        def handle(self, record: Record, out: Output) -> None:
            out.state.put(record.text(), "")
            if record.offset == 1:
                raise RetryLater("busy", timedelta(seconds=2))

    harness = Harness(Busy)
    with pytest.raises(RetryLater, match="busy") as raised:
        harness.run(["a", "b", "c"])
    assert (raised.value.after, harness.state) == (timedelta(seconds=2), {})


def test_a_delay_must_have_a_unit() -> None:
    with pytest.raises(TypeError, match="timedelta"):
        RetryLater("busy", 5)  # type: ignore[arg-type]


def test_an_exception_outside_each_fails_the_call() -> None:
    class Broken(Plugin):
        def handle_batch(self, batch: Batch, out: Output) -> None:
            explode("whole")

    with pytest.raises(ValueError, match="whole"):
        run(Broken, [""])


def test_a_rejection_holds_across_passes_over_a_batch() -> None:
    class Twice(Plugin):
        def handle_batch(self, batch: Batch, out: Output) -> None:
            for self.bad in ("a", "b"):
                batch.each(out, self.handle)
            out.emit(None, str(len(batch)))

        def handle(self, record: Record, out: Output) -> None:
            out.emit(None, record.text() + self.bad)
            if record.text() in ("a", self.bad):
                raise Reject(f"pass {self.bad}")

    result = run(Twice, ["a", "b", "c"])
    assert [(sent.source, sent.value) for sent in result.sent] == [(2, b"ca"), (2, b"cb"), (None, b"3")]
    assert result.rejected == {0: "pass a", 1: "pass b"}
