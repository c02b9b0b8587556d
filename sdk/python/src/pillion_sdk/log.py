"""Lines for the sidecar's log. `print` and the `logging` module reach it too, at more cost."""

import logging
import sys

from . import _host
from ._packed import to_string

__all__ = ["debug", "error", "info", "warn"]


def debug(message: object) -> None:
    _write("debug", message)


def info(message: object) -> None:
    _write("info", message)


def warn(message: object) -> None:
    _write("warn", message)


def error(message: object) -> None:
    _write("error", message)


def _write(level: _host.Level, message: object) -> None:
    text = to_string(str(message))
    if _host.current is None:
        print(f"{level}: {text}", file=sys.stderr)
    else:
        _host.current.log(level, text)


class _Bridge(logging.Handler):
    """Passes on what the `logging` module is given."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            self.handleError(record)
            return
        if record.levelno >= logging.WARNING:
            _write("error" if record.levelno >= logging.ERROR else "warn", text)
        else:
            _write("info" if record.levelno >= logging.INFO else "debug", text)
