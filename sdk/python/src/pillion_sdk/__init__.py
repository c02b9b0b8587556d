"""Write a Pillion plugin: one function over a record, in `plugin.py`.

    def handle(record: Record, out: Output) -> None:
        if record.value is not None:
            out.forward(record)

For configuration, state, ticks or whole batches, subclass `Plugin` instead.
"""

from . import log, metrics
from ._batch import Batch, Record
from ._errors import Reject, RetryLater, StateError
from ._output import Output
from ._packed import Data, Header, Headers
from ._plugin import Plugin
from ._state import State

__all__ = [
    "Batch",
    "Data",
    "Header",
    "Headers",
    "Output",
    "Plugin",
    "Record",
    "Reject",
    "RetryLater",
    "State",
    "StateError",
    "log",
    "metrics",
]
