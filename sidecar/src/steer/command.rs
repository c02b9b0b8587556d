//! A request once it is resolved into absolute offsets, and what has become of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::offsets::order::{Author, Change, Order, Revision};
use crate::offsets::tag::Commit;
use crate::record::Partition;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// What each partition's revision becomes.
    pub revision: Revision,
    pub at_ms: i64,
    /// In words that follow "because".
    pub cause: Arc<str>,
    pub author: Arc<Author>,
    /// The instant that it resets to, if any.
    pub time_ms: Option<i64>,
    /// The request id of the reset that it takes back, if any.
    pub undoes: Option<String>,
    /// Sorted by partition.
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub partition: Partition,
    pub from: Option<i64>,
    pub change: Change,
    /// `None` if no order is needed, or none can be given.
    pub after: Option<Revision>,
    pub expected: Option<i64>,
    pub outcome: Outcome,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Preview,
    /// The group's commit does not show it yet, and its order stands.
    Unknown,
    Applied,
    Refused,
}

impl Command {
    pub fn orders(&self) -> impl Iterator<Item = (&Partition, Order)> {
        self.moves.iter().filter(|step| step.is_pending()).filter_map(|step| {
            let &Move { ref partition, change, after, expected, .. } = step;
            let (cause, author) = (self.cause.clone(), self.author.clone());
            let order =
                Order { after: after?, becomes: self.revision, change, expected, at_ms: self.at_ms, cause, author };
            Some((partition, order))
        })
    }

    /// Such as "it was paused by ops@pod-1: the warehouse is moving".
    pub fn explain(&self) -> String {
        let Author { caller, reason, .. } = &*self.author;
        format!("{} by {caller}{}{reason}", self.cause, if reason.is_empty() { "" } else { ": " })
    }

    pub fn is_pending(&self) -> bool {
        self.moves.iter().any(Move::is_pending)
    }

    pub fn step(&self, partition: &Partition) -> Option<&Move> {
        self.moves.binary_search_by(|step| step.partition.cmp(partition)).ok().map(|index| &self.moves[index])
    }

    pub fn partitions(&self, outcome: Outcome) -> Vec<&Partition> {
        self.moves.iter().filter(|step| step.outcome == outcome).map(|step| &step.partition).collect()
    }
}

impl Move {
    pub fn to(&self) -> Option<i64> {
        match self.change {
            Change::Seek(to) => Some(to),
            Change::Stay | Change::Pause | Change::Resume => self.from,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.outcome == Outcome::Unknown
    }

    /// Judges a pending move of the command with this revision by the group's commit. Where that has gone
    /// further since, `in_history` says whether the move's jump was made on the way.
    pub fn settle(&mut self, revision: Revision, commit: Option<&Commit>, in_history: impl FnOnce(&Partition) -> bool) {
        let shown = commit.and_then(Commit::tagged).map(|tag| tag.steering.revision);
        if shown.is_none() || shown == self.after {
            return;
        }
        if shown == Some(revision.refused()) {
            self.refuse("it had moved on from the offset that was expected");
        } else if shown == Some(revision) || in_history(&self.partition) {
            (self.outcome, self.after) = (Outcome::Applied, None);
        } else {
            self.refuse("another command or a foreign commit has taken its place");
        }
    }

    pub fn refuse(&mut self, why: &str) {
        (self.outcome, self.after, self.note) = (Outcome::Refused, None, why.to_owned());
    }
}
