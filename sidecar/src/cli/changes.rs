//! Sending a change and showing its outcome, and the changes that need no more than that.

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::client::{self, Client, Connection, Topics};
use super::print;
use super::table::{self, cell};
use crate::admin::requests::new_request_id;
use crate::admin::wire::*;

#[derive(Args)]
pub struct Submission {
    #[command(flatten)]
    pub connection: Connection,
    /// Why, for the history
    #[arg(long)]
    reason: Option<String>,
    /// Running the command again with the same id changes nothing more
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// How long to wait for the group
    #[arg(long, value_parser = client::duration, default_value = "30s")]
    timeout: prost_types::Duration,
    /// Only show what would be done
    #[arg(long, conflicts_with = "execute")]
    dry_run: bool,
    /// Do it
    #[arg(long)]
    pub execute: bool,
}

impl Submission {
    /// `call` makes the RPC, as a preview unless it is told to execute. The outcome goes through `render`.
    pub async fn send(
        &self,
        execute: bool,
        call: impl AsyncFn(&mut Client, bool, Option<ChangeOptions>) -> Result<Option<Change>, Status>,
        render: fn(&Change) -> String,
    ) -> Result<()> {
        let mut sidecar = self.connection.open().await?;
        let request_id = self.request_id.clone().unwrap_or_else(new_request_id);
        let options = ChangeOptions {
            request_id: request_id.clone(),
            reason: self.reason.clone().unwrap_or_default(),
            caller: std::env::var("USER").unwrap_or_default(),
            timeout: Some(self.timeout),
        };
        let (change, failure) = match call(&mut sidecar, execute, Some(options.clone())).await {
            Ok(change) => (change, None),
            Err(status) if matches!(status.code(), Code::Aborted | Code::DeadlineExceeded) => {
                (call(&mut sidecar, false, Some(options)).await.ok().flatten(), Some(client::failure(status)))
            }
            Err(status)
                if execute
                    && matches!(
                        status.code(),
                        Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal
                    ) =>
            {
                let advice = "to find out what was done, or to try again safely, repeat the command with --request-id";
                (None, Some(anyhow!("{}; {advice} {request_id}", status.message())))
            }
            Err(status) => (None, Some(client::failure(status))),
        };
        if let Some(change) = change {
            print(&if self.connection.json { client::json(&as_json(&change)) } else { render(&change) })?;
            if change.partitions.iter().any(|step| step.outcome() == Outcome::Preview) {
                eprintln!("This is a preview: nothing was changed. To do it, run it with --execute.");
            }
        }
        failure.map_or(Ok(()), Err)
    }
}

#[derive(Args)]
pub struct Undo {
    /// The id that `pillion offsets history` shows. Without one, the latest reset
    id: Option<String>,
    #[command(flatten)]
    submission: Submission,
}

impl Undo {
    pub async fn run(self) -> Result<()> {
        let call = async |sidecar: &mut Client, execute: bool, options: Option<ChangeOptions>| {
            let (group, reset_id) = (self.submission.connection.group(), self.id.clone().unwrap_or_default());
            Ok(sidecar.undo_reset(UndoResetRequest { group, reset_id, execute, options }).await?.into_inner().change)
        };
        self.submission.send(self.submission.execute, call, render_moves).await
    }
}

/// For the commands that act unless they are told not to.
#[derive(Args)]
pub struct Direct {
    #[command(flatten)]
    topics: Topics,
    #[command(flatten)]
    submission: Submission,
}

impl Direct {
    pub async fn skip(self) -> Result<()> {
        let call = async |sidecar: &mut Client, execute: bool, options: Option<ChangeOptions>| {
            let ((group, topics), all_topics) = (self.scope(), self.topics.all_topics);
            let request = SkipRecordsRequest { group, topics, all_topics, dry_run: !execute, options };
            Ok(sidecar.skip_records(request).await?.into_inner().change)
        };
        self.submission.send(!self.submission.dry_run, call, render_moves).await
    }

    pub async fn pause(self) -> Result<()> {
        let call = async |sidecar: &mut Client, execute: bool, options: Option<ChangeOptions>| {
            let (group, topics) = self.scope();
            let request = PausePartitionsRequest { group, topics, dry_run: !execute, options };
            Ok(sidecar.pause_partitions(request).await?.into_inner().change)
        };
        self.submission.send(!self.submission.dry_run, call, render_outcomes).await
    }

    pub async fn resume(self) -> Result<()> {
        let call = async |sidecar: &mut Client, execute: bool, options: Option<ChangeOptions>| {
            let (group, topics) = self.scope();
            let request = ResumePartitionsRequest { group, topics, dry_run: !execute, options };
            Ok(sidecar.resume_partitions(request).await?.into_inner().change)
        };
        self.submission.send(!self.submission.dry_run, call, render_outcomes).await
    }

    fn scope(&self) -> (String, Vec<TopicPartitions>) {
        (self.submission.connection.group(), self.topics.topic.clone())
    }
}

fn as_json(change: &Change) -> Value {
    let partition = |step: &PartitionChange| {
        json!({
            "topic": step.topic, "partition": step.partition, "old_offset": step.old_offset, "new_offset": step.new_offset,
            "replayed": step.replayed, "skipped": step.skipped,
            "outcome": client::word(step.outcome().as_str_name()), "note": client::present(&step.note),
        })
    };
    json!({
        "group": change.group, "id": change.request_id, "cause": change.cause, "time": change.time.map(client::show),
        "partitions": Value::from_iter(change.partitions.iter().map(partition)),
    })
}

/// The stock tool's columns and ours, then what they come to.
pub fn render_moves(change: &Change) -> String {
    let rows = change.partitions.iter().map(|step| {
        let [new, old, replayed, skipped] =
            [step.new_offset, step.old_offset, Some(step.replayed), Some(step.skipped)].map(cell);
        let [group, topic, partition, outcome, note] = outcome_cells(change, step);
        [group, topic, partition, new, old, replayed, skipped, outcome, note]
    });
    let header = ["GROUP", "TOPIC", "PARTITION", "NEW-OFFSET", "OLD-OFFSET", "REPLAYED", "SKIPPED", "OUTCOME", "NOTE"];
    format!("{}\n{}", table::render(header, rows), summary(change))
}

pub fn summary(change: &Change) -> String {
    let counted = || change.partitions.iter().filter(|step| step.outcome() != Outcome::Refused);
    let (replayed, skipped): (i64, i64) =
        (counted().map(|step| step.replayed).sum(), counted().map(|step| step.skipped).sum());
    let mut text = format!("In all, {replayed} replayed and {skipped} skipped.\n");
    text.extend(change.time.map(|time| format!("The time was understood as {}.\n", client::show(time))));
    text.extend(client::present(&change.undoes).map(|id| format!("This takes back the reset {id}.\n")));
    if change.partitions.iter().any(|step| step.outcome() == Outcome::Applied && step.old_offset != step.new_offset) {
        text += &format!("Its id, for `pillion offsets undo`, is {}.\n", change.request_id);
    }
    text
}

fn render_outcomes(change: &Change) -> String {
    let rows = change.partitions.iter().map(|step| outcome_cells(change, step));
    table::render(["GROUP", "TOPIC", "PARTITION", "OUTCOME", "NOTE"], rows)
}

fn outcome_cells(change: &Change, step: &PartitionChange) -> [String; 5] {
    let outcome = client::word(step.outcome().as_str_name());
    [change.group.clone(), step.topic.clone(), step.partition.to_string(), outcome, step.note.clone()]
}
