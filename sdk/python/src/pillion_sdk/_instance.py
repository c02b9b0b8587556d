"""Runs a plugin's calls, in the same way for the sidecar and for `testing`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import _host, metrics
from ._batch import Batch
from ._call import Call
from ._errors import milliseconds
from ._output import Effects, Output
from ._plugin import DefinitionError, Plugin, overrides
from ._state import State


class Instance:
    """Exceptions pass through its methods as the plugin raised them."""

    def __init__(self, definition: type[Plugin], config: str, host: _host.Host) -> None:
        self._host = host
        with self._connected():
            self.plugin = definition(json.loads(config))
        self.uses_state = bool(self.plugin.uses_state)
        interval = self.plugin.tick_interval
        self.tick_interval_ms = None if interval is None else milliseconds(interval, "`tick_interval`")
        if self.tick_interval_ms == 0:
            raise DefinitionError("`tick_interval` must be more than zero")
        if interval is not None and not overrides(definition, "tick"):
            raise DefinitionError("`tick_interval` is set, but there is no `tick(self, topic, partition, now, out)`")

    def handle(self, batch: Batch) -> Effects:
        return self._call(lambda out: self.plugin.handle_batch(batch, out))

    def tick(self, topic: str, partition: int, now: int) -> Effects:
        return self._call(lambda out: self.plugin.tick(topic, partition, now, out))

    def _call(self, run: Callable[[Output], None]) -> Effects:
        call = Call()
        out = Output(call, State(call, self._host if self.uses_state else None))
        try:
            with self._connected():
                run(out)
        finally:
            call.over = True
        return out._effects()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        _host.current = self._host
        try:
            yield
        finally:
            _host.current = None
            if samples := metrics._take():
                self._host.report(samples)
