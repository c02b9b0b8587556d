//! The end-to-end tests' guest. Each record's value is an order to it; any other value is forwarded.

use std::hint::black_box;
use std::time::Duration;

use pillion_sdk::{Batch, Error, Output, Plugin, Record, Result, log};
use serde::Deserialize;

#[cfg(target_arch = "wasm32")]
mod wasi;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Misbehave {
    #[serde(default)]
    greeting: String,
    /// Forwards what it would reject, as a mended plugin would.
    #[serde(default)]
    lenient: bool,
    #[serde(default)]
    naps_at_start: u32,
    #[serde(skip)]
    retries: u32,
}

impl Plugin for Misbehave {
    type Config = Self;

    fn new(config: Self) -> Result<Self> {
        for _ in 0..config.naps_at_start {
            log::info("starting slowly");
            #[cfg(target_arch = "wasm32")]
            wasi::attempt("nap");
        }
        Ok(config)
    }

    fn handle(&mut self, batch: &Batch, out: &mut Output) -> Result {
        batch.each(out, |record, out| self.obey(record, batch.records().len(), out))
    }
}

pillion_sdk::export!(plugin = Misbehave);

impl Misbehave {
    fn obey(&mut self, record: Record<'_>, batch_len: usize, out: &mut Output) -> Result {
        let text = record.text().unwrap_or_default();
        let (order, argument) = text.split_once(' ').unwrap_or((text, ""));
        match order {
            "panic" => panic!("{argument}"),
            "loop" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(vec![1_u8; 1 << 20].leak());
            },
            "recurse" => _ = out.emit(None, recurse(0).to_string()),
            "reject" if !self.lenient => return Err(Error::reject(argument)),
            "retry" if self.retries < argument.parse()? => {
                self.retries += 1;
                return Err(Error::retry_later("the warehouse is closed"));
            }
            "postpone" => return Err(Error::retry_after("not today", Duration::from_secs(3600))),
            "emit" => {
                let (count, size) = argument.split_once(" of ").unwrap_or_default();
                let value = vec![b'x'; size.parse()?];
                for _ in 0..count.parse()? {
                    out.emit(record.key(), &value);
                }
            }
            "spin" => _ = black_box((0..argument.parse()?).fold(1_u64, |sum, step: u64| black_box(sum ^ step))),
            "leak" => _ = black_box(vec![1_u8; argument.parse()?].leak()),
            "count" => _ = out.emit(record.key(), batch_len.to_string()),
            "where" => {
                _ = out.emit(record.key(), format!("{} {} {}", record.topic(), record.partition(), record.offset()))
            }
            "to" => _ = out.forward(record).to(argument),
            "greet" => _ = out.emit(record.key(), &self.greeting),
            "log" => log::warn(argument),
            #[cfg(target_arch = "wasm32")]
            "wasi" => _ = out.emit(record.key(), wasi::attempt(argument)),
            _ => _ = out.forward(record),
        }
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { depth }
}
