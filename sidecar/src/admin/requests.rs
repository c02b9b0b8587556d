//! From the API's types to ours. Whatever does not fit is an invalid argument.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tonic::Status;

use super::wire::reset_offsets_request::Target as WireTarget;
use super::wire::{ChangeOptions, Landmark, TopicPartitionOffset, TopicPartitions};
use crate::offsets::order::Author;
use crate::record::Partition;
use crate::steer::request::{Intent, Request, Scope, Target};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(600);

pub fn scope(topics: Vec<TopicPartitions>, all_topics: bool) -> Result<Scope, Status> {
    if all_topics && !topics.is_empty() {
        return Err(Status::invalid_argument("give `topics` or `all_topics`, not both"));
    }
    Ok(Scope { all_topics, topics: topics.into_iter().map(|entry| (entry.topic, entry.partitions)).collect() })
}

pub fn reset(target: Option<WireTarget>, expected: Vec<TopicPartitionOffset>) -> Result<Intent, Status> {
    let missing = || Status::invalid_argument("a reset needs a target");
    let target = match target.ok_or_else(missing)? {
        WireTarget::To(landmark) => match Landmark::try_from(landmark) {
            Ok(Landmark::Earliest) => Target::Earliest,
            Ok(Landmark::Latest) => Target::Latest,
            Ok(Landmark::Current) => Target::Current,
            Ok(Landmark::Unspecified) | Err(_) => return Err(missing()),
        },
        WireTarget::ToOffset(offset) => Target::Offset(offset),
        WireTarget::ShiftBy(distance) => Target::Shift(distance),
        WireTarget::ToDatetime(time) => {
            let time = jiff::Timestamp::new(time.seconds, time.nanos);
            Target::Time(
                time.map_err(|error| Status::invalid_argument(format!("`to_datetime`: {error}")))?.as_millisecond(),
            )
        }
        WireTarget::ByDuration(span) => {
            Target::Ago(duration("by_duration", span)?.as_millis().try_into().unwrap_or(i64::MAX))
        }
        WireTarget::ToOffsets(list) => Target::Exact(by_partition(list.offsets)?),
    };
    Ok(Intent::Reset { target, expected: by_partition(expected)? })
}

pub fn change(
    intent: Intent,
    scope: Scope,
    execute: bool,
    options: Option<ChangeOptions>,
    peer: Option<SocketAddr>,
) -> Result<Request, Status> {
    let ChangeOptions { request_id, reason, caller, timeout } = options.unwrap_or_default();
    let timeout = timeout.map_or(Ok(DEFAULT_TIMEOUT), |timeout| duration("timeout", timeout))?;
    if timeout > MAX_TIMEOUT {
        return Err(Status::invalid_argument("`timeout` may be 10 minutes at most"));
    }
    let author = Author {
        request_id: line("request_id", request_id, 100)?.unwrap_or_else(new_request_id),
        caller: line("caller", caller, 100)?.or(peer.map(|peer| peer.to_string())).unwrap_or_default(),
        reason: line("reason", reason, 500)?.unwrap_or_default(),
        ..Author::default()
    };
    Ok(Request { intent, scope, execute, author, timeout })
}

pub fn new_request_id() -> String {
    format!("{:012x}", uuid::Uuid::new_v4().as_u64_pair().0 >> 16)
}

pub fn duration(field: &str, duration: prost_types::Duration) -> Result<Duration, Status> {
    duration.try_into().map_err(|_| Status::invalid_argument(format!("`{field}` must not be negative")))
}

/// Text that goes into logs and tables. `None` if it is empty.
fn line(field: &str, text: String, max_characters: usize) -> Result<Option<String>, Status> {
    if text.chars().count() > max_characters || text.contains(char::is_control) {
        return Err(Status::invalid_argument(format!(
            "`{field}` must be one line of up to {max_characters} characters"
        )));
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn by_partition(entries: Vec<TopicPartitionOffset>) -> Result<BTreeMap<Partition, i64>, Status> {
    let mut offsets = BTreeMap::new();
    for TopicPartitionOffset { topic, partition, offset } in entries {
        let partition = Partition::new(topic, partition);
        if offsets.insert(partition.clone(), offset).is_some() {
            return Err(Status::invalid_argument(format!("{partition} is given twice")));
        }
    }
    Ok(offsets)
}
