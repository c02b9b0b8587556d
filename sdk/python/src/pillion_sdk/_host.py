"""What the SDK needs from whatever runs it: the sidecar, or `testing`."""

from typing import Literal, NamedTuple, Protocol, TypeAlias

from ._packed import Packed

Level: TypeAlias = Literal["debug", "info", "warn", "error"]
Kind: TypeAlias = Literal["counter", "gauge", "histogram"]


class Sample(NamedTuple):
    """One measurement, as it is reported at the end of a call."""

    kind: Kind
    name: str
    labels: dict[str, str]
    value: float


class Host(Protocol):
    def log(self, level: Level, message: str) -> None: ...

    def report(self, samples: list[Sample]) -> None: ...

    def get(self, keys: Packed) -> Packed: ...

    def scan(self, prefix: bytes, after: bytes | None, limit: int) -> Packed: ...


current: Host | None = None
"""Set during a call. There is none while the plugin is imported, which happens in the build."""
