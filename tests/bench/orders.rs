//! The input, and what a correct filter makes of it.

use std::hash::{DefaultHasher, Hash, Hasher};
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

/// Writes orders of about 200 bytes, a quarter of them paid, and returns the tally of the right output.
pub fn write(input: &Topic<'_>, count: u64) -> Tally {
    let writer = input.broker.writer(&[("linger.ms", "50"), ("batch.size", "262144")]);
    let (mut rng, mut expected) = (Rng::with_seed(count), Tally::default());
    for id in 0..count {
        let key = format!("c{:07}", rng.u32(..CUSTOMERS));
        let status = ["new", "paid", "shipped", "cancelled"][rng.usize(..4)];
        let amount = format!("{}.{:02}", rng.u32(1..2000), rng.u32(..100));
        let order = format!(
            r#"{{"id":{id},"customer":"{key}","created_at":"2026-05-{:02}T{:02}:{:02}:00Z","status":"{status}","amount":{amount},"currency":"EUR","items":[{{"sku":"SKU-{:06}","quantity":{}}}],"country":"{}","gift":{}}}"#,
            rng.u8(1..29),
            rng.u8(..24),
            rng.u8(..60),
            rng.u32(..1_000_000),
            rng.u8(1..12),
            ["DE", "FR", "NL", "PT", "SE"][rng.usize(..5)],
            rng.bool(),
        );
        while writer.send(BaseRecord::to(&input.name).key(&key).payload(&order)).is_err() {
            thread::sleep(Duration::from_millis(5));
        }
        if status == "paid" {
            expected.add(key.as_bytes(), format!(r#"{{"id":{id},"amount":{amount}}}"#).as_bytes());
        }
    }
    writer.flush(PATIENCE).unwrap();
    expected
}
