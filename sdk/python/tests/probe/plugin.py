"""Tries what differs between a guest and native Python. Each record's value names a function."""

import importlib
import logging
import random
import sys
import time
import traceback
import uuid
from datetime import datetime
from pathlib import Path

from pillion_sdk import Output, Record

logging.basicConfig(level=logging.INFO)
TABLE = Path(__file__).with_name("table.txt")
TEXT = TABLE.read_text()
UNSEEDED = random.Random()
SEEDED = random.Random(1)


def handle(record: Record, out: Output) -> None:
    out.emit_json(record.value, globals()[record.text()]())


def lazy_imports() -> object:
    if TEXT:
        from fractions import Fraction

        import idna

        import rules
    return [
        str(Fraction(2, 4)),
        idna.encode("Bücher.example", uts46=True).decode(),
        importlib.import_module(".late", rules.__name__).ANSWER,
        datetime.strptime("2 May", "%d %B").month,
        ["é".encode(codec).hex() for codec in ("cp1252", "utf-16-be", "gb18030")],
    ]


def missing_module() -> object:
    return importlib.import_module("nowhere")


def data_file() -> object:
    return [TEXT, TABLE.exists()]


def formatted_traceback() -> object:
    try:
        return {}["absent"]
    except KeyError:
        return traceback.format_exc()


def recursion() -> object:
    return recursion()


def logs() -> None:
    logging.getLogger("probe").warning("by %s", "logging")
    print("by print", file=sys.stderr)


def chance() -> object:
    return [random.random(), UNSEEDED.random(), str(uuid.uuid4())]


def seeded() -> object:
    return SEEDED.random()


def clock() -> object:
    return time.time()


def exits() -> None:
    sys.exit("for good")
