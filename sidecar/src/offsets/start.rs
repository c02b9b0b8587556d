//! Chooses where a claim starts. `docs/guarantees.md` has the same table in words.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;

use super::checkpoint::{Checkpoint, Jump, LogId};
use super::order::{Change, Order, Revision, Steering};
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

/// What fetching has shown about the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// From this offset on, if it is known, it holds other records than those that were read.
    Truncated(Option<i64>),
    /// It ends below the position, but not because it was truncated.
    Short,
}

/// What the partition's owner brings to the choice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brief {
    /// The revision to take if nothing that is stored has one.
    pub fresh: Revision,
    pub order: Option<Order>,
    /// Start paused.
    pub hold: bool,
    pub finding: Option<Finding>,
}

/// Everything that is known about one partition.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub brief: Brief,
    pub now_ms: i64,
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
    /// The revision is the one that an order must follow to get it going.
    Halt(Halt, Revision, LogId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub position: Position,
    pub log: LogId,
    pub origin: Origin,
    pub steering: Steering,
    pub jump: Option<Jump>,
    /// The position is past the log's end, and only a fetch can tell whether truncation explains that.
    pub probing: bool,
}

/// Why a partition cannot go on until someone acts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Halt {
    pub reason: String,
    /// What each way out achieves, and the offset to reset to for it.
    pub resets: Vec<(&'static str, i64)>,
    /// The offset of the record that is to blame, if one is.
    pub record: Option<i64>,
}

impl Halt {
    pub fn new(reason: impl Into<String>, resets: Vec<(&'static str, i64)>) -> Self {
        Self { reason: reason.into(), resets, record: None }
    }

    pub fn at_record(offset: i64, cause: &str) -> Self {
        Self { reason: format!("at offset {offset}, {cause}"), resets: Vec::new(), record: Some(offset) }
    }
}

/// A position and where it was found, before it is checked against the log.
struct Found {
    position: Position,
    log: LogId,
    /// From where, and why.
    jump: Option<(Option<i64>, String)>,
}

impl Found {
    fn stored(checkpoint: &Checkpoint) -> Self {
        Self { position: checkpoint.position, log: checkpoint.log.clone(), jump: None }
    }

    fn bare(position: Position) -> Self {
        Self { position, log: LogId::default(), jump: None }
    }

    fn jumped(from: Option<i64>, to: Position, cause: impl Into<String>) -> Self {
        Self { jump: Some((from, cause.into())), ..Self::bare(to) }
    }
}

/// A failed read is an `Err`: it never means "no offset".
pub fn choose(facts: Result<Facts, String>, policy: &Policy) -> Decision {
    let facts = match facts {
        Ok(facts) => facts,
        Err(cause) => return Decision::Retry(cause),
    };
    let (inherited, found) = (inherited_steering(&facts), find(&facts, policy));
    let current = found.as_ref().map(|found| found.position.offset).ok().or(stored_offset(&facts));
    let (steering, order) = obey(inherited, current, &facts.brief);
    let found = match order {
        Some(Order { change: Change::Seek(to), cause, .. }) => {
            Ok(Found::jumped(current, Position::at((*to).min(facts.log_end).max(facts.log_start)), &**cause))
        }
        _ => found.and_then(|found| check_against_log(found, &facts, policy)),
    };
    match found {
        Ok(Found { position, jump, .. }) => {
            let order = order.filter(|order| matches!(order.change, Change::Seek(_)));
            let jump = jump.map(|(from, cause)| describe_jump(from, position.offset, cause, order, &facts));
            let probing = position.offset > facts.log_end;
            Decision::Start(Start { position, log: facts.log, origin: facts.origin, steering, jump, probing })
        }
        Err(halt) => Decision::Halt(halt, inherited.revision, facts.log),
    }
}

/// What is wrong with the ledger, where the group's commit has to stand in for it.
pub fn ledger_flaw(facts: &Facts) -> Option<&'static str> {
    let commit = facts.group.as_ref()?.tagged()?;
    match &facts.ledger {
        None => Some("lacks offsets that the group has, being new or lost"),
        Some(own) => (own.claim != commit.claim && own.position.offset != commit.position.offset).then_some("is stale"),
    }
}

/// A ledger may be stale, so its revision could let an old order apply again. A stale pause does no harm.
fn inherited_steering(facts: &Facts) -> Steering {
    let shared = facts.sink.as_ref().or(facts.group.as_ref().and_then(Commit::tagged));
    let same_log = shared.filter(|shared| shared.log.replaced_by(&facts.log).is_none());
    Steering {
        revision: same_log.map_or(facts.brief.fresh, |shared| shared.steering.revision),
        paused: facts.brief.hold || shared.or(facts.ledger.as_ref()).is_some_and(|stored| stored.steering.paused),
    }
}

fn stored_offset(facts: &Facts) -> Option<i64> {
    let own = |stored: &Option<Checkpoint>| stored.as_ref().map(|checkpoint| checkpoint.position);
    own(&facts.sink).or(facts.group.as_ref().map(Commit::position)).or(own(&facts.ledger)).map(|at| at.offset)
}

