//! Partition lists with leader epochs, and with metadata that need not be text.

use rdkafka::bindings as sys;
use rdkafka::{Offset, TopicPartitionList};

use super::{Error, Result, bytes, items, text};
use crate::offsets::checkpoint::Checkpoint;
use crate::offsets::tag;
use crate::record::{Partition, Position};

pub fn push(list: &mut TopicPartitionList, partition: &Partition, position: Position, metadata: Option<&str>) {
    let mut entry = list.add_partition(&partition.topic, partition.index);
    entry.set_offset(Offset::from_raw(position.offset)).expect("a raw offset is representable");
    if let Some(metadata) = metadata {
        entry.set_metadata(metadata);
    }
    // SAFETY: the list is valid and borrowed exclusively, and its last element was added just now.
    unsafe {
        let last = (*list.ptr()).elems.add(list.count() - 1);
        sys::rd_kafka_topic_partition_set_leader_epoch(last, position.epoch.unwrap_or(-1));
    }
}

/// Offsets to commit, each with its tag.
pub fn tagged<'a>(checkpoints: impl IntoIterator<Item = (&'a Partition, &'a Checkpoint)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, checkpoint) in checkpoints {
        push(&mut list, partition, checkpoint.position, Some(&tag::write(checkpoint)));
    }
    list
}

/// What a reply says about one partition: a negative offset means none.
pub type Entry = (Partition, Result<(Position, Vec<u8>)>);

/// # Safety
/// `entry` is valid.
pub unsafe fn read_entry(entry: &sys::rd_kafka_topic_partition_t) -> Entry {
    // SAFETY: a valid entry has a topic name, and `metadata_size` bytes of metadata or null.
    unsafe {
        let epoch = Some(sys::rd_kafka_topic_partition_get_leader_epoch(entry)).filter(|&epoch| epoch >= 0);
        let metadata = bytes(entry.metadata, entry.metadata_size).unwrap_or_default().to_vec();
        let found = Error::check(entry.err).map(|()| (Position { offset: entry.offset, epoch }, metadata));
        (Partition::new(text(entry.topic), entry.partition), found)
    }
}

/// # Safety
/// `list` is null or valid.
pub unsafe fn read(list: *const sys::rd_kafka_topic_partition_list_t) -> Vec<Entry> {
    // SAFETY: a valid list has `cnt` valid elements.
    unsafe {
        let entries = list.as_ref().and_then(|list| items(list.elems, list.cnt as usize));
        entries.unwrap_or_default().iter().map(|entry| read_entry(entry)).collect()
    }
}
