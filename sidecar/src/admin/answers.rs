//! From our types to the API's.

use prost_types::Timestamp;
use tonic::Status;

use super::wire::{self, HistoryEntry, PartitionChange, PartitionOffsets, PartitionState};
use crate::offsets::checkpoint::Jump;
use crate::partition::Phase;
use crate::record::{Partition, summary};
use crate::steer::board::Incident;
use crate::steer::command::{Command, Move, Outcome};
use crate::steer::request::Refusal;
use crate::steer::view::View;

pub fn offsets(group: &str, view: &View, reason: Option<String>) -> PartitionOffsets {
    let state = match view.phase() {
        None | Some(Phase::Gone) if view.unassigned => PartitionState::Unassigned,
        None | Some(Phase::Gone) => PartitionState::Elsewhere,
        Some(Phase::Claiming) => PartitionState::Claiming,
        Some(Phase::Running) => PartitionState::Running,
        Some(Phase::Paused) => PartitionState::Paused,
        Some(Phase::Draining) => PartitionState::Draining,
        Some(Phase::Halted) => PartitionState::Halted,
    };
    let (owner, owner_host) = view.owner.clone().map(|owner| (owner.id, owner.host)).unwrap_or_default();
    PartitionOffsets {
        group: group.to_owned(),
        topic: view.partition.topic.to_string(),
        partition: view.partition.index,
        offset: view.offset(),
        log_start: view.log_start,
        log_end: view.log_end,
        lag: view.lag(),
        lag_seconds: view.lag_ms.map(|millis| millis as f64 / 1000.0),
        state: state.into(),
        reason: reason.unwrap_or_default(),
        owner,
        owner_host,
        local: view.local,
    }
}

pub fn jump(group: &str, (partition, jump): (Partition, Jump)) -> HistoryEntry {
    let author = jump.by.as_deref().cloned().unwrap_or_default();
    HistoryEntry {
        topic: partition.topic.to_string(),
        partition: Some(partition.index),
        old_offset: jump.from,
        new_offset: Some(jump.to),
        request_id: author.request_id,
        caller: author.caller,
        reason: author.reason,
        ..incident(group, Incident { at_ms: jump.at_ms, text: jump.cause })
    }
}

pub fn incident(group: &str, Incident { at_ms, text }: Incident) -> HistoryEntry {
    HistoryEntry { group: group.to_owned(), time: Some(timestamp(at_ms)), cause: text, ..HistoryEntry::default() }
}

pub fn change(group: &str, command: &Command) -> wire::Change {
    wire::Change {
        group: group.to_owned(),
        request_id: command.author.request_id.clone(),
        cause: command.cause.to_string(),
        time: command.time_ms.map(timestamp),
        undoes: command.undoes.clone().unwrap_or_default(),
        partitions: command.moves.iter().map(partition_change).collect(),
    }
}

fn partition_change(step: &Move) -> PartitionChange {
    let distance = step.from.zip(step.to()).map_or(0, |(from, to)| to - from);
    let outcome = match step.outcome {
        Outcome::Preview => wire::Outcome::Preview,
        Outcome::Unknown => wire::Outcome::Unknown,
        Outcome::Applied => wire::Outcome::Applied,
        Outcome::Refused => wire::Outcome::Refused,
    };
    PartitionChange {
        topic: step.partition.topic.to_string(),
        partition: step.partition.index,
        old_offset: step.from,
        new_offset: step.to(),
        replayed: (-distance).max(0),
        skipped: distance.max(0),
        outcome: outcome.into(),
        note: step.note.clone(),
    }
}

/// Fails unless an executed command was applied everywhere.
pub fn require_applied(command: &Command) -> Result<(), Status> {
    let [unknown, refused] = [Outcome::Unknown, Outcome::Refused].map(|outcome| command.partitions(outcome));
    let applied = command.partitions(Outcome::Applied).len();
    let tally =
        format!("request {} is applied on {applied} of {} partitions", command.author.request_id, command.moves.len());
    if !unknown.is_empty() {
        return Err(Status::deadline_exceeded(format!(
            "{tally}, and unknown on {}, where it may still apply; send it again with the same request id to go on waiting",
            summary(unknown)
        )));
    }
    match command.moves.iter().find(|step| step.outcome == Outcome::Refused) {
        Some(first) => Err(Status::aborted(format!("{tally}, and refused on {}: {}", summary(refused), first.note))),
        None => Ok(()),
    }
}

pub fn refusal(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Invalid(text) => Status::invalid_argument(text),
        Refusal::NotFound(text) => Status::not_found(text),
        Refusal::Precondition(text) => Status::failed_precondition(text),
        Refusal::Taken(text) => Status::already_exists(text),
        Refusal::NotReady(text) => Status::unavailable(text),
    }
}

pub fn timestamp(millis: i64) -> Timestamp {
    Timestamp { seconds: millis.div_euclid(1000), nanos: millis.rem_euclid(1000) as i32 * 1_000_000 }
}
