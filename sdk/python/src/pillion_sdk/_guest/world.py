"""Joins an `Instance` to the bindings that componentize-py generates from plugin.wit."""

from collections.abc import Callable
from typing import ClassVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import config, log, metrics, state, types

from .._batch import Batch
from .._errors import RetryLater, StateError, reason
from .._host import Level, Sample
from .._instance import Instance
from .._output import Effects
from .._packed import Packed
from .._plugin import Plugin
from . import seeds


class Sidecar:
    """The `Host` that the world's imports make up."""

    def log(self, level: Level, message: str) -> None:
        log.log(log.Level[level.upper()], message)

    def report(self, samples: list[Sample]) -> None:
        metrics.report(
            [metrics.Sample(it.name, metrics.Kind[it.kind.upper()], [*it.labels.items()], it.value) for it in samples]
        )

    def get(self, keys: Packed) -> Packed:
        return _read(lambda: state.get(types.Blobs(*keys)))

    def scan(self, prefix: bytes, after: bytes | None, limit: int) -> Packed:
        return _read(lambda: state.scan(prefix, after, limit))


class Exports(exports.Handler):
    """No exception but `Err` may leave these methods: it would trap."""

    definition: ClassVar[type[Plugin]]
    # On the class, because componentize-py makes a new object for each call.
    _instance: ClassVar[Instance]

    def init(self) -> types.Needs:
        seeds.renew()
        try:
            Exports._instance = Instance(self.definition, config.json(), Sidecar())
        except BaseException as error:
            raise Err(reason(error)) from None
        return types.Needs(self._instance.uses_state, self._instance.tick_interval_ms)

    def handle(self, batch: types.Batch) -> types.Effects:
        records = Packed(batch.records.ends, batch.records.data)
        view = Batch(batch.topic, batch.partition, batch.offsets, batch.timestamps, records)
        return _answer(lambda: self._instance.handle(view))

    def tick(self, topic: str, partition: int, now_ms: int) -> types.Effects:
        return _answer(lambda: self._instance.tick(topic, partition, now_ms))


def _read(ask: Callable[[], types.Blobs]) -> Packed:
    try:
        blobs = ask()
    except Err as error:
        raise StateError(error.value.value) from None
    return Packed(blobs.ends, blobs.data)


def _answer(call: Callable[[], Effects]) -> types.Effects:
    try:
        effects = call()
    except RetryLater as retry:
        raise Err(types.Failure_RetryLater(types.Retry(reason(retry), retry._after_ms))) from None
    except BaseException as error:
        raise Err(types.Failure_Failed(reason(error))) from None
    return types.Effects(
        types.Blobs(*effects.records),
        effects.sources,
        effects.targets,
        effects.target_names,
        [types.Rejection(*rejection) for rejection in effects.rejections],
        types.StateWrites(types.Blobs(*effects.state_entries), effects.state_lifetimes),
    )
