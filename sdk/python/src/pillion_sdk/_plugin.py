"""The two shapes of a plugin, a function and a class, and the checks on them."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from types import ModuleType
from typing import Any, TypeAlias

from ._batch import Batch, Record
from ._output import Output


class Plugin:
    """A plugin that has configuration, state or ticks, or that works on whole batches.

    Each worker has an instance of its own, which serves any partition and may be replaced at any time.
    So attributes are a cache: what must outlive a call belongs in `out.state`.
    """

    uses_state: bool = False
    """Whether the handlers use `out.state`. It is read after `__init__`."""

    tick_interval: timedelta | None = None
    """How often `tick` is called for each partition. It is read after `__init__`."""

    def __init__(self, config: dict[str, Any]) -> None:
        """Takes `[pipeline.plugin.config]`. An exception here stops the sidecar at start-up."""

    def handle(self, record: Record, out: Output) -> None:
        """Handles one record. Define this or `handle_batch`."""
        raise NotImplementedError(f"{type(self).__name__} has no handle(self, record, out)")

    def handle_batch(self, batch: Batch, out: Output) -> None:
        """Handles a batch. An exception outside `batch.each` fails the whole call."""
        batch.each(out, self.handle)

    def tick(self, topic: str, partition: int, now: int, out: Output) -> None:
        """Lets a partition make progress without records. `now` is in milliseconds since 1970."""
        raise NotImplementedError(f"{type(self).__name__} has no tick(self, topic, partition, now, out)")


Definition: TypeAlias = type[Plugin] | Callable[[Record, Output], object]


class DefinitionError(TypeError):
    """The plugin is not written as one must be."""


def find(module: ModuleType) -> type[Plugin]:
    """The plugin in a module: its function `handle`, or its one subclass of `Plugin`."""
    names = vars(module)
    classes = {it for it in names.values() if isinstance(it, type) and issubclass(it, Plugin)} - {Plugin}
    found: dict[str, Definition] = {
        it.__name__: it for it in classes if not any(it in other.__mro__[1:] for other in classes)
    }
    if callable(names.get("handle")):
        found["handle"] = names["handle"]
    if not found:
        raise DefinitionError("plugin.py has no handler; define `handle(record, out)`, or a subclass of Plugin")
    if len(found) > 1:
        raise DefinitionError(f"plugin.py must have one handler, but has {' and '.join(sorted(found))}")
    return as_class(*found.values())


def as_class(definition: Definition) -> type[Plugin]:
    if not (isinstance(definition, type) and issubclass(definition, Plugin)):
        _check(definition, "handle", "record", "out")
        return type("Function", (Plugin,), {"handle": staticmethod(definition)})
    if not overrides(definition, "handle") and not overrides(definition, "handle_batch"):
        raise DefinitionError(f"{definition.__name__} has no handler; define `handle(self, record, out)`")
    for name in ("__init__", "handle", "handle_batch", "tick"):
        if inspect.isfunction(method := inspect.getattr_static(definition, name)):
            _check(method, name, *inspect.signature(getattr(Plugin, name)).parameters)
    return definition


def overrides(plugin: type[Plugin], method: str) -> bool:
    return getattr(plugin, method) is not getattr(Plugin, method)


def _check(function: Callable[..., object], name: str, *parameters: str) -> None:
    # Calling one of these runs none of its body, so every record would be dropped without a word.
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(function) for test in lazy):
        raise DefinitionError(f"`{name}` must be a plain function, with no `async` or `yield`; emit through `out`")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise DefinitionError(f"`{name}` must take ({', '.join(parameters)})") from None
