"""The output: what a call emits."""

from itertools import chain
from typing import NamedTuple

from ._batch import Record
from ._call import KEPT_TOO_LONG, Call
from ._json import dumps
from ._packed import NO_INDEX, Data, Headers, Packed, column, pack, pack_headers, to_blob, to_string
from ._state import State


class Effects(NamedTuple):
    """The contract's `effects`."""

    records: Packed
    sources: bytes
    targets: bytes
    target_names: list[str]
    rejections: list[tuple[int, str]]
    state_entries: Packed
    state_lifetimes: bytes


class Output:
    """Collects what a call does. None of it takes effect unless the call returns."""

    __slots__ = ("_call", "_sent", "state")

    def __init__(self, call: Call, state: State) -> None:
        self.state = state
        self._call = call
        # Source, target, key, value and packed headers. A row is added whole, after every check.
        self._sent: list[tuple[int, str | None, bytes | None, bytes | None, bytes]] = []

    def emit(
        self, key: Data | None, value: Data | None, headers: Headers | None = None, target: str | None = None
    ) -> None:
        """Emits a record, to the sink's default target unless another is named."""
        if type(key) is not bytes:
            key = to_blob(key, "the key")
        if type(value) is not bytes:
            value = value.encode() if type(value) is str else to_blob(value, "the value (see emit_json)")
        if target is not None and not isinstance(target, str):
            raise TypeError(f"the target must be str, not {type(target).__name__}")
        call = self._call
        if call.over:
            raise RuntimeError(KEPT_TOO_LONG)
        self._sent.append((call.source, target, key, value, b"" if headers is None else pack_headers(headers)))

    def emit_json(
        self, key: Data | None, value: object, headers: Headers | None = None, target: str | None = None
    ) -> None:
        """Emits `value` as compact JSON. NaN and the infinities raise `ValueError`."""
        self.emit(key, dumps(value), headers, target)

    def forward(self, record: Record, headers: Headers | None = None, target: str | None = None) -> None:
        """Emits an input's key, value and headers unchanged, with `headers` after its own."""
        if not isinstance(record, Record):
            raise TypeError(f"only a Record can be forwarded, not {type(record).__name__}; see emit and emit_json")
        self.emit(record.key, record.value, headers, target)
        if own := record._packed_headers():
            row = self._sent[-1]
            self._sent[-1] = (*row[:4], own + row[4])

    def _effects(self) -> Effects:
        rejected = self._call.rejected
        sent = [row for row in self._sent if row[0] not in rejected] if rejected else self._sent
        sources, targets, *fields = zip(*sent, strict=True) if sent else [()] * 5
        names = [name for name in dict.fromkeys(targets) if name is not None]
        indexes = {None: NO_INDEX} | {name: index for index, name in enumerate(names)}
        return Effects(
            pack(chain.from_iterable(zip(*fields, strict=True))),
            column("I", sources),
            column("I", [indexes[target] for target in targets]),
            [to_string(name) for name in names],
            sorted(rejected.items()),
            *self.state._pack(),
        )
