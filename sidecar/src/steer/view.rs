//! One partition as any replica of the group can see it.

use serde::{Deserialize, Serialize};

use crate::offsets::checkpoint::TopicId;
use crate::offsets::order::Revision;
use crate::offsets::tag::Commit;
use crate::partition::Phase;
use crate::record::Partition;

/// What an owner says about a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub phase: Phase,
    pub reason: Option<String>,
    pub revision: Option<Revision>,
    /// It halted before it had a start, so it has committed nothing.
    pub unstarted: bool,
    /// The offset of the record that halted it.
    pub bad_record: Option<i64>,
}

/// A member of the group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub id: String,
    pub host: String,
}

/// What could not be read is `None`.
#[derive(Clone, Debug)]
pub struct View {
    pub partition: Partition,
    pub topic_id: Option<TopicId>,
    pub commit: Option<Commit>,
    /// Whether `commit` could be read.
    pub answered: bool,
    /// How far the sink has come, if this replica owns it.
    pub durable: Option<i64>,
    pub log_start: Option<i64>,
    pub log_end: Option<i64>,
    /// The age of the oldest record that is not processed.
    pub lag_ms: Option<i64>,
    pub owner: Option<Owner>,
    /// The group says that it has no owner.
    pub unassigned: bool,
    /// This replica owns it.
    pub local: bool,
    pub status: Option<Status>,
}

impl View {
    pub fn offset(&self) -> Option<i64> {
        self.durable.or(self.commit.as_ref().map(|commit| commit.position().offset))
    }

    pub fn lag(&self) -> Option<i64> {
        Some((self.log_end? - self.offset()?.max(self.log_start.unwrap_or(0))).max(0))
    }

    pub fn is_paused(&self) -> bool {
        self.commit.as_ref().and_then(Commit::tagged).is_some_and(|tag| tag.steering.paused)
    }

    /// The revision that an order must follow, if that can be told yet.
    pub fn revision(&self) -> Option<Revision> {
        let tag = self.commit.as_ref().and_then(Commit::tagged);
        let tag = tag.filter(|tag| tag.log.topic == self.topic_id).map(|tag| tag.steering.revision);
        tag.or_else(|| self.status.as_ref().filter(|status| status.unstarted)?.revision)
    }

    /// The owner's word, unless the group's commit shows an order that it has not spoken of yet.
    pub fn current_status(&self) -> Option<&Status> {
        self.status.as_ref().filter(|status| {
            self.local
                || status.phase == Phase::Claiming
                || self.revision().is_none_or(|it| status.revision == Some(it))
        })
    }

    pub fn phase(&self) -> Option<Phase> {
        let told = self.current_status().map(|status| status.phase);
        if self.is_paused() && told != Some(Phase::Halted) { Some(Phase::Paused) } else { told }
    }
}
