//! `pillion status`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::client::{self, Connection};
use super::{list, print, write};
use crate::admin::wire::status_service_client::StatusServiceClient;
use crate::admin::wire::{GetStatusRequest, PipelineStatus, PluginStatus};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    connection: Connection,
    /// Show it again every second. With --json, each time is one line
    #[arg(long)]
    watch: bool,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let channel = self.connection.channel().await?;
        let mut sidecar = StatusServiceClient::new(channel).max_decoding_message_size(client::MAX_BYTES);
        loop {
            let status = sidecar.get_status(GetStatusRequest { group: self.connection.group() }).await;
            let pipelines = status.map_err(client::failure)?.into_inner().pipelines;
            let text = match (self.connection.json, self.watch) {
                (true, true) => pipelines.iter().map(as_json).collect::<Value>().to_string(),
                (true, false) => client::json(&pipelines.iter().map(as_json).collect::<Value>()),
                (false, _) => Vec::from_iter(pipelines.iter().map(render)).join("\n"),
            };
            if !self.watch {
                return Ok(print(text)?);
            }
            if write(text + "\n").is_err() {
                return Ok(());
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }
}

fn as_json(PipelineStatus { group, plugin, partitions, notices }: &PipelineStatus) -> Value {
    let plugin = plugin.as_ref().map(|PluginStatus { path, sha256, load_time, refusal }| {
        json!({ "path": path, "sha256": sha256, "loaded": load_time.map(client::show), "refusal": client::present(refusal) })
    });
    let notices = Vec::from_iter(notices.iter().map(|notice| &notice.text));
    json!({ "group": group, "plugin": plugin, "notices": notices, "partitions": list::as_json(partitions) })
}

fn render(PipelineStatus { group, plugin, partitions, notices }: &PipelineStatus) -> String {
    let plugin = plugin.as_ref().map_or("none".into(), |PluginStatus { path, sha256, load_time, .. }| {
        format!("{path}, loaded {}\nSHA-256:  {sha256}", load_time.map(client::show).unwrap_or_default())
    });
    let notices = String::from_iter(notices.iter().map(|notice| format!("Notice:   {}\n", notice.text)));
    format!("Pipeline: {group}\nPlugin:   {plugin}\n{notices}\n{}", list::render(partitions))
}
