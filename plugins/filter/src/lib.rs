//! Emits `{"id":..,"amount":..}` for each paid order, under the order's key.

use std::borrow::Cow;

use pillion_sdk::{Error, Output, Record, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// `id` and `amount` stay as written, so that no digit is lost to floating point.
#[derive(Deserialize, Serialize)]
struct Order<'a> {
    id: &'a RawValue,
    #[serde(borrow, skip_serializing)]
    status: Cow<'a, str>,
    amount: &'a RawValue,
}

fn filter(record: Record<'_>, out: &mut Output) -> Result {
    let order: Order<'_> = record.json()?;
    if !is_well_typed(&order, record) {
        return Err(Error::reject("an order is an object with a number or string `id` and a number `amount`"));
    }
    if order.status == "paid" {
        out.emit_json(record.key(), &order)?;
    }
    Ok(())
}

pillion_sdk::export!(filter);

/// serde also fills a struct from an array, and a raw value from anything.
fn is_well_typed(order: &Order<'_>, record: Record<'_>) -> bool {
    record.value().is_some_and(|json| json.trim_ascii_start().starts_with(b"{"))
        && matches!(order.id.get().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..])
        && matches!(order.amount.get().as_bytes(), [b'-' | b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::filter;
    use pillion_sdk::testing::{Input, run};

    #[test]
    fn only_paid_orders_pass_and_keep_their_key_and_digits() {
        let input = Input::new()
            .record("a", r#"{"id": 1, "status": "new", "amount": 5}"#)
            .record("b", r#"{"note": [{}], "amount": 19.90, "status": "paid", "id": 9007199254740993}"#)
            .record("c", r#" {"id": "A-7", "status": "p\u0061id", "amount": -1e3}"#);
        let effects = run(filter, &input).unwrap();
        assert_eq!(effects.values(), [r#"{"id":9007199254740993,"amount":19.90}"#, r#"{"id":"A-7","amount":-1e3}"#]);
        assert_eq!(effects.sent[0].key.as_deref(), Some(&b"b"[..]));
        assert_eq!(effects.rejected, []);
    }

    #[test]
    fn what_is_not_an_order_is_rejected() {
        let values: [&[u8]; 9] = [
            b"",
            b"not json",
            br#"[1, "paid", 5]"#,
            br#"{"id": 1, "status": "paid"}"#,
            br#"{"id": null, "status": "paid", "amount": 5}"#,
            br#"{"id": 1, "status": "new", "amount": "5"}"#,
            br#"{"id": 1, "status": 2, "amount": 5}"#,
            br#"{"id": 1, "status": "paid", "amount": 5} trailing"#,
            b"{\"id\": 1, \"status\": \"paid\", \"amount\": 5, \"note\": \"\xff\"}",
        ];
        let input = values.iter().fold(Input::new().record("k", None), |input, value| input.record("k", value));
        let effects = run(filter, &input).unwrap();
        assert_eq!((effects.sent.len(), effects.rejected.len()), (0, 10));
    }
}