/// The steering from now on, and the order if it applies.
fn obey(inherited: Steering, current: Option<i64>, brief: &Brief) -> (Steering, Option<&Order>) {
    let Some(order) = brief.order.as_ref().filter(|order| order.after == inherited.revision) else {
        return (inherited, None);
    };
    if order.expected.is_some() && order.expected != current {
        return (Steering { revision: order.becomes.refused(), ..inherited }, None);
    }
    let paused = match order.change {
        Change::Pause => true,
        Change::Resume => false,
        Change::Seek(_) | Change::Stay => inherited.paused,
    };
    (Steering { revision: order.becomes, paused }, Some(order))
}

fn describe_jump(from: Option<i64>, to: i64, cause: String, order: Option<&Order>, facts: &Facts) -> Jump {
    let claims = [facts.group.as_ref().and_then(Commit::tagged), facts.ledger.as_ref()].map(|it| Some(it?.claim));
    let derived = || BuildHasherDefault::<DefaultHasher>::new().hash_one((claims, facts.log.topic, from, to, &cause));
    let (id, by) = (order.map_or_else(derived, |order| order.becomes.0), order.map(|order| order.author.clone()));
    Jump { id, at_ms: facts.now_ms, topic: facts.log.topic, from, to, cause, by }
}

fn find(facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    match (&facts.sink, &facts.group, &facts.ledger) {
        (Some(row), Some(Commit::Untagged(commit)), _) if commit.offset != row.position.offset => Err(Halt::new(
            format!(
                "the sink holds offset {}, but something other than Pillion committed offset {}",
                row.position.offset, commit.offset
            ),
            vec![("follow the sink", row.position.offset), ("follow that commit", commit.offset)],
        )),
        (Some(row), _, _) => Ok(Found::stored(row)),
        (None, Some(Commit::Tagged(commit)), Some(ledger))
            if commit.claim == ledger.claim && ledger.position.offset >= commit.position.offset =>
        {
            Ok(Found::stored(ledger))
        }
        (None, Some(Commit::Tagged(commit)), _) => Ok(Found::stored(commit)),
        (None, Some(Commit::Untagged(commit)), ledger) => {
            let from = ledger.as_ref().map(|ledger| ledger.position.offset);
            let cause = "something other than Pillion committed an offset";
            Ok(if from == Some(commit.offset) { Found::bare(*commit) } else { Found::jumped(from, *commit, cause) })
        }
        (None, None, Some(ledger)) => from_ledger_alone(ledger, facts, policy),
        (None, None, None) if facts.index < facts.origin.partitions => first_start(facts, policy),
        (None, None, None) => {
            Ok(Found::jumped(None, Position::at(facts.log_start), "the partition is new to the group"))
        }
    }
}

fn from_ledger_alone(ledger: &Checkpoint, facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    let (cause, offset) = ("the group's commit has expired or was deleted", ledger.position.offset);
    // The offset of a log that is gone cannot be stale: nothing of the new log was committed.
    if policy.transactional && ledger.log.replaced_by(&facts.log).is_none() {
        return Err(Halt::new(
            format!("{cause}, and the ledger's offset {offset} is behind if another replica ran since"),
            vec![("trust the ledger", offset), ("go on from the log's end", facts.log_end)],
        ));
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
            let reason = "the group has no committed offset, and `start` is \"committed\"; check the group's name";
            return Err(Halt::new(reason, either_end(facts)));
        }
    };
    Ok(Found::bare(Position::at(offset)))
}

fn check_against_log(found: Found, facts: &Facts, policy: &Policy) -> Result<Found, Halt> {
    let (offset, start, end) = (found.position.offset, facts.log_start, facts.log_end);
    let jump = |to: i64, cause: String| Ok(Found::jumped(Some(offset), Position::at(to), cause));
    if let Some(cause) = found.log.replaced_by(&facts.log) {
        return jump(start, cause.into());
    }
    match facts.brief.finding {
        Some(Finding::Truncated(Some(at))) if at < offset => {
            let cause = format!("the log was truncated, and lost {} offsets that had been processed", offset - at);
            return jump(at.max(start), cause);
        }
        Some(Finding::Truncated(None)) => {
            let reason = format!(
                "the log is not the one that was read up to offset {offset}, and the broker cannot say where they part"
            );
            return Err(Halt::new(reason, either_end(facts)));
        }
        None if offset > end && found.position.epoch.is_some() => return Ok(found),
        _ => {}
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
        OutOfRange::Earliest => jump(start, cause),
        OutOfRange::Latest => jump(end, cause),
        OutOfRange::Halt => Err(Halt::new(cause, either_end(facts))),
    }
}

fn either_end(facts: &Facts) -> Vec<(&'static str, i64)> {
    vec![("read from the log's start", facts.log_start), ("go on from its end", facts.log_end)]
}

#[cfg(test)]
mod tests;
