//! The checked configuration. `docs/configuration.md` is its reference.

mod check;
mod file;
mod source;
mod values;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

pub use file::{DEFAULT_LISTEN, Guarantee};
use regex::Regex;

use crate::flow::batcher::BatchLimits;
use crate::flow::budget::Shares;
use crate::kafka::Settings;
use crate::offsets::start::{FirstStart, OutOfRange};
use crate::record::Partition;

const CONTROL_TOPIC_PREFIX: &str = "pillion-control-";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

pub struct Config {
    pub data_dir: PathBuf,
    /// For each pipeline.
    pub workers: usize,
    pub shutdown_timeout: Duration,
    pub kafka: Settings,
    pub listen: SocketAddr,
    pub http_listen: SocketAddr,
    pub pipelines: Vec<PipelineConfig>,
}

#[derive(Clone, Debug)]
pub struct PipelineConfig {
    pub group: Arc<str>,
    pub subscription: Subscription,
    pub first_start: FirstStart,
    pub on_out_of_range: Option<OutOfRange>,
    pub control_topic: Option<String>,
    /// Set by `run --paused`.
    pub start_paused: bool,
    pub plugin: Option<PluginConfig>,
    pub batch: BatchLimits,
    pub memory: Shares,
    /// Records a second, for the whole group.
    pub max_rate: Option<f64>,
    pub max_rate_per_partition: Option<f64>,
    pub sink: SinkConfig,
    pub dead_letters: Option<DeadLetters>,
    /// Present in a pipeline that replays another's dead letters.
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug)]
pub struct DeadLetters {
    pub topic: String,
    /// How many records the breaker looks back over.
    pub breaker: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Replay {
    /// The group whose letters they are.
    pub group: Arc<str>,
    /// The letters to replay, in each partition of their topic.
    pub offsets: HashMap<Partition, Range<i64>>,
}

#[derive(Clone, Debug)]
pub enum Subscription {
    Topics(Vec<String>),
    Pattern { whole_name: Regex, except: Vec<String> },
}

impl Subscription {
    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Topics(topics) => topics.iter().any(|name| name == topic),
            Self::Pattern { whole_name, except } => {
                let internal = topic.starts_with("__") || topic.starts_with(CONTROL_TOPIC_PREFIX);
                whole_name.is_match(topic) && !internal && !except.iter().any(|name| name == topic)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct PluginConfig {
    pub source: PluginSource,
    /// The plugin's own configuration.
    pub json: String,
    pub timeout: Duration,
    pub max_memory: usize,
    pub max_output: usize,
}

#[derive(Clone, Debug)]
pub enum PluginSource {
    File(PathBuf),
    Embedded(&'static [u8]),
}

impl fmt::Display for PluginSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Embedded(_) => f.write_str("built into Pillion"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum SinkConfig {
    Kafka { topics: Topics, guarantee: Guarantee },
    Stdout,
    None,
}

/// Where a Kafka sink writes.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    /// For outputs that name no target.
    pub default: Option<String>,
    pub targets: BTreeMap<String, String>,
}

impl Topics {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.default.iter().chain(self.targets.values())
    }
}

/// What `pillion test` takes from a file.
pub struct TrialConfig {
    /// Without its path.
    pub plugin: PluginConfig,
    pub batch: BatchLimits,
    pub sink: SinkConfig,
}

impl TrialConfig {
    /// With no file, everything is at its default.
    pub fn load(path: Option<&Path>, group: Option<&str>) -> Result<Self, ConfigError> {
        let text = path.map_or(Ok(String::new()), fs::read_to_string).map_err(|error| error.to_string());
        let config = text.and_then(|text| check::trial(source::read_plugins(&text, &environment)?, group));
        config.map_err(|problem| ConfigError(format!("{}: {problem}", path.unwrap_or(Path::new("--group")).display())))
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let named = |problem: String| ConfigError(format!("{}: {problem}", path.display()));
        let text = fs::read_to_string(path).map_err(|error| {
            named(format!("{error}; give a UTF-8 file with --config, or use --brokers, --group and --topic instead"))
        })?;
        Self::parse(&text, path.parent().unwrap_or(Path::new("")), &environment).map_err(named)
    }

    /// Relative paths start at `folder`, and `env` answers for `${NAME}`.
    pub fn parse(text: &str, folder: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        check::config(source::read(text, env)?, folder)
    }

    /// One pipeline that prints to standard output, with every other setting at its default.
    pub fn quick(
        brokers: String,
        group: String,
        topics: Vec<String>,
        plugin: Option<PathBuf>,
    ) -> Result<Self, ConfigError> {
        check::config(file::File::quick(brokers, group, topics, plugin), Path::new("")).map_err(ConfigError)
    }
}

#[cfg(test)]
mod tests;
