"""Finding a plugin and setting it up; its log and its metrics."""

import logging
from datetime import timedelta
from types import ModuleType
from typing import Any

import pytest
from pillion_sdk import Output, Plugin, Record, log, metrics
from pillion_sdk._plugin import DefinitionError, find
from pillion_sdk.testing import Harness, Sample, run

CLASS = "class {}({}):\n def handle(self, record, out): out.emit(None, type(self).__name__)\n"


def module(source: str) -> ModuleType:
    loaded = ModuleType("plugin")
    exec(f"from pillion_sdk import Plugin\n{source}", vars(loaded))
    return loaded


def test_the_plugin_is_the_function_or_the_most_derived_class() -> None:
    assert run(find(module("def handle(record, out): out.forward(record)")), ["a"]).values == ["a"]
    assert run(find(module(CLASS.format("Base", "Plugin") + CLASS.format("Leaf", "Base"))), [""]).values == ["Leaf"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def handler(record, out): pass", "plugin.py has no handler"),
        ("class A(Plugin): pass", "A has no handler"),
        (CLASS.format("A", "Plugin") + CLASS.format("B", "Plugin"), "has A and B"),
        ("def handle(record): pass", r"must take \(record, out\)"),
        (CLASS.format("A", "Plugin") + " def __init__(self): pass", r"must take \(self, config\)"),
        ("async def handle(record, out): pass", "plain function"),
        ("class A(Plugin):\n def handle_batch(self, batch, out): yield", "plain function"),
    ],
)
def test_a_misshapen_plugin_is_refused(source: str, complaint: str) -> None:
    with pytest.raises(DefinitionError, match=complaint):
        find(module(source))


class Configured(Plugin):
    def __init__(self, config: dict[str, Any]) -> None:
        self.greeting = config["greeting"]
        if "every" in config:
            self.tick_interval = timedelta(seconds=config["every"])

    def handle(self, record: Record, out: Output) -> None:
        out.emit(None, self.greeting)


def test_set_up_gets_the_configuration_and_may_refuse_it() -> None:
    assert run(Configured, [""], {"greeting": "hello"}).values == ["hello"]
    with pytest.raises(KeyError):
        Harness(Configured)


@pytest.mark.parametrize(("every", "complaint"), [(0, "more than zero"), (1, "no `tick")])
def test_a_tick_interval_needs_a_length_and_a_handler(every: int, complaint: str) -> None:
    with pytest.raises(DefinitionError, match=complaint):
        Harness(Configured, {"greeting": "", "every": every})


def test_both_ways_of_logging_keep_their_levels() -> None:
    def handle(record: Record, _: Output) -> None:
        for write in (log.debug, log.info, log.warn, log.error):
            write(record.offset)
        for level in (logging.DEBUG, logging.INFO, logging.WARNING, logging.CRITICAL):
            logging.getLogger("app").log(level, "at %s", record.offset)

    own = [("debug", "0"), ("info", "0"), ("warn", "0"), ("error", "0")]
    assert run(handle, [""]).logs == [*own, ("info", "at 0"), ("warn", "at 0"), ("error", "at 0")]


def test_metrics_are_gathered_over_one_call() -> None:
    def handle(record: Record, _: Output) -> None:
        metrics.counter("seen", name="x", code=200)
        metrics.counter("seen", 2, code="200", name="x")
        metrics.gauge("depth", record.json())
        metrics.histogram("size", record.json())

    harness = Harness(handle)
    harness.run(["9"])
    assert harness.run(["1", "2"]).metrics == [
        Sample("counter", "seen", {"code": "200", "name": "x"}, 6),
        Sample("gauge", "depth", {}, 2),
        Sample("histogram", "size", {}, 1),
        Sample("histogram", "size", {}, 2),
    ]


def test_a_counter_takes_only_finite_numbers_from_zero() -> None:
    result = run(lambda record, _: metrics.counter("seen", record.json()), ["-1", "1e999", '"1"'])
    assert (list(result.rejected), result.metrics) == ([0, 1, 2], [])
