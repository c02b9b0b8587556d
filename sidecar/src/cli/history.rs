//! `pillion offsets history`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::client::{self, Connection, Topics};
use super::print;
use super::table::{self, cell};
use crate::admin::wire::{HistoryEntry, ListHistoryRequest};

#[derive(Args)]
pub struct History {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    topics: Topics,
    /// Only this many of the newest entries
    #[arg(long)]
    limit: Option<u32>,
}

impl History {
    pub async fn run(self) -> Result<()> {
        let (group, topics, limit) = (self.connection.group(), self.topics.topic, self.limit.unwrap_or(u32::MAX));
        let listed = self.connection.open().await?.list_history(ListHistoryRequest { group, topics, limit }).await;
        let listed = listed.map_err(client::failure)?.into_inner();
        client::warn_of(&listed.notices);
        let entries = listed.entries.iter();
        let header = ["TIME", "ID", "GROUP", "TOPIC", "PARTITION", "OLD-OFFSET", "NEW-OFFSET", "CALLER", "CAUSE"];
        Ok(print(&if self.connection.json {
            client::json(&Value::from_iter(entries.map(as_json)))
        } else {
            table::render(header, entries.map(cells))
        })?)
    }
}

fn as_json(entry: &HistoryEntry) -> Value {
    json!({
        "time": entry.time.map(client::show), "group": entry.group, "topic": client::present(&entry.topic),
        "partition": entry.partition, "old_offset": entry.old_offset, "new_offset": entry.new_offset,
        "cause": entry.cause, "id": client::present(&entry.request_id),
        "caller": client::present(&entry.caller), "reason": client::present(&entry.reason),
    })
}

fn cells(entry: &HistoryEntry) -> [String; 9] {
    let [id, group, topic, caller] =
        [&entry.request_id, &entry.group, &entry.topic, &entry.caller].map(|text| cell(Some(text)));
    let cause =
        client::present(&entry.reason).map_or(entry.cause.clone(), |reason| format!("{}: {reason}", entry.cause));
    let time = cell(entry.time.map(client::show));
    [time, id, group, topic, cell(entry.partition), cell(entry.old_offset), cell(entry.new_offset), caller, cause]
}
