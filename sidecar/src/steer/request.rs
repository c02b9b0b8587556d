//! What an operator asks for, before it is resolved into offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::time::Duration;

use crate::offsets::order::Author;
use crate::offsets::origin::Layout;
use crate::record::{Partition, summary};

#[derive(Clone, Debug)]
pub struct Request {
    pub intent: Intent,
    pub scope: Scope,
    /// Otherwise it is a preview.
    pub execute: bool,
    pub author: Author,
    pub timeout: Duration,
}

#[derive(Clone, Debug, Hash)]
pub enum Intent {
    Reset {
        target: Target,
        /// Where partitions must stand for it to apply.
        expected: BTreeMap<Partition, i64>,
    },
    /// Of the reset with this request id, or else the latest.
    Undo(Option<String>),
    Skip,
    Pause,
    Resume,
}

#[derive(Clone, Debug, Hash)]
pub enum Target {
    Earliest,
    Latest,
    Current,
    Offset(i64),
    Shift(i64),
    /// Milliseconds since 1970.
    Time(i64),
    /// Milliseconds before now.
    Ago(i64),
    Exact(BTreeMap<Partition, i64>),
}

/// Why nothing was done.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Precondition(String),
    /// The request id belongs to another request.
    #[error("{0}")]
    Taken(String),
    /// Asking again later may work.
    #[error("{0}")]
    NotReady(String),
}

/// Some of a pipeline's partitions. One that names nothing takes in all of them.
#[derive(Clone, Debug, Default, Hash)]
pub struct Scope {
    /// All of them were asked for in so many words.
    pub all_topics: bool,
    /// With no partitions, a whole topic.
    pub topics: Vec<(String, Vec<i32>)>,
}

impl Scope {
    pub fn is_unspecified(&self) -> bool {
        !self.all_topics && self.topics.is_empty()
    }

    pub fn includes(&self, partition: &Partition) -> bool {
        let named = |(topic, indexes): &(String, Vec<i32>)| {
            **topic == *partition.topic && (indexes.is_empty() || indexes.contains(&partition.index))
        };
        self.topics.is_empty() || self.topics.iter().any(named)
    }

    /// Fails if it names anything that the layout lacks.
    pub fn select(&self, layout: &Layout) -> Result<BTreeSet<Partition>, Refusal> {
        for (topic, indexes) in &self.topics {
            require(layout, topic, indexes)?;
        }
        Ok(layout.partitions().filter(|partition| self.includes(partition)).collect())
    }
}

impl Request {
    pub fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        (&self.intent, &self.scope).hash(&mut hasher);
        hasher.finalize()
    }

    /// The instant that a reset to a time goes to.
    pub fn time_ms(&self, now_ms: i64) -> Option<i64> {
        match self.intent {
            Intent::Reset { target: Target::Time(millis), .. } => Some(millis),
            Intent::Reset { target: Target::Ago(millis), .. } => Some(now_ms.saturating_sub(millis).max(0)),
            _ => None,
        }
    }

    /// The partitions to look at.
    pub fn select(&self, layout: &Layout) -> Result<BTreeSet<Partition>, Refusal> {
        let mut selected = self.scope.select(layout)?;
        let Intent::Reset { target, expected } = &self.intent else { return Ok(selected) };
        if let Target::Exact(offsets) = target {
            let mut in_scope = offsets.keys().filter(|partition| self.scope.includes(partition));
            in_scope.try_for_each(|partition| require(layout, &partition.topic, &[partition.index]))?;
            let mut named = self
                .scope
                .topics
                .iter()
                .flat_map(|(topic, indexes)| indexes.iter().map(|&index| Partition::new(&**topic, index)));
            if let Some(lacking) = named.find(|partition| !offsets.contains_key(partition)) {
                return Err(Refusal::Invalid(format!("no offset was given for {lacking}")));
            }
            selected.retain(|partition| offsets.contains_key(partition));
        } else if self.scope.is_unspecified() {
            return Err(Refusal::Invalid("a reset needs topics, or to be asked for all topics".into()));
        }
        let stray: Vec<&Partition> = expected.keys().filter(|partition| !selected.contains(partition)).collect();
        if !stray.is_empty() {
            return Err(Refusal::Invalid(format!("there is a condition on {}, which is not reset", summary(stray))));
        }
        if selected.is_empty() {
            return Err(Refusal::Invalid("no offset was given for the topics that were chosen".into()));
        }
        Ok(selected)
    }
}

fn require(layout: &Layout, topic: &str, indexes: &[i32]) -> Result<(), Refusal> {
    let Some(shape) = layout.0.get(topic) else {
        let some: Vec<&str> = layout.0.keys().take(10).map(|name| &**name).collect();
        return Err(Refusal::NotFound(format!("the pipeline does not read a topic {topic:?}; it reads {some:?}")));
    };
    match indexes.iter().find(|index| !(0..shape.partitions).contains(index)) {
        Some(index) => Err(Refusal::NotFound(format!(
            "topic {topic} has no partition {index}; its last is {}",
            shape.partitions - 1
        ))),
        None => Ok(()),
    }
}
