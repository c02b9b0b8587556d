import pytest
from pillion_sdk.testing import Input, Sent, run

from plugin import handle


def test_only_paid_orders_pass_and_keep_their_key() -> None:
    orders = [
        Input(key="a", value='{"id": 1, "status": "new", "amount": 5}'),
        Input(key="b", value='{"note": [{}], "amount": 19.90, "status": "paid", "id": 9007199254740993}'),
        Input(key="c", value=r' {"id": "A-7", "status": "p\u0061id", "amount": -1000}'),
    ]
    result = run(handle, orders)
    assert result.sent == [
        Sent(b"b", b'{"id":9007199254740993,"amount":19.9}'),
        Sent(b"c", b'{"id":"A-7","amount":-1000}'),
    ]
    assert result.rejected == {}


@pytest.mark.parametrize(
    "value",
    [
        None,
        "",
        "not json",
        '[1, "paid", 5]',
        '{"id": 1, "status": "paid"}',
        '{"id": null, "status": "paid", "amount": 5}',
        '{"id": true, "status": "paid", "amount": 5}',
        '{"id": 1, "status": "new", "amount": "5"}',
        '{"id": 1, "status": 2, "amount": 5}',
        '{"id": 1, "status": "paid", "amount": 5} trailing',
        b'{"id": 1, "status": "paid", "amount": 5, "note": "\xff"}',
    ],
)
def test_what_is_not_an_order_is_rejected(value: str | bytes | None) -> None:
    result = run(handle, [value])
    assert (result.sent, list(result.rejected)) == ([], [0])
