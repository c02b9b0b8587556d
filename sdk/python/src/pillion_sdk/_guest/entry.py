"""The module that componentize-py loads: it imports the plugin, and prepares the snapshot."""

import gc
import importlib
import logging
import sys

from .._errors import reason
from .._plugin import DefinitionError, Plugin, find
from ..log import _Bridge
from . import FAILURE_MARK, ahead, archive, seeds
from .world import Exports

__all__ = ["Handler"]


def _load() -> type[Plugin]:
    sys.dont_write_bytecode = True
    root = logging.getLogger()
    root.setLevel(logging.INFO)
    with seeds.tracked():
        module = importlib.import_module("plugin")
        ahead.run_imports(module)
    definition = find(module)
    # A handler that prints, as `logging.basicConfig` adds, would log each line a second time.
    root.handlers = [it for it in root.handlers if getattr(it, "stream", None) not in (sys.stdout, sys.stderr)]
    root.addHandler(_Bridge())
    archive.install()
    return definition


try:
    _definition = _load()
except BaseException as error:
    _why = str(error) if isinstance(error, DefinitionError) else reason(error)
    print(f"\n{FAILURE_MARK}{' '.join(_why.split())}", file=sys.stderr)
    raise SystemExit(1) from None


class Handler(Exports):
    definition = _definition


# The collector then never walks the snapshot, so instances go on sharing its pages.
gc.collect()
gc.freeze()
