"""How a handler declines, and how an exception is worded for the operator."""

import sys
from datetime import timedelta
from itertools import groupby
from traceback import walk_tb
from types import FrameType

from ._missing import advice
from ._packed import to_string

# The host cuts a reason at 2,000 characters. These leave room for the frames after a long message.
_MAX_MESSAGE = 800
_MAX_FRAMES = 16
_MAX_CAUSES = 3


class Reject(Exception):
    """The record can never be handled. Its outputs and state writes are taken back."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)


class RetryLater(Exception):
    """Nothing is wrong with the record: the whole batch is offered again, not before `after` has passed."""

    def __init__(self, reason: str, after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.after = after
        self._after_ms = None if after is None else milliseconds(after, "`after`")


class StateError(Exception):
    """The state cannot be reached, or a key or an answer is over a limit."""


def milliseconds(duration: timedelta, what: str) -> int:
    """Rounds up, so that a short duration does not become none."""
    if not isinstance(duration, timedelta):
        raise TypeError(f"{what} must be a datetime.timedelta, not {type(duration).__name__}")
    if duration < timedelta(0):
        raise ValueError(f"{what} must not be negative")
    return -(-duration // timedelta(milliseconds=1))


def reason(error: BaseException) -> str:
    """A verdict's own words. For any other exception its type, message and frames, and then those of its causes."""
    if isinstance(error, (Reject, RetryLater)):
        return to_string(_message(error))
    chain: list[str] = []
    link: BaseException | None = error
    while link is not None and len(chain) <= _MAX_CAUSES:
        chain.append(_describe(link))
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return to_string("; caused by ".join(chain))


def _describe(error: BaseException) -> str:
    message = _message(error)
    if len(message) > _MAX_MESSAGE:
        message = message[:_MAX_MESSAGE] + "..."
    text = type(error).__name__ + (f": {message}" if message else "")
    if isinstance(error, ModuleNotFoundError) and error.name and sys.platform == "wasi":
        text += f" ({advice(error.name)})"
    frames = _frames(error)
    return f"{text}; at {', '.join(frames)}" if frames else text


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


def _frames(error: BaseException) -> list[str]:
    """Innermost first, with recursion folded."""
    places = [_place(frame, line) for frame, line in walk_tb(error.__traceback__)]
    frames = [place for place, _ in groupby(filter(None, reversed(places)))]
    if len(frames) > _MAX_FRAMES:
        # The outermost frames are the plugin's own.
        frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = ["..."]
    return frames


def _place(frame: FrameType, line: int) -> str | None:
    module = str(frame.f_globals.get("__name__")).split(".")
    if module[0] in (__package__, "contextlib", "importlib", "_frozen_importlib"):
        return None
    # As much of the path as the module's name accounts for: the rest is the build machine's.
    depth = len(module) + ("__path__" in frame.f_globals)
    path = frame.f_code.co_filename.replace("\\", "/").split("/")
    return f"{frame.f_code.co_name} ({'/'.join(path[-depth:])}:{line})"
