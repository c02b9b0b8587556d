//! Membership of a consumer group. Rebalances arrive as events, and are answered when we are ready.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tracing::debug;

use super::context::Logged;
use super::raw::group;
use super::{Cluster, Result, Settings};
use crate::offsets::checkpoint::Checkpoint;
use crate::record::Partition;
use crate::threads::Bell;

#[derive(Debug)]
pub enum GroupEvent {
    Assigned(Vec<Partition>),
    /// The group waits for [`Member::confirm_revoked`]. If they are `lost`, it has given them to others already.
    Revoked {
        partitions: Vec<Partition>,
        lost: bool,
    },
    /// The outcome of [`Member::commit`]: the partitions that it went through for, and why not for the rest.
    Committed(HashSet<Partition>, Option<String>),
    /// The client has stopped for good.
    Fatal(String),
}

#[derive(Default)]
pub(super) struct Inbox(Mutex<Vec<GroupEvent>>);

impl ClientContext for Inbox {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Logged.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Logged.error(error, reason);
    }
}

impl Inbox {
    fn with<T>(&self, action: impl FnOnce(&mut Vec<GroupEvent>) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl ConsumerContext for Inbox {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = accepted(list).collect();
        let event = if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // This client fetches nothing, so it takes an empty assignment. The group tracks the real one.
            log_refusal(match consumer.rebalance_protocol() {
                RebalanceProtocol::Cooperative => consumer.incremental_assign(&TopicPartitionList::new()),
                _ => consumer.assign(&TopicPartitionList::new()),
            });
            GroupEvent::Assigned(partitions)
        } else {
            GroupEvent::Revoked { partitions, lost: consumer.assignment_lost() }
        };
        self.with(|events| events.push(event));
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        let committed = if result.is_ok() { accepted(offsets).collect() } else { HashSet::new() };
        let refusal = result.and_then(|()| offsets.elements().iter().try_for_each(|entry| entry.error())).err();
        self.with(|events| events.push(GroupEvent::Committed(committed, refusal.map(|error| error.to_string()))));
    }
}

fn accepted(list: &TopicPartitionList) -> impl Iterator<Item = Partition> {
    let entries = list.elements().into_iter().filter(|entry| entry.error().is_ok());
    entries.map(|entry| Partition::new(entry.topic(), entry.partition()))
}

/// librdkafka refuses an answer only when it has failed, which [`Member::poll`] reports.
fn log_refusal(answered: KafkaResult<()>) {
    if let Err(error) = answered {
        debug!("answering a rebalance: {error}");
    }
}

pub struct Member {
    consumer: Arc<BaseConsumer<Inbox>>,
    cluster: Cluster,
    instance_id: Option<String>,
}

impl Member {
    /// `bell` rings when there is something to poll. Nothing is joined before [`Member::subscribe`].
    pub fn new(settings: &Settings, group: &str, bell: Bell) -> Result<Self> {
        let mut consumer: BaseConsumer<Inbox> = settings.member(group).create_with_context(Inbox::default())?;
        consumer.set_nonempty_callback(move || bell.ring());
        let consumer = Arc::new(consumer);
        Ok(Self {
            cluster: Cluster::new(consumer.clone(), settings, group),
            consumer,
            instance_id: settings.instance_id().cloned(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn subscribe(&self, topics: &[&str]) -> Result<()> {
        if topics.is_empty() {
            self.consumer.unsubscribe();
            return Ok(());
        }
        Ok(self.consumer.subscribe(topics)?)
    }

    pub fn has_events(&self) -> bool {
        group::pending_events(self.consumer.client().native_client()) > 0
    }

    /// Also tells the client that we are alive, so it must be called even when nothing is pending.
    pub fn poll(&self) -> Vec<GroupEvent> {
        // Errors that come out here were logged by the context on their way.
        self.consumer.poll(Duration::ZERO);
        let mut events = self.consumer.context().with(mem::take);
        events.extend(self.consumer.client().fatal_error().map(|(code, reason)| {
            GroupEvent::Fatal(match (code, &self.instance_id) {
                (Code::FencedInstanceId | Code::UnreleasedInstanceId, Some(id)) => {
                    format!("another member of the group has the `group.instance.id` {id:?}; give each replica its own")
                }
                _ => reason,
            })
        }));
        events
    }

    pub fn confirm_revoked(&self) {
        log_refusal(match self.consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => self.consumer.incremental_unassign(&TopicPartitionList::new()),
            _ => self.consumer.unassign(),
        });
    }

    /// Starts a commit, which ends in [`GroupEvent::Committed`]. Returns whether it could.
    pub fn commit(&self, checkpoints: &BTreeMap<Partition, Checkpoint>) -> bool {
        self.cluster.generation().is_some()
            && group::commit(self.consumer.client().native_client(), checkpoints).is_ok()
    }

    /// Starts to leave the group. Keep polling and answering until [`Member::has_left`].
    pub fn leave(&self) {
        log_refusal(self.consumer.close_queue());
    }

    pub fn has_left(&self) -> bool {
        self.consumer.closed()
    }
}
