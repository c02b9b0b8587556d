//! The conformance plugin in Rust. `../README.md` says what it must do.

use std::time::Duration;

use pillion_sdk::{Batch, Error, Output, Plugin, Record, Result, Tick, log, metrics};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conformance {
    refuse: Option<String>,
    greeting: String,
    mode: String,
}

impl Plugin for Conformance {
    type Config = Self;
    const STATE: bool = true;

    fn new(mut config: Self) -> Result<Self> {
        config.refuse.take().map_or(Ok(config), |reason| Err(Error::reject(reason)))
    }

    fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result {
        match &*self.mode {
            "batch" => _ = out.emit(None, batch.records().len().to_string()),
            "skim" => batch.each(out, skim)?,
            _ => batch.each(out, |record, out| {
                let mut orders = record.headers().filter(|&(name, _)| name == b"do").peekable();
                if orders.peek().is_none() {
                    out.forward(record);
                }
                orders.try_for_each(|(_, order)| self.obey(str::from_utf8(order.unwrap_or_default())?, record, out))
            })?,
        }
        Ok(())
    }

    fn tick_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }

    fn tick(&mut self, _: Tick<'_>, out: &mut Output) -> Result {
        for (key, value) in out.state().scan("due:", None, 100)? {
            out.state().delete(&key);
            out.emit(key, value);
        }
        Ok(())
    }
}

pillion_sdk::export!(plugin = Conformance);

impl Conformance {
    fn obey(&self, order: &str, record: Record<'_>, out: &mut Output) -> Result {
        let (key, value) = (record.key(), record.value());
        let state_key = key.unwrap_or_default();
        match order.split_once(' ').unwrap_or((order, "")) {
            ("forward", _) => _ = out.forward(record),
            ("drop", _) => {}
            ("copy", _) => _ = record.headers().fold(out.emit(key, value), |copy, (name, it)| copy.header(name, it)),
            ("stamp", _) => _ = out.forward(record).header("by", "sdk").to("audit"),
            ("describe", _) => _ = out.emit(None, describe(record)),
            ("text", _) => _ = out.emit(key, record.text()?.to_owned() + "é"),
            ("json", _) => _ = out.emit_json(key, &[&record.json::<serde_json::Value>()?["n"]])?,
            ("fan", count) => {
                for index in 0..count.parse::<usize>()? {
                    let emitted = out.emit(index.to_string(), value);
                    if index % 2 == 1 {
                        emitted.to("odd");
                    }
                }
            }
            ("reject", _) => return Err(Error::reject(record.text()?)),
            ("retry", _) => return Err(Error::retry_after("busy", Duration::from_millis(1500))),
            ("crash", _) => explode(record.text()?),
            ("config", _) => _ = out.emit(None, &self.greeting),
            ("log", _) => {
                for log in [log::debug, log::info, log::warn, log::error] {
                    log(record.text()?);
                }
            }
            // This target has no standard output.
            ("print", _) => log::info(record.text()?),
            ("measure", _) => {
                metrics::count("seen", &[("kind", "a")], 2.0);
                metrics::gauge("depth", &[], 7.0);
                metrics::observe("size", &[], 1.5);
            }
            ("put", "") => out.state().put(state_key, value.unwrap_or_default()),
            ("put", millis) => {
                out.state().put_for(state_key, value.unwrap_or_default(), Duration::from_millis(millis.parse()?));
            }
            ("delete", _) => out.state().delete(state_key),
            ("get", _) => {
                let stored = out.state().get(state_key)?;
                out.emit(key, stored.as_deref());
            }
            ("get-many", _) => {
                let keys = Vec::from_iter(record.text()?.split(','));
                for (key, stored) in keys.iter().zip(out.state().get_many(&keys)?) {
                    out.emit(key, stored.as_deref());
                }
            }
            ("scan", limit) => {
                for (key, stored) in out.state().scan(state_key, value, limit.parse()?)? {
                    out.emit(key, stored);
                }
            }
            _ => return Err(Error::reject(format!("unknown order {order}"))),
        }
        Ok(())
    }
}

fn skim(record: Record<'_>, out: &mut Output) -> Result {
    record.text()?;
    if record.offset() % 4 == 0 {
        out.emit(record.key(), r#"{"id":1234567,"amount":1234.56}"#);
    }
    Ok(())
}

fn describe(record: Record<'_>) -> String {
    let length = |field: Option<&[u8]>| field.map(|bytes| bytes.len() as i64);
    let [timestamp, key, value] = [record.timestamp(), length(record.key()), length(record.value())]
        .map(|number| number.map_or("null".to_owned(), |number| number.to_string()));
    let (topic, partition, offset) = (record.topic(), record.partition(), record.offset());
    format!("{topic} {partition} {offset} {timestamp} {key} {value} {}", record.headers().count())
}

#[inline(never)]
fn explode(message: &str) {
    panic!("{message}");
}
