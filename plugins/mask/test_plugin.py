import json
import re
from typing import Any

import pytest
from pillion_sdk.testing import Input, run

from plugin import Mask

CONFIG = {"secret": "only-for-these-tests", "fields": ["name", "email", "phone_number", "address"]}
PSEUDONYM = re.compile("[0-9a-f]{32}")


def mask(value: object, **settings: object) -> Any:
    (sent,) = run(Mask, [json.dumps(value)], CONFIG | settings).sent
    return sent.json()


def shape(value: object) -> Any:
    return json.loads(PSEUDONYM.sub("#", json.dumps(mask(value))))


def test_fields_are_masked_at_any_depth_whatever_their_type_or_spelling() -> None:
    person = {"Name": "Ann", "phoneNumber": [5550100, None], "address": {"city": "Ghent"}, "email": None, "age": 41}
    masked = {"Name": "#", "phoneNumber": ["#", None], "address": "#", "email": None, "age": 41}
    assert shape({"id": 9007199254740993, "people": [[person]]}) == {"id": 9007199254740993, "people": [[masked]]}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to ann@example.com.", "Write to #."),
        ("<ann.o'neil+x@example.com>, 'bob@example.org'", "<#>, '#'"),
        ("mailto:änn@bücher.example?subject=hi", "mailto:#?subject=hi"),
        ("a@example.com+b@example.org", "#"),
        ("ann@localhost", "#"),
        ("ask @support, 3 @ 5.00 or 50% off", "ask @support, 3 @ 5.00 or 50% off"),
    ],
)
def test_addresses_in_free_text_are_masked(text: str, masked: str) -> None:
    assert shape({"note": text}) == {"note": masked}


def test_a_flattened_name_counts_by_any_part() -> None:
    names = ["customer.name", "address.street", "phone_number[0]", "customer[name]"]
    assert shape(dict.fromkeys(names, "Ann") | {"a.tier": "gold"}) == dict.fromkeys(names, "#") | {"a.tier": "gold"}
    assert shape(["customer[name]=Ann+Lee", "customer%5Bname%5D=Ann", "address.street: Main 5"]) == ["#"] * 3


def test_a_pair_that_names_a_field_has_its_value_masked() -> None:
    pairs = [{"key": "phone_number", "value": "5550100"}, {"key": "tier", "value": "gold"}]
    assert shape(pairs) == [{"key": "phone_number", "value": "#"}, pairs[1]]


def test_a_path_is_refused_since_it_would_mask_nothing() -> None:
    with pytest.raises(ValueError, match=r"not a path such as customer\.ssn"):
        mask({}, fields=["customer.ssn"])


def test_one_person_has_one_pseudonym_for_each_secret() -> None:
    masked = mask({"email": " Ann@Bücher.example", "note": "ann@xn--bcher-kva.example!", "name": [42, "42", "43"]})
    assert masked["note"] == masked["email"] + "!"
    assert masked["name"][0] == masked["name"][1] != masked["name"][2]
    assert mask({"name": 42}, secret="another-secret-altogether")["name"] != masked["name"][0]


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ann"}',
        json.dumps(json.dumps({"phone-number": "Ann"})),
        '{"n\\u0061me": "Ann',
        "<name>Ann</name>",
        "?page=2&name=Ann",
        "Ann%40example.com",
        "Ann%2540example.com",
        "Ann%2525252540example.com",
        "Ann&#64;example.com",
        "Ann\N{FULLWIDTH COMMERCIAL AT}example.com",
        '"Ann Lee"@example.com',
        "Ann\ud800@\ud800.com",
    ],
)
def test_text_that_hides_a_field_or_an_address_is_masked_whole(text: str) -> None:
    assert shape([text, {text: 1}]) == ["#", {"#": 1}]


def test_a_repeated_or_escaped_name_does_not_slip_through() -> None:
    (value,) = run(Mask, [r'{"name": "Ann", "name": null, "em\u0061il": "Ann"}'], CONFIG).values
    assert PSEUDONYM.sub("#", value or "") == '{"name":null,"email":"#"}'


@pytest.mark.parametrize(
    "value",
    ["", "Ann", '{"name": "Ann"', '{} {"name": "Ann"}', '"Ann"'.encode("utf-16"), "[" * 999 + '"Ann"' + "]" * 999],
)
def test_what_cannot_be_read_is_rejected_without_being_quoted(value: str | bytes) -> None:
    result = run(Mask, [value], CONFIG)
    assert result.sent == []
    assert "Ann" not in result.rejected[0]


def test_a_tombstone_passes_under_the_same_key_as_the_value_that_it_deletes() -> None:
    inputs = [Input(key="ann@example.com", value="{}"), Input(key="ann@example.com"), Input(key="c7"), Input()]
    value, tombstone, plain, keyless = run(Mask, inputs, CONFIG).sent
    assert tombstone.value is None
    assert tombstone.key == value.key == mask({"email": "ann@example.com"})["email"].encode()
    assert (plain.key, keyless.key) == (b"c7", None)


def test_headers_and_keys_are_masked_too() -> None:
    headers = [("trace", b"t-1"), ("name", b"Ann"), ("raw", "Ann".encode("utf-16-le")), ("name", None)]
    (sent,) = run(Mask, [Input(key="Ann", value="1", headers=headers)], CONFIG | {"mask_key": True}).sent
    ann = mask({"name": "Ann"})["name"].encode()
    trace, name, raw, null = (value for _, value in sent.headers)
    assert (sent.key, trace, name, null) == (ann, b"t-1", ann, None)
    assert PSEUDONYM.fullmatch((raw or b"").decode())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"secret": "short"}, "`secret`"),
        ({"fields": "name"}, "`fields`"),
        ({"feilds": []}, "feilds"),
        ({"mask_key": "no"}, "`mask_key`"),
    ],
)
def test_a_bad_configuration_is_refused(change: dict[str, Any], complaint: str) -> None:
    with pytest.raises(ValueError, match=complaint):
        run(Mask, ["1"], CONFIG | change)
