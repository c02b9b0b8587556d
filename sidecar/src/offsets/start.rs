//! Chooses where a claim starts. `docs/guarantees.md` has the same table in words.

use serde::Deserialize;

use super::checkpoint::{Checkpoint, Jump, LogId};
use super::origin::Origin;
use super::tag::Commit;
use crate::record::Position;

/// Where a group that has never run begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FirstStart {
    #[default]
    Earliest,
    Latest,
    /// The first record at or after this many milliseconds since 1970.
    Time(i64),
    /// Nowhere: the group must have run before.
    Committed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutOfRange {
    Earliest,
    Latest,
    Halt,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub first_start: FirstStart,
    pub on_out_of_range: Option<OutOfRange>,
    /// The sink commits the group's offsets in a Kafka transaction.
    pub transactional: bool,
}

/// Everything that was read about one partition.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub sink: Option<Checkpoint>,
    pub group: Option<Commit>,
    pub ledger: Option<Checkpoint>,
    pub log: LogId,
    pub log_start: i64,
    /// The high watermark.
    pub log_end: i64,
    /// The first offset at or after [`FirstStart::Time`], if there is one.
    pub offset_at_time: Option<i64>,
    pub index: i32,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Start(Start),
    Retry(String),
    Halt(Halt),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub position: Position,
    pub log: LogId,
    pub origin: Origin,
    pub jump: Option<Jump>,
}

/// Why a partition cannot go on until someone acts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub reason: String,
    /// What each way out achieves, and the offset to reset to for it.
    pub resets: Vec<(&'static str, i64)>,
}

/// A position and where it was found, before it is checked against the log.
struct Found {
    position: Position,
    log: LogId,
    jump: Option<Jump>,
}

impl Found {
    fn stored(checkpoint: &Checkpoint) -> Self {
        Self { position: checkpoint.position, log: checkpoint.log.clone(), jump: None }
    }

    fn bare(position: Position) -> Self {
        Self { position, log: LogId::default(), jump: None }
    }

    fn jumped(from: Option<i64>, to: Position, cause: impl Into<String>) -> Self {
        Self { jump: Some(Jump { from, to: to.offset, cause: cause.into() }), ..Self::bare(to) }
    }
}

/// A failed read is an `Err`: it never means "no offset".
pub fn choose(facts: Result<Facts, String>, policy: &Policy) -> Decision {
    let facts = match facts {
        Ok(facts) => facts,
        Err(cause) => return Decision::Retry(cause),
    };
    match find(&facts, policy).and_then(|found| check_against_log(found, &facts, policy)) {
        Ok(Found { position, jump, .. }) => {
            Decision::Start(Start { position, jump, log: facts.log, origin: facts.origin })
        }
        Err(halt) => Decision::Halt(halt),
    }
}

fn find(facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    match (&facts.sink, &facts.group, &facts.ledger) {
        (Some(row), Some(Commit::Untagged(commit)), _) if commit.offset != row.position.offset => Err(Halt {
            reason: format!(
                "the sink holds offset {}, but something other than Pillion committed offset {}",
                row.position.offset, commit.offset
            ),
            resets: vec![("follow the sink", row.position.offset), ("follow that commit", commit.offset)],
        }),
        (Some(row), _, _) => Ok(Found::stored(row)),
        (None, Some(Commit::Tagged(commit)), Some(ledger))
            if commit.claim == ledger.claim && ledger.position.offset >= commit.position.offset =>
        {
            Ok(Found::stored(ledger))
        }
        (None, Some(Commit::Tagged(commit)), _) => Ok(Found::stored(commit)),
        (None, Some(Commit::Untagged(commit)), Some(ledger)) if commit.offset != ledger.position.offset => {
            Ok(Found::jumped(Some(ledger.position.offset), *commit, "something other than Pillion committed an offset"))
        }
        (None, Some(Commit::Untagged(commit)), _) => Ok(Found::bare(*commit)),
        (None, None, Some(ledger)) => from_ledger_alone(ledger, facts, policy),
        (None, None, None) if facts.index < facts.origin.partitions => first_start(facts, policy),
        (None, None, None) => Ok(Found::bare(Position::at(facts.log_start))),
    }
}

fn from_ledger_alone(ledger: &Checkpoint, facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    let cause = "the group's commit has expired or was deleted";
    // The offset of a log that is gone cannot be stale: nothing of the new log was committed.
    if policy.transactional && ledger.log.replaced_by(&facts.log).is_none() {
        return Err(Halt {
            reason: format!(
                "{cause}, and the ledger's offset {} is behind if another replica ran since",
                ledger.position.offset
            ),
            resets: vec![("trust the ledger", ledger.position.offset), ("go on from the log's end", facts.log_end)],
        });
    }
    Ok(Found {
        log: ledger.log.clone(),
        ..Found::jumped(None, ledger.position, format!("{cause}; the ledger had one"))
    })
}

fn first_start(facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    let offset = match policy.first_start {
        FirstStart::Earliest => facts.log_start,
        FirstStart::Latest => facts.log_end,
        FirstStart::Time(_) => facts.offset_at_time.unwrap_or(facts.log_end).min(facts.log_end),
        FirstStart::Committed => {
            return Err(Halt {
                reason: "the group has no committed offset, and `start` is \"committed\"; check the group's name"
                    .into(),
                resets: either_end(facts),
            });
        }
    };
    Ok(Found::bare(Position::at(offset)))
}

fn check_against_log(found: Found, facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    let (offset, start, end) = (found.position.offset, facts.log_start, facts.log_end);
    if let Some(cause) = found.log.replaced_by(&facts.log) {
        return Ok(Found::jumped(Some(offset), Position::at(start), cause));
    }
    let (cause, default) = if offset < start {
        (
            format!("{} offsets from {offset} on were deleted before they were read", start - offset),
            OutOfRange::Earliest,
        )
    } else if offset > end {
        (format!("offset {offset} is past the log's end, {end}"), OutOfRange::Halt)
    } else {
        return Ok(found);
    };
    match policy.on_out_of_range.unwrap_or(default) {
        OutOfRange::Earliest => Ok(Found::jumped(Some(offset), Position::at(start), cause)),
        OutOfRange::Latest => Ok(Found::jumped(Some(offset), Position::at(end), cause)),
        OutOfRange::Halt => Err(Halt { reason: cause, resets: either_end(facts) }),
    }
}

fn either_end(facts: &Facts) -> Vec<(&'static str, i64)> {
    vec![("read from the log's start", facts.log_start), ("go on from its end", facts.log_end)]
}

#[cfg(test)]
mod tests;
