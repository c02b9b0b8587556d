use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::order::{Author, Steering};
use super::origin::Origin;
use crate::record::Position;

/// Names one unbroken run through a partition. Within a claim, offsets only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClaimId(pub u64);

/// Tells a topic from an earlier one of the same name.
pub type TopicId = uuid::Uuid;

/// Which log an offset counts in. A part is `None` where the broker or the store does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogId {
    pub cluster: Option<String>,
    pub topic: Option<TopicId>,
}

impl LogId {
    /// What was replaced, if the two are known to be different logs.
    pub fn replaced_by(&self, other: &Self) -> Option<&'static str> {
        fn differ<T: PartialEq>(ours: &Option<T>, theirs: &Option<T>) -> bool {
            ours.is_some() && theirs.is_some() && ours != theirs
        }
        if differ(&self.cluster, &other.cluster) {
            Some("the cluster was replaced")
        } else {
            differ(&self.topic, &other.topic).then_some("the topic was deleted and created again")
        }
    }
}

/// A position, with all that is needed to judge it later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub position: Position,
    pub claim: ClaimId,
    pub log: LogId,
    pub origin: Origin,
    pub steering: Steering,
}

/// How many of a partition's jumps are kept.
pub const MAX_HISTORY: usize = 32;

/// A move of the offset that processing did not make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jump {
    /// The same for each attempt at the same jump.
    pub id: u64,
    pub at_ms: i64,
    /// The topic that `to` counts in.
    pub topic: Option<TopicId>,
    pub from: Option<i64>,
    pub to: i64,
    pub cause: String,
    /// `None` if the sidecar made it by itself.
    pub by: Option<Arc<Author>>,
}
