//! Sums up one numeric field for each key, over each batch window.

use std::collections::BTreeMap;

use pillion_sdk::{Batch, Error, Output, Plugin, Record, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Window {
    /// The JSON field to sum up.
    field: String,
}

#[derive(Serialize)]
struct Summary {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    /// The earliest and the latest timestamp.
    from: Option<i64>,
    to: Option<i64>,
}

impl Plugin for Window {
    type Config = Self;

    fn new(config: Self) -> Result<Self> {
        Ok(config)
    }

    fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result {
        let mut summaries = BTreeMap::new();
        batch.each(out, |record, _| {
            // All that can fail comes first: a rejection takes back outputs, but not what is in this map.
            if let Some(number) = self.number(record)? {
                summaries.entry(record.key()).or_insert(Summary::EMPTY).add(number, record.timestamp());
            }
            Ok(())
        })?;
        summaries.into_iter().try_for_each(|(key, summary)| out.emit_json(key, &summary).map(drop))
    }
}

pillion_sdk::export!(plugin = Window);

impl Window {
    /// `None` for a tombstone.
    fn number(&self, record: Record<'_>) -> Result<Option<f64>> {
        if record.value().is_none() {
            return Ok(None);
        }
        let number = record.json::<Value>()?[&self.field].as_f64();
        number.map(Some).ok_or_else(|| Error::reject(format!("`{}` is not a number", self.field)))
    }
}

impl Summary {
    const EMPTY: Self = Self { count: 0, sum: 0.0, min: f64::MAX, max: f64::MIN, from: None, to: None };

    fn add(&mut self, number: f64, timestamp: Option<i64>) {
        self.count += 1;
        self.sum += number;
        (self.min, self.max) = (self.min.min(number), self.max.max(number));
        (self.from, self.to) = (self.from.into_iter().chain(timestamp).min(), self.to.max(timestamp));
    }
}

#[cfg(test)]
mod tests {
    use pillion_sdk::testing::{Input, run_plugin};

    use super::Window;

    #[test]
    fn each_key_gets_one_summary_without_its_bad_records() {
        let input = Input::new().record("a", r#"{"ms": 5}"#).timestamp(20).record("b", r#"{"ms": -1}"#);
        let input = input.record("a", r#"{"ms": "7"}"#).record("a", None).record("a", r#"{"ms": 2.5}"#).timestamp(10);
        let effects = run_plugin::<Window>(r#"{"field": "ms"}"#, &input).unwrap();
        let a = r#"{"count":2,"sum":7.5,"min":2.5,"max":5.0,"from":10,"to":20}"#;
        let b = r#"{"count":1,"sum":-1.0,"min":-1.0,"max":-1.0,"from":null,"to":null}"#;
        assert_eq!(effects.values(), [a, b]);
        assert_eq!(effects.rejected, [(2, "`ms` is not a number".to_owned())]);
    }
}
