"""Finds personal data, and makes its pseudonyms. Where it is in doubt, it masks more."""

import hashlib
import html
import json
import re
import unicodedata
from urllib.parse import unquote

import idna

# Words are cut out first and looked at afterwards, which takes linear time on any text.
WORD = re.compile(r'[^\s<>()\[\]{},;:"/?=&\\]+')
AROUND_A_WORD = ".!'`*"
TRACE_OF_AN_ADDRESS = re.compile(r"\S@[^\s@]*[.\]]")
JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
SEPARATORS = re.compile(r"[\s_-]+")
PATH_MARKS = re.compile(r"[./\[\]]")
# The members of a pair, such as {"key": "phone", "value": ...}, that say what it holds.
PAIR_LABELS = {"key", "name", "field", "type"}
MAX_ESCAPE_LAYERS = 4


class Masker:
    def __init__(self, secret: str, fields: list[str]) -> None:
        self._hash = hashlib.blake2s(key=hashlib.sha256(secret.encode()).digest(), digest_size=16)
        self._fields = {fold(name) for name in fields}
        # A field inside of text, as in embedded JSON, XML or a query string.
        names = "|".join("[ _-]?".join(map(re.escape, name)) for name in self._fields)
        self._label = re.compile(rf"""(?:{names})(?:[.\[\]][\w.\[\]]{{0,64}}+)?[\\"'\s]*+[:=>]""") if fields else None

    def is_field(self, name: str) -> bool:
        """A flattened name, such as `customer.name` or `phone[0]`, counts by any of its parts."""
        return fold(name) in self._fields or (
            not name.isalnum() and any(fold(part) in self._fields for part in PATH_MARKS.split(name))
        )

    def json(self, value: object, whole: bool = False) -> object:
        """`whole` says that the value stands under one of the fields."""
        if value is None:
            return None
        if isinstance(value, list):
            return [self.json(item, whole) for item in value]
        if whole:
            return self.pseudonym(value if isinstance(value, str) else json.dumps(value, sort_keys=True))
        if isinstance(value, dict):
            pair = any(isinstance(label := value.get(name), str) and self.is_field(label) for name in PAIR_LABELS)
            return {
                self.text(name): self.json(item, self.is_field(name) or (pair and name in ("value", "values")))
                for name, item in value.items()
            }
        return self.text(value) if isinstance(value, str) else value

    def blob(self, data: bytes | None, whole: bool) -> str | None:
        """A key or a header's value. What is not text cannot be searched, so all of it is replaced."""
        if data is None:
            return None
        text = data.decode(errors="surrogateescape")
        return self.pseudonym(text) if whole or not text.isprintable() else self.text(text)

    def text(self, text: str) -> str:
        """Replaces each e-mail address, or all of the text if it has a field or an address in disguise."""
        if text.isascii() and text.isalnum():
            return text
        masked = WORD.sub(self._word, text) if "@" in text else text
        plain = reveal(masked)
        if plain is None or TRACE_OF_AN_ADDRESS.search(plain) or (self._label and self._label.search(plain)):
            return self.pseudonym(text)
        return masked

    def pseudonym(self, text: str) -> str:
        digest = self._hash.copy()
        digest.update(canonical(text).encode(errors="surrogatepass"))
        return digest.hexdigest()

    def _word(self, match: re.Match[str]) -> str:
        word = match[0].strip(AROUND_A_WORD)
        return match[0].replace(word, self.pseudonym(word)) if "@" in word[1:] else match[0]


def fold(name: str) -> str:
    """`firstName`, `first_name` and `First-Name` are one field."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
    return name.lower() if name.isalnum() else SEPARATORS.sub("", name.lower())


def reveal(text: str) -> str | None:
    """The text in lower case, without URL, HTML and JSON escapes or wide forms. `None` if there are too many layers."""
    for _ in range(MAX_ESCAPE_LAYERS):
        plain = JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "\\" in text else text
        plain = unicodedata.normalize("NFKC", html.unescape(unquote(plain)))
        if plain == text:
            return text.lower()
        text = plain
    return None


def canonical(text: str) -> str:
    """One spelling for each e-mail address, so that `Ann@Bücher.example` joins `ann@xn--bcher-kva.example`."""
    local, at, domain = text.strip().rpartition("@")
    if not at:
        return text
    if not domain.isascii():
        try:
            domain = idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            return text
    return f"{local}@{domain}".lower()
