//! All that the rest of the process sees of a running pipeline.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

use super::Message;
use crate::kafka::{self, Cluster};
use crate::offsets::origin::Layout;
use crate::partition::Phase;
use crate::record::Partition;

/// What the driver knows, at one moment.
pub struct Inspection {
    pub layout: Layout,
    pub owned: HashMap<Partition, Owned>,
    pub waiting: Vec<String>,
}

pub struct Owned {
    pub phase: Phase,
    pub durable: Option<i64>,
    pub reason: Option<String>,
}

/// One partition, as this replica and the cluster see it. What could not be read is `None`.
pub struct Offsets {
    pub partition: Partition,
    pub offset: Option<i64>,
    pub log_start: Option<i64>,
    pub log_end: Option<i64>,
    /// `None` unless this replica owns it.
    pub phase: Option<Phase>,
    pub reason: Option<String>,
}

impl Offsets {
    pub fn lag(&self) -> Option<i64> {
        Some((self.log_end? - self.offset?).max(0))
    }
}

#[derive(Clone)]
pub struct Handle {
    group: Arc<str>,
    messages: Sender<Message>,
    cluster: Cluster,
}

impl Handle {
    pub(super) fn new(group: Arc<str>, messages: Sender<Message>, cluster: Cluster) -> Self {
        Self { group, messages, cluster }
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    pub fn stop(&self, deadline: Instant) {
        let _ = self.messages.send(Message::Stop { deadline });
    }

    /// Every partition of the pipeline's topics that is `wanted`, and whatever holds up the pipeline
    /// or this answer. Blocks while it asks the cluster.
    pub fn offsets(&self, wanted: impl Fn(&Partition) -> bool) -> (Vec<Offsets>, Vec<String>) {
        let (reply, inspected) = crossbeam_channel::bounded(1);
        let _ = self.messages.send(Message::Inspect(reply));
        let Ok(Inspection { layout, mut owned, mut waiting }) = inspected.recv() else {
            return (Vec::new(), vec!["the pipeline has stopped".into()]);
        };
        let all: BTreeSet<Partition> = layout.partitions().chain(owned.keys().cloned()).filter(wanted).collect();
        let partitions = Vec::from_iter(all);

        let commits = self.cluster.commits(&partitions);
        // If that failed Kafka is probably away, and two more timeouts would tell nothing new.
        let asked =
            if partitions.iter().any(|partition| commits.get(partition).is_ok()) { &partitions[..] } else { &[] };
        let (log_starts, log_ends) = (self.cluster.log_starts(asked), self.cluster.log_ends(asked));

        let mut failure: Option<kafka::Error> = None;
        let mut known =
            |answer: kafka::Result<Option<i64>>| answer.map_err(|error| _ = failure.get_or_insert(error)).ok()?;
        let rows = partitions.into_iter().map(|partition| {
            let owned = owned.remove(&partition);
            let committed = known(commits.get(&partition).map(|commit| Some(commit?.position().offset)));
            Offsets {
                offset: owned.as_ref().and_then(|owned| owned.durable).or(committed),
                log_start: known(log_starts.get(&partition).map(Some)),
                log_end: known(log_ends.get(&partition).map(Some)),
                phase: owned.as_ref().map(|owned| owned.phase),
                reason: owned.and_then(|owned| owned.reason),
                partition,
            }
        });
        let rows = rows.collect();
        waiting.extend(failure.map(|error| format!("some offsets could not be read from Kafka: {error}")));
        (rows, waiting)
    }
}
