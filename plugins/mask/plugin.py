"""Replaces personal data in JSON records with keyed pseudonyms."""

from typing import Any

from pillion_sdk import Output, Plugin, Record

from masker import PATH_MARKS, Masker

MIN_SECRET_LENGTH = 16


class Mask(Plugin):
    def __init__(self, config: dict[str, Any]) -> None:
        # A misspelt setting must not leave data unmasked.
        if unknown := config.keys() - {"secret", "fields", "mask_key"}:
            raise ValueError(f"unknown settings: {', '.join(sorted(unknown))}")
        secret, fields = config.get("secret"), config.get("fields")
        if not isinstance(secret, str) or len(secret) < MIN_SECRET_LENGTH:
            raise ValueError(f"`secret` must be text of at least {MIN_SECRET_LENGTH} characters")
        if not isinstance(fields, list) or not all(isinstance(name, str) and name.strip() for name in fields):
            raise ValueError("`fields` must be a list of field names")
        if path := next(filter(PATH_MARKS.search, fields), None):
            raise ValueError(f"`fields` takes names, which are masked at any depth, and not a path such as {path}")
        self.mask_key = config.get("mask_key", False)
        if not isinstance(self.mask_key, bool):
            raise ValueError("`mask_key` must be true or false")
        self.masker = Masker(secret, fields)

    def handle(self, record: Record, out: Output) -> None:
        masker = self.masker
        key = masker.blob(record.key, whole=self.mask_key)
        headers = [(masker.text(name), masker.blob(value, masker.is_field(name))) for name, value in record.headers]
        if record.value is None:
            out.emit(key, None, headers)
        else:
            out.emit_json(key, masker.json(record.json()), headers)
