//! Questions to the cluster. They go through the member's client, where no fetch can hold them up.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::client::NativeClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::coordinator::Coordinator;
use super::member::Inbox;
use super::raw::admin::{self, GroupMember};
use super::raw::group::{self, Generation};
use super::{Error, Result, Settings};
use crate::offsets::origin::TopicShape;
use crate::offsets::tag::Commit;
use crate::record::Partition;

/// One answer for each of the things asked about, each of which may have failed.
pub struct Answers<K, V>(Result<BTreeMap<K, Result<V>>>);

impl<K: Ord, V: Clone> Answers<K, V> {
    fn of<T>(asked: &[T], ask: impl FnOnce() -> Result<BTreeMap<K, Result<V>>>) -> Self {
        Self(if asked.is_empty() { Ok(BTreeMap::new()) } else { ask() })
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Result<V>
    where
        K: std::borrow::Borrow<Q>,
    {
        let answer = self.0.as_ref().map_err(Error::clone)?.get(key).cloned();
        answer.unwrap_or_else(|| Err(Error::other("the broker's reply left it out")))
    }
}

/// Every call blocks, for a few seconds at most.
#[derive(Clone)]
pub struct Cluster {
    consumer: Arc<BaseConsumer<Inbox>>,
    coordinator: Arc<Coordinator>,
    group: Arc<str>,
}

impl Cluster {
    pub(super) fn new(consumer: Arc<BaseConsumer<Inbox>>, settings: &Settings, group: &str) -> Self {
        Self { consumer, coordinator: Arc::new(Coordinator::new(settings, group)), group: group.into() }
    }

    /// For questions about the commits of another group.
    pub fn of_group(&self, group: &str) -> Self {
        Self { group: group.into(), ..self.clone() }
    }

    pub fn id(&self) -> Option<String> {
        self.consumer.client().fetch_cluster_id(admin::TIMEOUT)
    }

    pub fn topic_names(&self) -> Result<Vec<String>> {
        let metadata = self.consumer.fetch_metadata(None, admin::TIMEOUT)?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Asks the broker, never a cache. A topic that does not exist gives `None`. Names must not repeat.
    pub fn topics(&self, names: &[&str]) -> Answers<String, Option<TopicShape>> {
        let optional = |shape: Result<TopicShape>| match shape {
            Err(error) if error.code == RDKafkaErrorCode::UnknownTopicOrPartition => Ok(None),
            other => other.map(Some),
        };
        Answers::of(names, || {
            let described = admin::describe_topics(self.client(), names)?;
            Ok(described.into_iter().map(|(name, shape)| (name, optional(shape))).collect())
        })
    }

    pub fn log_starts(&self, partitions: &[Partition]) -> Answers<Partition, i64> {
        self.offsets(partitions, Offset::Beginning)
    }

    /// High watermarks, which open transactions do not hold back.
    pub fn log_ends(&self, partitions: &[Partition]) -> Answers<Partition, i64> {
        self.offsets(partitions, Offset::End)
    }

    /// How far each can be read now: up to its first open transaction.
    pub fn readable_ends(&self, partitions: &[Partition]) -> Answers<Partition, i64> {
        Answers::of(partitions, || admin::list_offsets(self.client(), partitions, Offset::End, true))
    }

    /// The first offset at or after a time, or -1.
    pub fn offsets_at(&self, partitions: &[Partition], millis: i64) -> Answers<Partition, i64> {
        self.offsets(partitions, Offset::Offset(millis.max(0)))
    }

    /// The group's commits. One that an open transaction may yet replace gives an error.
    pub fn stable_commits(&self, partitions: &[Partition]) -> Answers<Partition, Option<Commit>> {
        self.list_commits(partitions, true)
    }

    /// The group's commits, whatever open transactions hold.
    pub fn commits(&self, partitions: &[Partition]) -> Answers<Partition, Option<Commit>> {
        self.list_commits(partitions, false)
    }

    /// The group's live members. A broker that cannot describe groups names none.
    pub fn members(&self) -> Result<Vec<GroupMember>> {
        use RDKafkaErrorCode::{GroupIdNotFound, UnsupportedFeature};
        match self.coordinator.ask(|client, patience| admin::group_members(client, &self.group, patience)) {
            Err(error) if matches!(error.code, GroupIdNotFound | UnsupportedFeature) => Ok(Vec::new()),
            other => other,
        }
    }

    /// A compacted topic of one partition. It is no error if it exists.
    pub fn create_compacted_topic(&self, name: &str) -> Result<()> {
        // Only closed segments are compacted, and by default one closes at a gigabyte.
        let settings = [(c"cleanup.policy", c"compact"), (c"segment.bytes", c"8388608")];
        match admin::create_topic(self.client(), name, &settings) {
            Err(error) if error.code == RDKafkaErrorCode::TopicAlreadyExists => Ok(()),
            other => other,
        }
    }

    /// `None` while this member is not in the group.
    pub fn generation(&self) -> Option<Generation> {
        group::generation(self.client()).filter(|_| !self.consumer.assignment_lost())
    }

    fn list_commits(&self, partitions: &[Partition], stable: bool) -> Answers<Partition, Option<Commit>> {
        let question =
            |client: &NativeClient, patience| admin::list_commits(client, &self.group, partitions, stable, patience);
        Answers::of(partitions, || self.coordinator.ask(question))
    }

    fn offsets(&self, partitions: &[Partition], at: Offset) -> Answers<Partition, i64> {
        Answers::of(partitions, || admin::list_offsets(self.client(), partitions, at, false))
    }

    fn client(&self) -> &NativeClient {
        self.consumer.client().native_client()
    }
}
