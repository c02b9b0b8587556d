use pillion_sdk::{Output, Record, Result};

#[derive(serde::Deserialize)]
struct Order {
    amount: f64,
}

fn large_orders(record: Record<'_>, out: &mut Output) -> Result {
    if record.json::<Order>()?.amount >= 1000.0 {
        out.forward(record);
    }
    Ok(())
}

pillion_sdk::export!(large_orders);

#[test]
fn small_orders_are_dropped() {
    use pillion_sdk::testing::{Input, run};

    let input = Input::new().record("a", r#"{"amount":5}"#).record("b", r#"{"amount":5000}"#);
    assert_eq!(run(large_orders, &input).unwrap().values(), [r#"{"amount":5000}"#]);
}
