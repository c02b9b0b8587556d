//! `pillion offsets`: a plain client of the gRPC API.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::Serialize;
use tonic::transport::Endpoint;

use super::{print, table};
use crate::admin::wire::offset_service_client::OffsetServiceClient;
use crate::admin::wire::{ListOffsetsRequest, PartitionOffsets};
use crate::config::{ConfigError, DEFAULT_LISTEN};

#[derive(Args)]
pub struct List {
    /// The sidecar's gRPC address
    #[arg(long, env = "PILLION_ADDR", default_value = DEFAULT_LISTEN)]
    addr: String,
    /// Only this pipeline
    #[arg(long)]
    group: Option<String>,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    group: &'a str,
    topic: &'a str,
    partition: i32,
    offset: Option<i64>,
    log_start: Option<i64>,
    log_end: Option<i64>,
    lag: Option<i64>,
    state: String,
    reason: Option<&'a str>,
}

impl<'a> From<&'a PartitionOffsets> for Row<'a> {
    fn from(wire: &'a PartitionOffsets) -> Self {
        let &PartitionOffsets { ref group, ref topic, partition, offset, log_start, log_end, lag, ref reason, .. } =
            wire;
        let state = wire.state().as_str_name().trim_start_matches("PARTITION_STATE_").to_lowercase();
        let reason = Some(reason.as_str()).filter(|reason| !reason.is_empty());
        Self { group, topic, partition, offset, log_start, log_end, lag, state, reason }
    }
}

impl List {
    pub async fn run(self) -> Result<()> {
        let Self { addr, group, topic, json } = self;
        let endpoint = Endpoint::from_shared(format!("http://{}", addr.trim_start_matches("http://")))
            .map_err(|_| ConfigError(format!("{addr:?} is not an address such as {DEFAULT_LISTEN}")))?;
        let channel = endpoint.connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(60)).connect().await;
        let channel = channel.map_err(|error| {
            let cause = anyhow!(error).root_cause().to_string();
            anyhow!("no sidecar answers at {addr} ({cause}); start one, or give its address with --addr")
        })?;
        let request = ListOffsetsRequest { group: group.unwrap_or_default(), topic: topic.unwrap_or_default() };
        let listed = OffsetServiceClient::new(channel).max_decoding_message_size(256 << 20).list_offsets(request).await;
        let listed = listed.map_err(|status| anyhow!("{addr}: {}", status.message()))?.into_inner();

        for notice in &listed.notices {
            eprintln!("{}: {}", notice.group, notice.text);
        }
        let text = if json {
            serde_json::to_string_pretty(&Vec::from_iter(listed.partitions.iter().map(Row::from)))? + "\n"
        } else {
            render(&listed.partitions)
        };
        Ok(print(&text)?)
    }
}

/// The stock tool's columns and ours, then the reasons, which are too long for a column.
pub fn render(partitions: &[PartitionOffsets]) -> String {
    let number = |known: Option<i64>| known.map_or("-".to_owned(), |number| number.to_string());
    let cells = partitions.iter().map(Row::from).map(|row| {
        let [offset, end, lag] = [row.offset, row.log_end, row.lag].map(number);
        [row.group.to_owned(), row.topic.to_owned(), row.partition.to_string(), offset, end, lag, row.state]
    });
    let mut text =
        table::render(["GROUP", "TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "STATE"], cells);
    for row in partitions.iter().filter(|row| !row.reason.is_empty()) {
        text += &format!("\n{} {}:{}: {}\n", row.group, row.topic, row.partition, row.reason);
    }
    text
}
