//! A steady stream of orders, and the audit of what the filter made of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::producer::{BaseRecord, Producer};

use super::broker::Writer;
use super::wait::PATIENCE;
use super::{Broker, Record, Setup, Topic, kafka};

const KEYS: u64 = 24;

pub fn order(id: u64) -> String {
    let status = if id.is_multiple_of(5) { "new" } else { "paid" };
    format!(r#"{{"id":{id},"status":"{status}","amount":{id}.50,"note":"unread"}}"#)
}

pub fn paid(id: u64) -> Option<String> {
    (!id.is_multiple_of(5)).then(|| format!(r#"{{"id":{id},"amount":{id}.50}}"#))
}

pub struct Load<'a> {
    pub input: Topic<'a>,
    pub output: Topic<'a>,
    /// The filter, from `input` to `output`.
    pub setup: Setup,
    running: Sender<()>,
    writer: JoinHandle<u64>,
}

impl<'a> Load<'a> {
    pub fn start() -> Self {
        Self::on(kafka(), &kafka().address)
    }

    /// The sidecar is given `bootstrap`, such as a proxy's address. The load and the audit go direct.
    pub fn on(broker: &'a Broker, bootstrap: &str) -> Self {
        Self::paced(broker, bootstrap, Duration::from_millis(10))
    }

    /// Writes an order for each key after every `pause`.
    pub fn paced(broker: &'a Broker, bootstrap: &str, pause: Duration) -> Self {
        let (input, output) = (broker.topic("orders", 6), broker.topic("paid", 3));
        let (running, stopped) = mpsc::channel();
        // It leaves the CPU to the system under test: few requests, and no idempotence, which spins while it waits.
        let writer: Writer = broker.client(&[("max.in.flight", "1"), ("linger.ms", "30")]).create().unwrap();
        let (name, partitions) = (input.name.clone(), input.partitions);
        let writer = thread::spawn(move || {
            let mut written = 0;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                for id in written..written + KEYS {
                    let (key, order) = ((id % KEYS).to_string(), order(id));
                    let partition = (id % KEYS) as i32 % partitions;
                    writer.send(BaseRecord::to(&name).partition(partition).key(&key).payload(&order)).unwrap();
                }
                written += KEYS;
            }
            writer.flush(PATIENCE).unwrap();
            written
        });
        let setup = Setup::on(bootstrap).with(format!("topics = {:?}", input.name)).filter().to(&output);
        Self { setup, input, output, running, writer }
    }

    #[track_caller]
    pub fn wait_for_progress(&self) {
        self.input.wait_for_progress(&self.setup.group);
    }

    /// Every paid order is in the output once, and each key's are in order.
    #[track_caller]
    pub fn audit_exactly_once(self) {
        self.audit(false);
    }

    /// The same, once repeats are left out.
    #[track_caller]
    pub fn audit_at_least_once(self) {
        self.audit(true);
    }

    /// Ends the load. Returns how many outputs were due, and how many more were repeats.
    #[track_caller]
    pub fn audit(self, allow_repeats: bool) -> (usize, usize) {
        drop(self.running);
        let written = self.writer.join().unwrap();
        self.input.wait_until_consumed(&self.setup.group);

        // The input as Kafka holds it decides: when brokers fail, the load's own producer may repeat or swap orders.
        let orders = self.input.read();
        assert!(orders.len() as u64 >= written, "the load wrote {written} orders, and Kafka has {}", orders.len());
        if orders.len() as u64 > written {
            println!("the load's producer repeated {} orders in {}", orders.len() as u64 - written, self.input.name);
        }
        let (expected, _) = by_key(orders, allow_repeats, |order| {
            order.split([':', ',']).nth(1).and_then(|id| paid(id.parse().unwrap()))
        });
        let (found, repeats) = by_key(self.output.read(), allow_repeats, |text| Some(text.to_owned()));
        assert_eq!((expected.len() as u64, found.len() as u64), (KEYS, KEYS));
        for (key, expected) in &expected {
            let at = found[key].iter().zip(expected).take_while(|(found, expected)| found == expected).count();
            assert_eq!(found[key].get(at), expected.get(at), "output {at} of key {key}, with its order's time");
        }
        (found.values().map(Vec::len).sum(), repeats)
    }
}

/// An output's text and timestamp.
type Output = (String, Option<i64>);

/// Each key's outputs in order, and how many repeats were left out.
fn by_key(
    records: Vec<Record>,
    drop_repeats: bool,
    output: impl Fn(&str) -> Option<String>,
) -> (BTreeMap<String, Vec<Output>>, usize) {
    let (mut by_key, mut seen, mut repeats) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new(), 0);
    for record in records {
        let Some(text) = output(record.text()) else { continue };
        if drop_repeats && !seen.insert(text.clone()) {
            repeats += 1;
        } else {
            by_key.entry(String::from_utf8(record.key.unwrap()).unwrap()).or_default().push((text, record.timestamp));
        }
    }
    (by_key, repeats)
}
