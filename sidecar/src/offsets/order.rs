//! What an operator's command asks of one partition's owner.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::record::Partition;

/// Travels with a partition's offset from owner to owner, and changes with each order. It never takes an
/// earlier value again, so an order that names the one it follows cannot apply twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision(pub u64);

impl Revision {
    /// Takes this one's place when the order's condition does not hold.
    pub fn refused(self) -> Self {
        Self(!self.0)
    }
}

/// What orders have left on a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steering {
    pub revision: Revision,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Seek(i64),
    /// Claim again from wherever it has come to.
    Stay,
    Pause,
    Resume,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub request_id: String,
    pub caller: String,
    pub reason: String,
    /// Tells a retry from another request with the same id.
    pub fingerprint: u32,
    /// How many partitions the request covered.
    pub partitions: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub after: Revision,
    pub becomes: Revision,
    pub change: Change,
    /// It applies only if the partition stands at this offset.
    pub expected: Option<i64>,
    pub at_ms: i64,
    pub cause: Arc<str>,
    pub author: Arc<Author>,
}

#[derive(Default)]
pub struct Orders {
    /// Those that may be outstanding, by the partition and revision that they follow.
    pub pending: HashMap<(Partition, Revision), Order>,
    /// When a resume was last asked for.
    pub resumed_ms: Option<i64>,
}

impl Orders {
    pub fn following(&self, partition: &Partition, revision: Option<Revision>) -> Option<&Order> {
        self.pending.get(&(partition.clone(), revision?))
    }
}
