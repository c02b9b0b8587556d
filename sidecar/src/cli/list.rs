//! `pillion offsets list`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::client::{self, Connection, Topics};
use super::table::{self, cell};
use super::{print, write};
use crate::admin::wire::{ListOffsetsRequest, PartitionOffsets, WatchOffsetsRequest};

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    topics: Topics,
    /// List again every second. With --json, each list is one line
    #[arg(long)]
    watch: bool,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let (mut sidecar, group, topics) = (self.connection.open().await?, self.connection.group(), self.topics.topic);
        if !self.watch {
            let listed =
                sidecar.list_offsets(ListOffsetsRequest { group, topics }).await.map_err(client::failure)?.into_inner();
            client::warn_of(&listed.notices);
            let rows = &listed.partitions;
            return Ok(print(&if self.connection.json { client::json(&as_json(rows)) } else { render(rows) })?);
        }
        let watched = sidecar.watch_offsets(WatchOffsetsRequest { group, topics, interval: None }).await;
        let mut lists = watched.map_err(client::failure)?.into_inner();
        while let Some(listed) = lists.message().await.map_err(client::failure)? {
            client::warn_of(&listed.notices);
            let rows = &listed.partitions;
            let text = if self.connection.json { as_json(rows).to_string() } else { render(rows) };
            if write(&(text + "\n")).is_err() {
                break;
            }
        }
        Ok(())
    }
}

pub fn as_json(rows: &[PartitionOffsets]) -> Value {
    let row = |row: &PartitionOffsets| {
        json!({
            "group": row.group, "topic": row.topic, "partition": row.partition,
            "offset": row.offset, "log_start": row.log_start, "log_end": row.log_end,
            "lag": row.lag, "lag_seconds": row.lag_seconds,
            "state": client::word(row.state().as_str_name()), "reason": client::present(&row.reason),
            "owner": client::present(&row.owner), "owner_host": client::present(&row.owner_host), "local": row.local,
        })
    };
    rows.iter().map(row).collect()
}

/// The stock tool's columns and ours, then the reasons, which are too long for a column.
pub fn render(rows: &[PartitionOffsets]) -> String {
    let cells = rows.iter().map(|row| {
        let [offset, start, end, lag] = [row.offset, row.log_start, row.log_end, row.lag].map(cell);
        let seconds = cell(row.lag_seconds.map(|seconds| format!("{seconds:.1}")));
        let owner = cell(Some(if row.local { "this" } else { &row.owner_host }));
        let state = client::word(row.state().as_str_name());
        [
            row.group.clone(),
            row.topic.clone(),
            row.partition.to_string(),
            offset,
            end,
            lag,
            seconds,
            start,
            owner,
            state,
        ]
    });
    let header = [
        "GROUP",
        "TOPIC",
        "PARTITION",
        "CURRENT-OFFSET",
        "LOG-END-OFFSET",
        "LAG",
        "LAG-SECONDS",
        "LOG-START-OFFSET",
        "OWNER",
        "STATE",
    ];
    let mut text = table::render(header, cells);
    let explained: Vec<&PartitionOffsets> = rows.iter().filter(|row| !row.reason.is_empty()).collect();
    for same in explained.chunk_by(|a, b| (&a.group, &a.topic, &a.reason) == (&b.group, &b.topic, &b.reason)) {
        let indexes: Vec<String> = same.iter().map(|row| row.partition.to_string()).collect();
        text += &format!("\n{} {}:{}: {}\n", same[0].group, same[0].topic, indexes.join(","), same[0].reason);
    }
    text
}
