//! What the commands that talk to a sidecar have in common. They are plain clients of its gRPC API.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::Serialize;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::admin::wire::offset_service_client::OffsetServiceClient;
use crate::admin::wire::{Notice, TopicPartitions};
use crate::config::{ConfigError, DEFAULT_LISTEN};
use crate::times;

pub type Client = OffsetServiceClient<Channel>;

const PATIENCE: Duration = Duration::from_secs(10);
pub const MAX_BYTES: usize = 256 << 20;

#[derive(Args)]
pub struct Connection {
    /// The gRPC address of any replica
    #[arg(long, env = "PILLION_ADDR", default_value = DEFAULT_LISTEN)]
    addr: String,
    /// The pipeline, where there are several
    #[arg(long)]
    pub group: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Connection {
    pub async fn open(&self) -> Result<Client> {
        Ok(OffsetServiceClient::new(self.channel().await?).max_decoding_message_size(MAX_BYTES))
    }

    pub async fn channel(&self) -> Result<Channel> {
        let addr = &self.addr;
        let endpoint = Endpoint::from_shared(format!("http://{}", addr.trim_start_matches("http://")))
            .map_err(|_| ConfigError(format!("{addr:?} is not an address such as {DEFAULT_LISTEN}")))?;
        // The sidecar bounds the time of each call. Pings are for one that is frozen.
        let endpoint =
            endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE).keep_alive_timeout(PATIENCE);
        endpoint.connect().await.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            anyhow!("no sidecar answers at {addr} ({cause}); start one, or give its address with --addr")
        })
    }

    pub fn group(&self) -> String {
        self.group.clone().unwrap_or_default()
    }
}

#[derive(Args)]
pub struct Topics {
    /// A topic, or some of its partitions; may be repeated
    #[arg(long, value_name = "TOPIC[:0,1]", value_parser = topic_partitions)]
    pub topic: Vec<TopicPartitions>,
    /// Every topic of the pipeline
    #[arg(long, conflicts_with = "topic")]
    pub all_topics: bool,
}

fn topic_partitions(text: &str) -> Result<TopicPartitions, &'static str> {
    let Some((topic, numbers)) = text.split_once(':') else {
        return Ok(TopicPartitions { topic: text.to_owned(), partitions: Vec::new() });
    };
    let partitions: Result<_, _> = numbers.split(',').map(|number| number.trim().parse()).collect();
    Ok(TopicPartitions {
        topic: topic.to_owned(),
        partitions: partitions.map_err(|_| "write it as orders or orders:0,1")?,
    })
}

pub fn duration(text: &str) -> Result<prost_types::Duration, &'static str> {
    times::duration(text).and_then(|span| span.try_into().ok()).ok_or("write it with units, as 2h, 1d 12h or PT2H")
}

pub fn show(time: prost_types::Timestamp) -> String {
    times::show(time.seconds.saturating_mul(1000).saturating_add(i64::from(time.nanos) / 1_000_000))
}

/// An enum value's name, such as `halted` for `PARTITION_STATE_HALTED`.
pub fn word(name: &str) -> String {
    name.rsplit('_').next().unwrap_or(name).to_lowercase()
}

/// The API sends empty text for what is absent.
pub fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn failure(status: Status) -> anyhow::Error {
    match status.code() {
        Code::InvalidArgument => ConfigError(status.message().to_owned()).into(),
        _ => anyhow!("{}", status.message()),
    }
}

pub fn warn_of(notices: &[Notice]) {
    for notice in notices {
        eprintln!("{}: {}", notice.group, notice.text);
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("rows hold only numbers and text") + "\n"
}
