//! The rules that reach across settings, and the step from a [`File`] to a [`Config`].

use std::collections::{BTreeMap, HashSet};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;

use regex::Regex;
use toml::{Table, Value};

use super::file::{self, File, Guarantee, SinkKind};
use super::values::ControlTopic;
use super::{
    CONTROL_TOPIC_PREFIX, Config, DeadLetters, PipelineConfig, PluginConfig, PluginSource, SinkConfig, Subscription,
    Topics, TrialConfig,
};
use crate::flow::batcher::BatchLimits;
use crate::flow::budget::Shares;
use crate::kafka::Settings;

const MAX_DEFAULT_WORKERS: usize = 4;
const MAX_WORKERS: usize = 256;
const BREAKER_WINDOW: usize = 100;
/// Below this, a pipeline could not hold a few batches.
const MIN_BUFFERED_BYTES: usize = 8 << 20;
/// Packed records are addressed with 31 bits.
const MAX_PACKED_BYTES: usize = 512 << 20;

macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        match $condition {
            true => {}
            false => return Err(format!($($problem)+)),
        }
    };
}

pub fn config(file: File, folder: &Path) -> Result<Config, String> {
    let brokers = file.kafka.brokers.map(|list| list.0.join(",")).unwrap_or_default();
    require!(!brokers.is_empty(), "[kafka] needs `brokers`, such as \"localhost:9092\"");
    let mut kafka = Settings::new(brokers);
    set_properties(&mut kafka, "", &file.kafka.properties)
        .map_err(|problem| format!("[kafka.properties]: {problem}"))?;

    let listen = address("listen", &file.admin.listen)?;
    require!(listen.ip().is_loopback(), "[admin] `listen` must be a loopback address: the API has no authentication");

    let quota = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = file.workers.map_or(quota.min(MAX_DEFAULT_WORKERS), NonZeroUsize::get);
    require!(workers <= MAX_WORKERS, "`workers` may be {MAX_WORKERS} at most");
    require!(!file.shutdown_timeout.0.is_zero(), "`shutdown_timeout` must be more than zero");

    require!(
        !file.pipeline.is_empty(),
        "there is no [[pipeline]]; add one with a `group`, `topics` and a [pipeline.sink]"
    );
    // Equal parts, so that one pipeline's backlog cannot take another's room.
    let memory = Shares::of((file.max_buffered.0 / file.pipeline.len()).max(MIN_BUFFERED_BYTES));
    let mut groups = HashSet::new();
    let mut pipelines = Vec::new();
    for entry in file.pipeline {
        let group = entry.group.clone();
        require!(!group.trim().is_empty(), "each [[pipeline]] needs a `group`");
        require!(!group.contains(char::is_control), "the group {group:?} holds a control character");
        require!(groups.insert(group.clone()), "two pipelines have the group {group:?}; give each its own");
        pipelines.push(pipeline(entry, memory, folder).map_err(|problem| format!("pipeline {group:?}: {problem}"))?);
    }
    Ok(Config {
        data_dir: folder.join(file.data_dir),
        workers,
        shutdown_timeout: file.shutdown_timeout.0,
        kafka,
        listen,
        http_listen: address("http_listen", &file.admin.http_listen)?,
        pipelines,
    })
}

/// Unquoted, a name with dots is nested tables in TOML.
fn set_properties(settings: &mut Settings, prefix: &str, properties: &Table) -> Result<(), String> {
    properties.iter().try_for_each(|(key, value)| match (format!("{prefix}{key}"), value) {
        (name, Value::Table(nested)) => set_properties(settings, &format!("{name}."), nested),
        (name, Value::String(text)) => settings.set(&name, text),
        (name, Value::Array(_)) => Err(format!("`{name}` takes one string, with commas between its items")),
        (name, other) => settings.set(&name, &other.to_string()),
    })
}

fn address(key: &str, text: &str) -> Result<SocketAddr, String> {
    // "localhost" may give IPv6 first, and clients look on 127.0.0.1.
    let resolved = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    resolved
        .ok_or_else(|| format!("[admin] `{key}` is {text:?}, not an address with a port such as \"127.0.0.1:7450\""))
}

