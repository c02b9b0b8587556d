"""Counters, gauges and histograms. They are gathered here, and reported once at the end of a call."""

import math
from typing import TypeAlias

from ._host import Kind, Sample
from ._packed import to_string

__all__ = ["counter", "gauge", "histogram"]

_Series: TypeAlias = tuple[Kind, str, tuple[tuple[str, str], ...]]

_gathered: dict[_Series, list[float]] = {}


def counter(name: str, value: float = 1, /, **labels: object) -> None:
    """Adds `value` to a counter."""
    values = _values("counter", name, value, labels)
    values[:] = [sum(values, float(value))]


def gauge(name: str, value: float, /, **labels: object) -> None:
    """Sets a gauge."""
    _values("gauge", name, value, labels)[:] = [float(value)]


def histogram(name: str, value: float, /, **labels: object) -> None:
    """Has a histogram observe `value`."""
    _values("histogram", name, value, labels).append(float(value))


def _values(kind: Kind, name: str, value: float, labels: dict[str, object]) -> list[float]:
    if not isinstance(name, str):
        raise TypeError(f"a metric's name must be str, not {type(name).__name__}")
    if not math.isfinite(value) or (kind == "counter" and value < 0):
        raise ValueError(f"the {kind} {name} cannot take {value}")
    pairs = tuple(sorted([(label, str(text)) for label, text in labels.items()])) if labels else ()
    return _gathered.setdefault((kind, name, pairs), [])


def _take() -> list[Sample]:
    samples = []
    for (kind, name, pairs), values in _gathered.items():
        labels = {to_string(label): to_string(text) for label, text in pairs}
        samples += [Sample(kind, to_string(name), labels, value) for value in values]
    _gathered.clear()
    return samples
