//! What flows through a pipeline: batches in, outputs out.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use pillion_sdk::packed::{Column, Records};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Arc<str>>, index: i32) -> Self {
        Self { topic: topic.into(), index }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {} partition {}", self.topic, self.index)
    }
}

/// Such as "orders:0,1,2 refunds:0", or just a count where that would be long.
pub fn summary<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> String {
    let mut sorted = Vec::from_iter(partitions);
    if sorted.is_empty() || sorted.len() > 32 {
        return format!("{} partitions", sorted.len());
    }
    sorted.sort();
    let topics = sorted.chunk_by(|a, b| a.topic == b.topic).map(|same| {
        let indexes: Vec<String> = same.iter().map(|partition| partition.index.to_string()).collect();
        format!("{}:{}", same[0].topic, indexes.join(","))
    });
    topics.collect::<Vec<_>>().join(" ")
}

/// The next record to read, with the leader epoch of the one before it where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub offset: i64,
    pub epoch: Option<i32>,
}

impl Position {
    pub fn at(offset: i64) -> Self {
        Self { offset, epoch: None }
    }

    /// Just past the record at `offset`.
    pub fn after(offset: i64, epoch: Option<i32>) -> Self {
        Self { offset: offset + 1, epoch }
    }
}

/// Where and when a record stands in its log.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub offset: i64,
    pub epoch: Option<i32>,
    pub timestamp: i64,
}

/// Consecutive records of one partition. One with no records only moves the position.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub offsets: Column<i64>,
    pub timestamps: Column<i64>,
    pub records: Records,
    /// Where reading goes on after it.
    pub next: Position,
}

impl Batch {
    /// What the columns take for each record, so that empty records weigh something too.
    pub const RECORD_OVERHEAD: usize = 28;

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    pub fn weight(&self) -> usize {
        self.records.size() + self.len() * Self::RECORD_OVERHEAD
    }

    /// Where reading goes on once the first `count` records are done.
    pub fn position_after(&self, count: usize) -> Position {
        if count < self.len() { Position { offset: self.offsets.get(count), ..self.next } } else { self.next }
    }

    /// A batch of some of its records.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let mut slice = Self { next: self.position_after(range.end), ..Self::default() };
        for index in range {
            slice.offsets.push(self.offsets.get(index));
            slice.timestamps.push(self.timestamps.get(index));
            slice.records.push_from(&self.records, index);
        }
        slice
    }
}

/// Where one output came from, and where it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub offset: i64,
    pub timestamp: i64,
    /// An index into [`Outputs::target_names`]; `None` is the sink's default.
    pub target: Option<u32>,
}

/// Records for the sink, in the order that they were emitted.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pub records: Records,
    /// One for each record.
    pub routes: Vec<Route>,
    pub target_names: Vec<String>,
    /// In a replay, the partition that each record's source was first read from. Otherwise empty.
    pub origins: Vec<Partition>,
    /// Records for the dead-letter topic.
    pub letters: Records,
    /// The offset of the last input that any of this came from.
    pub last_source: Option<i64>,
}

impl Outputs {
    /// The batch's own records, unchanged.
    pub fn forwarding(batch: &Batch) -> Self {
        let sources = batch.offsets.iter().zip(batch.timestamps.iter());
        Self {
            records: batch.records.clone(),
            routes: sources.map(|(offset, timestamp)| Route { offset, timestamp, target: None }).collect(),
            ..Self::default()
        }
    }

    pub fn weight(&self) -> usize {
        self.records.size() + self.letters.size() + self.routes.len() * (Batch::RECORD_OVERHEAD + size_of::<Route>())
    }

    pub fn is_empty(&self) -> bool {
        self.routes.is_empty() && self.letters.is_empty()
    }

    pub fn target_name(&self, route: &Route) -> Option<&str> {
        route.target.map(|target| self.target_names[target as usize].as_str())
    }

    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            return *self = other;
        }
        let shift = self.target_names.len() as u32;
        for (index, route) in other.routes.iter().enumerate() {
            self.records.push_from(&other.records, index);
            self.routes.push(Route { target: route.target.map(|target| target + shift), ..*route });
        }
        (0..other.letters.len()).for_each(|index| self.letters.push_from(&other.letters, index));
        self.target_names.extend(other.target_names);
        self.origins.extend(other.origins);
        self.last_source = other.last_source.or(self.last_source);
    }
}