fn pipeline(entry: file::Pipeline, memory: Shares, folder: &Path) -> Result<PipelineConfig, String> {
    let sink = sink(entry.sink.ok_or("it needs a [pipeline.sink] with a `type`: \"kafka\", \"stdout\" or \"none\"")?)?;
    let mut written: Vec<String> = match &sink {
        SinkConfig::Kafka { topics, .. } => {
            require!(
                topics.default.is_some() || entry.plugin.is_some(),
                "without a plugin to name targets, the sink needs a `topic`"
            );
            topics.all().cloned().collect()
        }
        SinkConfig::Stdout | SinkConfig::None => Vec::new(),
    };
    let control_topic = control_topic(entry.control_topic, &entry.group)?;
    require!(
        control_topic.as_ref().is_none_or(|topic| !written.contains(topic)),
        "`control_topic` is a topic of the sink"
    );
    written.extend(control_topic.clone());
    let breaker = entry.dead_letter_breaker.map_or(Some(BREAKER_WINDOW), |window| window.0);
    let dead_letters = entry.dead_letter_topic.map(|topic| DeadLetters { topic, breaker });
    require!(
        dead_letters.is_some() || entry.dead_letter_breaker.is_none(),
        "`dead_letter_breaker` needs a `dead_letter_topic`"
    );
    if let Some(DeadLetters { topic, .. }) = &dead_letters {
        topic_name(topic)?;
        require!(!written.contains(topic), "`dead_letter_topic` is a topic of the sink, or the control topic");
        written.push(topic.clone());
    }
    let subscription = match (entry.topics, entry.topic_pattern) {
        (Some(_), Some(_)) => return Err("set `topics` or `topic_pattern`, not both".into()),
        (Some(topics), None) if !topics.0.is_empty() => topic_list(topics.0, &written)?,
        (None, Some(pattern)) => {
            let whole_name = Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
            let whole_name =
                whole_name.map_err(|error| format!("`topic_pattern` is not a regular expression: {error}"))?;
            Subscription::Pattern { whole_name, except: written }
        }
        _ => return Err("it needs `topics` or a `topic_pattern`".into()),
    };
    Ok(PipelineConfig {
        group: entry.group.into(),
        subscription,
        first_start: entry.start.0,
        on_out_of_range: entry.on_out_of_range,
        control_topic,
        start_paused: false,
        plugin: entry.plugin.map(|entry| plugin(entry, folder)).transpose()?,
        batch: batch(entry.batch)?,
        memory: if entry.max_rate_per_partition.is_some() { memory.for_waiting() } else { memory },
        max_rate: entry.max_rate.map(|rate| rate.0),
        max_rate_per_partition: entry.max_rate_per_partition.map(|rate| rate.0),
        sink,
        dead_letters,
        replay: None,
    })
}

pub fn trial(file: File, group: Option<&str>) -> Result<TrialConfig, String> {
    let mut chosen =
        file.pipeline.into_iter().filter(|it| group.map_or(it.plugin.is_some(), |group| it.group == group));
    let entry = chosen.next();
    require!(chosen.next().is_none(), "several pipelines have a plugin; choose one with --group");
    require!(entry.is_some() || group.is_none(), "no pipeline has the group {:?}", group.unwrap_or_default());
    let entry = entry.unwrap_or_default();
    let unplaced = file::Plugin { path: ".".into(), ..entry.plugin.unwrap_or_default() };
    Ok(TrialConfig {
        plugin: plugin(unplaced, Path::new(""))?,
        batch: batch(entry.batch)?,
        sink: entry.sink.map_or(Ok(SinkConfig::Stdout), sink)?,
    })
}

