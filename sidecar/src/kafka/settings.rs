//! librdkafka's settings: our defaults, the user's, and those that the guarantees depend on.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

/// Members of a group are known to be Pillion by a client id that starts with this.
pub const CLIENT_ID: &str = "pillion";

type Table = &'static [(&'static str, &'static str)];

const EVERY_CLIENT: Table = &[
    ("client.id", CLIENT_ID),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    // How long a new partition can go unnoticed.
    ("topic.metadata.refresh.interval.ms", "10000"),
];

/// Under the `consumer` protocol (KIP-848) the broker decides these.
const CLASSIC_MEMBER: Table = &[
    ("group.protocol", "classic"),
    ("partition.assignment.strategy", "cooperative-sticky"),
    // How long a killed replica's partitions stand still.
    ("session.timeout.ms", "10000"),
    // How soon a member hears of a rebalance.
    ("heartbeat.interval.ms", "1000"),
];

const FETCHER: Table = &[
    // The fetcher sizes each fetch, and holds back what there is no room for.
    ("max.partition.fetch.bytes", "4194304"),
    ("queued.min.messages", "10000000"),
    ("queued.max.messages.kbytes", "1048576"),
    ("fetch.queue.backoff.ms", "1"),
    // A partition that starts has to wait for the fetch in progress.
    ("fetch.wait.max.ms", "250"),
];

const PRODUCER: Table = &[
    // Java's partitioner.
    ("partitioner", "murmur2_random"),
    // Adds no delay: each commit flushes.
    ("linger.ms", "25"),
    ("batch.size", "262144"),
    // The broker's default limit.
    ("message.max.bytes", "1048588"),
];

/// librdkafka spins while a batch is ready and the partition's last one is on its way. So only a flush sends.
const FAR_PRODUCER: Table = &[("linger.ms", "1000")];

/// Brokers look for expired transactions every 10 s, so a killed replica's is gone within 18 s.
const TRANSACTIONAL: Table = &[("transaction.timeout.ms", "8000")];

/// What Kafka adds to a record's key, value and headers, with room to spare.
const FRAMING_BYTES: usize = 128;
const MIN_BATCH_BYTES: usize = 1024;

/// Settings that are not the user's to change, and why.
const REFUSED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "set `kafka.brokers` instead"),
    (&["group.id"], "set the pipeline's `group` instead"),
    (&["auto.offset.reset"], "set the pipeline's `start` or `on_out_of_range` instead"),
    (&["transactional.id"], "Pillion gives each replica its own; set the sink's `guarantee` instead"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store", "offset.store.method"],
        "an offset may be committed only after the sink has acknowledged its records",
    ),
    (&["isolation.level"], "records of aborted transactions must not be processed"),
    (&["check.crcs"], "damaged records must not be processed"),
    (&["enable.partition.eof"], "Pillion needs it to move past transaction markers"),
    (
        &["enable.idempotence", "acks", "request.required.acks", "delivery.report.only.error"],
        "output could be lost or reordered",
    ),
];

#[derive(Clone)]
pub struct Settings {
    brokers: String,
    properties: BTreeMap<String, String>,
    /// What a producer may queue, unless the user has said.
    queue_bytes: usize,
    /// Whether a producer's brokers are far away.
    pub far: bool,
}

impl Settings {
    pub fn new(brokers: String) -> Self {
        Self { brokers, properties: BTreeMap::new(), queue_bytes: 16 << 20, far: false }
    }

