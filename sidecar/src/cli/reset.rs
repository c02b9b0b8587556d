//! `pillion offsets reset`, with the flags of `kafka-consumer-groups.sh`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::changes::{self, Submission};
use super::client::{self, Client, Topics};
use super::offset_file;
use crate::admin::answers::timestamp;
use crate::admin::wire::reset_offsets_request::Target;
use crate::admin::wire::{ChangeOptions, Landmark, OffsetList, ResetOffsetsRequest, TopicPartitionOffset};
use crate::config::ConfigError;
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

impl Reset {
    pub async fn run(self) -> Result<()> {
        let (group, target) = self.group_and_target().map_err(ConfigError)?;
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
        let render = if self.export { offset_file::write } else { changes::render_moves };
        self.submission.send(self.submission.execute, call, render).await
    }

    fn group_and_target(&self) -> Result<(String, Option<Target>), String> {
        let (to, connection) = (&self.to, &self.submission.connection);
        if let Some(path) = &to.from_file {
            let text = fs::read_to_string(path).map_err(|error| format!("{error}; give a CSV file saved as UTF-8"));
            let read = text.and_then(|text| offset_file::read(&text, connection.group.as_deref(), self.last_processed));
            let (group, offsets) = read.map_err(|problem| format!("{}: {problem}", path.display()))?;
            return Ok((group.unwrap_or_default(), Some(Target::ToOffsets(OffsetList { offsets }))));
        }
        if self.topics.topic.is_empty() && !self.topics.all_topics {
            return Err("say what to reset, with --topic or --all-topics".into());
        }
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
        Ok((connection.group(), target))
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
