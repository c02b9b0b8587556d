"""After `pillion build`, run these with `.venv/bin/python -m pytest`."""

from pillion_sdk.testing import run

from plugin import handle


def test_only_large_orders_pass() -> None:
    result = run(handle, ['{"amount": 999.99}', '{"amount": 1000}'])
    assert result.values == ['{"amount": 1000}']


def test_what_is_not_json_is_rejected() -> None:
    result = run(handle, ["not json", '{"amount": 5000}'])
    assert "not JSON" in result.rejected[0]
    assert result.values == ['{"amount": 5000}']
