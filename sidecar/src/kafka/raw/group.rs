//! Commits that do not block, and proof of membership.

use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;

use super::{Error, Owned, Queue, Result, list, text};
use crate::offsets::checkpoint::Checkpoint;
use crate::record::Partition;

/// Panics unless `member` has a group.
fn with_queue<T>(member: &NativeClient, action: impl FnOnce(&Queue) -> T) -> T {
    // SAFETY: the handle is ours to destroy, and is dropped while `member` is still borrowed.
    action(&unsafe { Queue::adopt(sys::rd_kafka_queue_get_consumer(member.ptr())) })
}

/// How many events wait for `poll`, which does not say when it has served the last.
pub fn pending_events(member: &NativeClient) -> usize {
    with_queue(member, Queue::len)
}

/// Starts a commit. Its outcome reaches the consumer's `commit_callback`.
pub fn commit<'a>(
    member: &NativeClient,
    checkpoints: impl IntoIterator<Item = (&'a Partition, &'a Checkpoint)>,
) -> Result<()> {
    let offsets = list::tagged(checkpoints);
    // SAFETY: the client, the list and the queue are valid, and the list is copied.
    with_queue(member, |queue| unsafe {
        Error::check(sys::rd_kafka_commit_queue(member.ptr(), offsets.ptr(), queue.get(), None, ptr::null_mut()))
    })
}

/// A member's id and generation at one moment. The broker refuses offsets sent with an outdated one.
pub struct Generation(pub(super) Owned<sys::rd_kafka_consumer_group_metadata_t>);

impl Generation {
    pub fn member_id(&self) -> String {
        // SAFETY: the metadata is valid, and holds the id as a C string.
        unsafe { text(sys::rd_kafka_consumer_group_metadata_member_id(self.0.get())) }
    }
}

/// `None` between generations: the broker would take such a commit from anyone.
pub fn generation(member: &NativeClient) -> Option<Generation> {
    // SAFETY: the client is valid. The metadata is a copy, ours to destroy, that does not refer to it.
    unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(member.ptr());
        let metadata =
            (!metadata.is_null()).then(|| Owned::new(metadata, sys::rd_kafka_consumer_group_metadata_destroy))?;
        (sys::rd_kafka_consumer_group_metadata_generation_id(metadata.get()) > 0).then_some(Generation(metadata))
    }
}
