//! `pillion offsets reset`, with the flags of `kafka-consumer-groups.sh`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::changes::{self, Submission};
use super::client::{self, Client, Topics};
use super::offset_file;
use crate::admin::answers::timestamp;
use crate::admin::requests;
use crate::admin::wire::reset_offsets_request::Target;
use crate::admin::wire::{
    Change, ChangeOptions, Landmark, ListOffsetsRequest, OffsetList, ResetOffsetsRequest, TopicPartitionOffset,
};
use crate::config::ConfigError;
use crate::record::Partition;
use crate::times;

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    topics: Topics,
    /// The file holds the last record processed, not the next to read: add one to each offset
    #[arg(long, requires = "from_file")]
    last_processed: bool,
    /// Only if the partitions, given as --topic TOPIC:0, stand at this offset
    #[arg(long, value_name = "OFFSET")]
    if_offset: Option<i64>,
    /// Print the new offsets as CSV, for --from-file or kafka-consumer-groups.sh
    #[arg(long, conflicts_with = "json")]
    export: bool,
    #[command(flatten)]
    submission: Submission,
    #[command(flatten, next_help_heading = "Targets")]
    to: To,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct To {
    /// The log's start
    #[arg(long)]
    to_earliest: bool,
    /// The log's end
    #[arg(long)]
    to_latest: bool,
    /// Where it stands, which with --export saves the offsets
    #[arg(long)]
    to_current: bool,
    /// This offset
    #[arg(long, value_name = "OFFSET", allow_negative_numbers = true)]
    to_offset: Option<i64>,
    /// This far ahead, or back if negative
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// The first record at or after a time, which is UTC unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = instant)]
    to_datetime: Option<i64>,
    /// The same, for this long ago: 2h or PT2H
    #[arg(long, value_name = "DURATION", value_parser = client::duration)]
    by_duration: Option<prost_types::Duration>,
    /// The offsets in a CSV file of topic,partition,offset or group,topic,partition,offset
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
}

fn instant(text: &str) -> Result<i64, &'static str> {
    times::instant(text).ok_or("write it as 2026-05-01T08:00:00Z, 2026-05-01 08:00 or 2026-05-01 10:00+02:00")
}

/// What CSV has no place for goes to standard error.
fn export(change: &Change) -> String {
    for step in change.partitions.iter().filter(|step| !step.note.is_empty()) {
        eprintln!("{}:{}: {}", step.topic, step.partition, step.note);
    }
    eprint!("{}", changes::summary(change));
    offset_file::write(change)
}

impl Reset {
    pub async fn run(self) -> Result<()> {
        let (group, target) = match &self.to.from_file {
            Some(path) => self.read_file(path).await?,
            None => (self.submission.connection.group(), self.target()?),
        };
        let (topics, all_topics, expected) = (self.topics.topic.clone(), self.topics.all_topics, self.expected()?);
        let request =
            ResetOffsetsRequest { group, topics, all_topics, target, expected, execute: false, options: None };
        let call = async |sidecar: &mut Client, execute: bool, options: Option<ChangeOptions>| {
            Ok(sidecar
                .reset_offsets(ResetOffsetsRequest { execute, options, ..request.clone() })
                .await?
                .into_inner()
                .change)
        };
        let render = if self.export { export } else { changes::render_moves };
        self.submission.send(self.submission.execute, call, render).await
    }

    async fn read_file(&self, path: &Path) -> Result<(String, Option<Target>)> {
        let (connection, named) =
            (&self.submission.connection, |problem: String| ConfigError(format!("{}: {problem}", path.display())));
        let text =
            fs::read_to_string(path).map_err(|error| named(format!("{error}; give a CSV file saved as UTF-8")))?;
        let (group, rows) =
            offset_file::read(&text, connection.group.as_deref(), self.last_processed).map_err(named)?;
        let group = group.unwrap_or_default();

        // The reset would refuse these too, but could not name their line.
        let listed = connection
            .open()
            .await?
            .list_offsets(ListOffsetsRequest { group: group.clone(), topics: Vec::new() })
            .await;
        let listed = listed.map_err(client::failure)?.into_inner().partitions;
        let known: HashSet<Partition> =
            listed.into_iter().map(|row| Partition::new(row.topic, row.partition)).collect();
        let scope = requests::scope(self.topics.topic.clone(), false)?;
        for row in rows.iter().filter(|_| !known.is_empty()) {
            let partition = Partition::new(&*row.entry.topic, row.entry.partition);
            if scope.includes(&partition) && !known.contains(&partition) {
                let (topic, index) = (partition.topic, partition.index);
                return Err(named(format!(
                    "line {}: the pipeline has no partition {index} of a topic {topic:?}",
                    row.line
                ))
                .into());
            }
        }
        Ok((group, Some(Target::ToOffsets(OffsetList { offsets: rows.into_iter().map(|row| row.entry).collect() }))))
    }

    fn target(&self) -> Result<Option<Target>, ConfigError> {
        if self.topics.topic.is_empty() && !self.topics.all_topics {
            return Err(ConfigError("say what to reset, with --topic or --all-topics".into()));
        }
        let to = &self.to;
        let landmarks = [
            (to.to_earliest, Landmark::Earliest),
            (to.to_latest, Landmark::Latest),
            (to.to_current, Landmark::Current),
        ];
        let target =
            (landmarks.into_iter().find_map(|(chosen, landmark)| chosen.then_some(Target::To(landmark.into()))))
                .or(to.to_offset.map(Target::ToOffset))
                .or(to.shift_by.map(Target::ShiftBy))
                .or(to.to_datetime.map(timestamp).map(Target::ToDatetime))
                .or(to.by_duration.map(Target::ByDuration));
        Ok(target)
    }

    fn expected(&self) -> Result<Vec<TopicPartitionOffset>, ConfigError> {
        let (Some(offset), topics) = (self.if_offset, &self.topics.topic) else { return Ok(Vec::new()) };
        if topics.is_empty() || topics.iter().any(|named| named.partitions.is_empty()) {
            return Err(ConfigError("--if-offset needs its partitions named, as in --topic orders:0".into()));
        }
        let each = topics.iter().flat_map(|named| {
            named.partitions.iter().map(|&partition| TopicPartitionOffset {
                topic: named.topic.clone(),
                partition,
                offset,
            })
        });
        Ok(each.collect())
    }
}
