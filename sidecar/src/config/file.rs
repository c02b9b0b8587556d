//! The shape of `pillion.toml`, with its defaults.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toml::Table;

use super::values::{ControlTopic, List, PerSecond, Size, Span, Start, Window};
use crate::offsets::start::OutOfRange;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7450";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub data_dir: PathBuf,
    pub workers: Option<NonZeroUsize>,
    pub max_buffered: Size,
    pub shutdown_timeout: Span,
    pub kafka: Kafka,
    pub admin: Admin,
    pub pipeline: Vec<Pipeline>,
}

impl Default for File {
    fn default() -> Self {
        Self {
            data_dir: "pillion-data".into(),
            workers: None,
            max_buffered: Size(80 << 20),
            // Half of a pod's default grace period.
            shutdown_timeout: Span(Duration::from_secs(15)),
            kafka: Kafka::default(),
            admin: Admin::default(),
            pipeline: Vec::new(),
        }
    }
}

impl File {
    pub fn quick(brokers: String, group: String, topics: Vec<String>, plugin: Option<PathBuf>) -> Self {
        let pipeline = Pipeline {
            group,
            topics: Some(List::split(topics.iter().map(String::as_str))),
            plugin: plugin.map(|path| Plugin { path, ..Plugin::default() }),
            sink: Some(Sink { kind: SinkKind::Stdout, topic: None, guarantee: None, targets: BTreeMap::new() }),
            ..Pipeline::default()
        };
        let kafka = Kafka { brokers: Some(List::split([&*brokers])), properties: Table::new() };
        Self { kafka, pipeline: vec![pipeline], ..Self::default() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: Option<List>,
    pub properties: Table,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub listen: String,
    pub http_listen: String,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: DEFAULT_LISTEN.into(), http_listen: "127.0.0.1:7451".into() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pipeline {
    pub group: String,
    pub topics: Option<List>,
    pub topic_pattern: Option<String>,
    pub start: Start,
    pub on_out_of_range: Option<OutOfRange>,
    pub control_topic: Option<ControlTopic>,
    pub dead_letter_topic: Option<String>,
    pub dead_letter_breaker: Option<Window>,
    pub max_rate: Option<PerSecond>,
    pub max_rate_per_partition: Option<PerSecond>,
    pub plugin: Option<Plugin>,
    pub batch: Batch,
    pub sink: Option<Sink>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plugin {
    pub path: PathBuf,
    pub config: Table,
    pub timeout: Span,
    pub max_memory: Size,
    pub max_output: Size,
}

impl Default for Plugin {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            config: Table::new(),
            timeout: Span(Duration::from_secs(10)),
            max_memory: Size(256 << 20),
            // Room for a full batch to fan out tenfold.
            max_output: Size(16 << 20),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Batch {
    pub max_records: Option<NonZeroUsize>,
    pub max_bytes: Size,
    pub max_wait: Span,
}

impl Default for Batch {
    fn default() -> Self {
        Self { max_records: None, max_bytes: Size(1 << 20), max_wait: Span(Duration::ZERO) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sink {
    #[serde(rename = "type")]
    pub kind: SinkKind,
    pub topic: Option<String>,
    pub guarantee: Option<Guarantee>,
    #[serde(default)]
    pub targets: BTreeMap<String, Target>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinkKind {
    Kafka,
    Stdout,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub topic: String,
}