fn batch(file::Batch { max_records, max_bytes, max_wait }: file::Batch) -> Result<BatchLimits, String> {
    require!(max_bytes.0 <= MAX_PACKED_BYTES, "`max_bytes` may be 512MiB at most");
    let max_records = max_records.map_or(usize::MAX, NonZeroUsize::get);
    Ok(BatchLimits { max_records, max_bytes: max_bytes.0, max_wait: max_wait.0 })
}

/// Two groups may come to the same name. Keys hold the group, so they can share the topic.
fn control_topic(setting: Option<ControlTopic>, group: &str) -> Result<Option<String>, String> {
    Ok(match setting {
        Some(ControlTopic::Usual(false)) => None,
        Some(ControlTopic::Named(name)) => topic_name(&name).map(|()| Some(name))?,
        Some(ControlTopic::Usual(true)) | None => {
            let legal = group.chars().map(|character| if character.is_ascii_alphanumeric() { character } else { '-' });
            Some(CONTROL_TOPIC_PREFIX.chars().chain(legal.take(200)).collect())
        }
    })
}

fn topic_list(mut topics: Vec<String>, written: &[String]) -> Result<Subscription, String> {
    for topic in &topics {
        topic_name(topic).map_err(|problem| format!("{problem}; for a pattern, set `topic_pattern`"))?;
        require!(!written.contains(topic), "it reads and writes the topic {topic}, so it would feed on its own output");
    }
    topics.sort();
    topics.dedup();
    Ok(Subscription::Topics(topics))
}

fn topic_name(name: &str) -> Result<(), String> {
    let legal = name.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    require!(
        legal && (1..=249).contains(&name.len()),
        "{name:?} is not a topic name, which has 1 to 249 of a-z A-Z 0-9 . _ -"
    );
    Ok(())
}

fn plugin(entry: file::Plugin, folder: &Path) -> Result<PluginConfig, String> {
    require!(!entry.path.as_os_str().is_empty(), "[pipeline.plugin] needs the `path` of a .wasm file");
    require!(!entry.timeout.0.is_zero(), "the plugin's `timeout` must be more than zero");
    require!(entry.max_output.0 <= MAX_PACKED_BYTES, "`max_output` may be 512MiB at most");
    Ok(PluginConfig {
        source: PluginSource::File(folder.join(entry.path)),
        json: json(Value::Table(entry.config)).to_string(),
        timeout: entry.timeout.0,
        max_memory: entry.max_memory.0,
        max_output: entry.max_output.0,
    })
}

/// serde would turn a date into a private table of TOML's, not a string.
fn json(value: Value) -> serde_json::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Boolean(flag) => flag.into(),
        Value::Datetime(time) => time.to_string().into(),
        Value::Array(items) => items.into_iter().map(json).collect(),
        Value::Table(table) => table.into_iter().map(|(key, item)| (key, json(item))).collect(),
    }
}

fn sink(entry: file::Sink) -> Result<SinkConfig, String> {
    let plain = match entry.kind {
        SinkKind::Kafka => return kafka_sink(entry),
        SinkKind::Stdout => SinkConfig::Stdout,
        SinkKind::None => SinkConfig::None,
    };
    require!(
        entry.topic.is_none() && entry.targets.is_empty(),
        "`topic` and `targets` are for a sink of type \"kafka\""
    );
    require!(entry.guarantee != Some(Guarantee::ExactlyOnce), "only a sink of type \"kafka\" can be \"exactly-once\"");
    Ok(plain)
}

fn kafka_sink(entry: file::Sink) -> Result<SinkConfig, String> {
    let targets: BTreeMap<String, String> =
        entry.targets.into_iter().map(|(name, target)| (name, target.topic)).collect();
    let only_target = targets.values().next().filter(|_| targets.len() == 1).cloned();
    let topics = Topics { default: entry.topic.or(only_target), targets };
    require!(topics.all().next().is_some(), "a sink of type \"kafka\" needs a `topic`, or [pipeline.sink.targets]");
    topics.all().try_for_each(|topic| topic_name(topic))?;
    Ok(SinkConfig::Kafka { topics, guarantee: entry.guarantee.unwrap_or(Guarantee::ExactlyOnce) })
}