    /// Sets one of the user's properties. The error names it, and leaves out its value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        // librdkafka takes a topic's setting with or without this prefix.
        let bare = name.strip_prefix("topic.").unwrap_or(name);
        if let Some((_, why)) = REFUSED.iter().find(|(names, _)| names.contains(&bare)) {
            return Err(format!("`{name}` cannot be set: {why}"));
        }
        if name == "client.id" && !value.starts_with(CLIENT_ID) {
            return Err(format!("`client.id` must start with \"{CLIENT_ID}\": replicas recognise each other by it"));
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => self.properties.insert(name.to_owned(), value.to_owned()),
            Err(KafkaError::ClientConfig(_, problem, ..)) => {
                return Err(format!("librdkafka refuses `{name}`: {problem}"));
            }
            Err(_) => return Err(format!("`{name}` holds a NUL character")),
        };
        Ok(())
    }

    /// A copy for a client with a job of its own, whose needs come before the user's properties.
    pub fn overridden(&self, table: Table) -> Self {
        let mut copy = self.clone();
        copy.properties.extend(table.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        copy
    }

    /// A copy whose producer makes smaller batches, if its batches could hold `bytes` and can be smaller.
    pub fn with_smaller_batches(&self, bytes: usize) -> Option<Self> {
        let size =
            Some(number(&self.producer(None), "batch.size")).filter(|&size| size >= bytes && size > MIN_BATCH_BYTES)?;
        let mut copy = self.clone();
        copy.properties.insert("batch.size".into(), (size / 16).max(MIN_BATCH_BYTES).to_string());
        Some(copy)
    }

    pub fn queueing(&self, queue_bytes: usize) -> Self {
        Self { queue_bytes, ..self.clone() }
    }

    /// The largest key, value and headers that the producer will send together.
    pub fn max_record_bytes(&self) -> usize {
        let config = self.producer(None);
        // A record that is larger than the queue would wait for room without end.
        let queue_bytes = number(&config, "queue.buffering.max.kbytes").saturating_mul(1024);
        number(&config, "message.max.bytes").min(queue_bytes) - FRAMING_BYTES
    }

    pub fn transaction_timeout(&self) -> Duration {
        Duration::from_millis(number(&self.client(&[TRANSACTIONAL]), "transaction.timeout.ms") as u64)
    }

    pub(super) fn fixes_fetch_size(&self) -> bool {
        self.properties.contains_key("fetch.max.bytes")
    }

    pub(super) fn limits_requests(&self) -> bool {
        self.properties.keys().any(|name| name.starts_with("max.in.flight"))
    }

    pub(super) fn instance_id(&self) -> Option<&String> {
        self.properties.get("group.instance.id")
    }

    pub(super) fn member(&self, group: &str) -> ClientConfig {
        let classic = self.properties.get("group.protocol").is_none_or(|protocol| protocol != "consumer");
        let mut config = self.consumer(if classic { CLASSIC_MEMBER } else { &[] });
        config.set("group.id", group);
        config
    }

    pub(super) fn fetcher(&self) -> ClientConfig {
        let mut config = self.consumer(FETCHER);
        config.set("auto.offset.reset", "error").set("check.crcs", "true").set("enable.partition.eof", "true");
        config
    }

    pub(super) fn producer(&self, transactional_id: Option<&str>) -> ClientConfig {
        let far = if self.far { FAR_PRODUCER } else { &[] };
        let mut config = self.client(&[PRODUCER, far, if transactional_id.is_some() { TRANSACTIONAL } else { &[] }]);
        config.set("enable.idempotence", "true").set("acks", "all").set("delivery.report.only.error", "true");
        if config.get("queue.buffering.max.kbytes").is_none() {
            let bytes = (self.queue_bytes / 2).max(number(&config, "message.max.bytes"));
            config.set("queue.buffering.max.kbytes", bytes.div_ceil(1024).to_string());
        }
        if config.get("queue.buffering.max.messages").is_none() {
            // Each takes some 250 bytes beyond its own. Only a long round trip needs all that there is room for.
            let messages = self.queue_bytes / if self.far { 320 } else { 1000 };
            config.set("queue.buffering.max.messages", messages.to_string());
        }
        if let Some(id) = transactional_id {
            // Only this part of its debug log tells that the end of a transaction had to be sent again.
            let debug = config.get("debug").map_or("eos".to_owned(), |own| format!("{own},eos"));
            config.set("transactional.id", id).set("debug", debug).set_log_level(RDKafkaLogLevel::Debug);
        }
        config
    }

    fn consumer(&self, defaults: Table) -> ClientConfig {
        let mut config = self.client(&[defaults]);
        config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
        // The user's `message.max.bytes` is meant for the producer. librdkafka refuses a fetch size below it.
        let fetch_bytes = config.get("fetch.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(u32::MAX);
        config.set("message.max.bytes", fetch_bytes.clamp(1000, 1_000_000).to_string());
        config.set("isolation.level", "read_committed");
        config
    }

    fn client(&self, defaults: &[Table]) -> ClientConfig {
        let mut config = ClientConfig::new();
        for &(name, value) in EVERY_CLIENT.iter().chain(defaults.iter().copied().flatten()) {
            config.set(name, value);
        }
        for (name, value) in &self.properties {
            // One name for one setting, or the order in which they are applied would decide.
            config.set(if name == "queue.buffering.max.ms" { "linger.ms" } else { name }, value);
        }
        config.set("bootstrap.servers", &self.brokers);
        config
    }
}

fn number(config: &ClientConfig, name: &str) -> usize {
    config.get(name).and_then(|text| text.parse().ok()).unwrap_or(i32::MAX as usize)
}

#[cfg(test)]
impl Settings {
    pub fn brokers(&self) -> &str {
        &self.brokers
    }
}
