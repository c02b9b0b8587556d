"""Keeps the snapshot from giving every instance the same random numbers."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

_unseeded: WeakSet[random.Random] = WeakSet()


@contextmanager
def tracked() -> Iterator[None]:
    """Notes the generators that are made with no seed of their own, as by `RNG = random.Random()`."""
    original = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        (_unseeded.add if a is None else _unseeded.discard)(self)
        original(self, a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed = original  # type: ignore[method-assign]


def renew() -> None:
    random.seed()
    for generator in _unseeded:
        generator.seed()
