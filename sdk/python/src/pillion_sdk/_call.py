"""What the parts of one call share."""

from ._packed import NO_INDEX


class Call:
    """Each output and state write notes its source, and counts only while that is not rejected.

    So a record that goes well pays nothing for the chance of being taken back.
    """

    __slots__ = ("over", "rejected", "source")

    def __init__(self) -> None:
        self.source = NO_INDEX
        self.rejected: dict[int, str] = {}
        self.over = False


KEPT_TOO_LONG = "this `out` belongs to a call that is over; use the one that the handler is given"
