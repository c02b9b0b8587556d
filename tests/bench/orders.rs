//! The input, and what a correct filter makes of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rdkafka::Message;
use rdkafka::producer::{BaseRecord, Producer};

use crate::support::broker::Topic;
use crate::support::wait::PATIENCE;

const CUSTOMERS: u32 = 1_000_000;

/// A count and a checksum of outputs, whatever their order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    checksum: u64,
}

impl Tally {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        // Languages write the last number, the amount, as 19.00, 19.0 or 19.
        let text = str::from_utf8(value).unwrap().strip_suffix('}').unwrap();
        let value = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
        let mut hasher = DefaultHasher::new();
        (key, value).hash(&mut hasher);
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(hasher.finish());
    }

    /// Reads with `read_committed`.
    pub fn of(output: &Topic<'_>) -> Self {
        let mut tally = Self::default();
        output.visit(|message| tally.add(message.key().unwrap(), message.payload().unwrap()));
        tally
    }
}

#[derive(Default)]
pub struct Expected {
    pub output: Tally,
    /// How many orders the filter rejects.
    pub broken: u64,
}

pub struct Order {
    pub key: String,
    pub json: String,
    /// What the filter emits for it.
    paid: Option<String>,
}

/// About 200 bytes. A quarter are paid.
pub fn order(id: u64, rng: &mut Rng) -> Order {
    let key = format!("c{:07}", rng.u32(..CUSTOMERS));
    let status = ["new", "paid", "shipped", "cancelled"][rng.usize(..4)];
    let amount = format!("{}.{:02}", rng.u32(1..2000), rng.u32(..100));
    let json = format!(
        r#"{{"id":{id},"customer":"{key}","created_at":"2026-05-{:02}T{:02}:{:02}:00Z","status":"{status}","amount":{amount},"currency":"EUR","items":[{{"sku":"SKU-{:06}","quantity":{}}}],"country":"{}","gift":{}}}"#,
        rng.u8(1..29),
        rng.u8(..24),
        rng.u8(..60),
        rng.u32(..1_000_000),
        rng.u8(1..12),
        ["DE", "FR", "NL", "PT", "SE"][rng.usize(..5)],
        rng.bool(),
    );
    Order { key, json, paid: (status == "paid").then(|| format!(r#"{{"id":{id},"amount":{amount}}}"#)) }
}

/// `broken_percent` of the orders are cut short.
pub fn write(input: &Topic<'_>, count: u64, broken_percent: u8) -> Expected {
    write_with(input, &[("linger.ms", "50"), ("batch.size", "262144")], count, broken_percent)
}

pub fn write_with(input: &Topic<'_>, settings: &[(&str, &str)], count: u64, broken_percent: u8) -> Expected {
    eprintln!("Writing {count} orders");
    let writer = input.broker.writer(settings);
    let (mut rng, mut expected) = (Rng::with_seed(count), Expected::default());
    for id in 0..count {
        let Order { key, mut json, paid } = order(id, &mut rng);
        let broken = rng.u8(..100) < broken_percent;
        json.truncate(json.len() - usize::from(broken));
        expected.broken += u64::from(broken);
        while writer.send(BaseRecord::to(&input.name).key(&key).payload(&json)).is_err() {
            thread::sleep(Duration::from_millis(5));
        }
        if let Some(paid) = paid.filter(|_| !broken) {
            expected.output.add(key.as_bytes(), paid.as_bytes());
        }
    }
    writer.flush(PATIENCE).unwrap();
    // Otherwise the kernel writes them to disk during the first run.
    assert!(Command::new("sync").status().unwrap().success());
    expected
}
