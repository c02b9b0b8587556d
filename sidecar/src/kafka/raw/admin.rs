//! Admin requests, each a blocking call.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaAdminOp as Op;
use rdkafka::{Offset, TopicPartitionList};

use super::{Error, Owned, Queue, Result, c_string, items, list, millis, text};
use crate::offsets::checkpoint::TopicId;
use crate::offsets::origin::TopicShape;
use crate::offsets::tag::Commit;
use crate::record::Partition;
use crate::steer::view::Owner;

pub const TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that librdkafka takes.
const NO_TIMEOUT: Duration = Duration::from_hours(1);

/// Sends a request and reads its reply. `send` gets valid options and a valid queue.
/// `read` gets the reply's event, valid and free of a request-level error.
/// With `patience`, librdkafka is left to go on trying after that, until its client is dropped.
fn call<T>(
    client: &NativeClient,
    op: Op,
    patience: Option<Duration>,
    send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t) -> Result<()>,
    read: impl FnOnce(*mut sys::rd_kafka_event_t) -> Result<T>,
) -> Result<T> {
    // SAFETY: `client` is borrowed for longer than these objects live, and each is ours to destroy.
    unsafe {
        let options = Owned::new(sys::rd_kafka_AdminOptions_new(client.ptr(), op), sys::rd_kafka_AdminOptions_destroy);
        let queue = Queue::adopt(sys::rd_kafka_queue_new(client.ptr()));
        Error::check(sys::rd_kafka_AdminOptions_set_request_timeout(
            options.get(),
            millis(if patience.is_some() { NO_TIMEOUT } else { TIMEOUT }),
            ptr::null_mut(),
            0,
        ))?;
        send(options.get(), queue.get())?;
        let event = sys::rd_kafka_queue_poll(queue.get(), millis(patience.unwrap_or(TIMEOUT * 2)));
        if event.is_null() {
            return Err(Error::new(RDKafkaErrorCode::OperationTimedOut, "timed out"));
        }
        let event = Owned::new(event, sys::rd_kafka_event_destroy);
        Error::check(sys::rd_kafka_event_error(event.get()))
            .map_err(|error| Error::new(error.code, text(sys::rd_kafka_event_error_string(event.get()))))?;
        read(event.get())
    }
}

/// # Safety
/// `getter` returns an array that lasts for `'a`, and writes its length.
unsafe fn array<'a, T>(getter: impl FnOnce(&mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut length = 0;
    let pointer = getter(&mut length);
    // SAFETY: the caller vouches for what `getter` gave.
    unsafe { items(pointer, length) }.unwrap_or_default()
}

pub fn describe_topics(client: &NativeClient, names: &[&str]) -> Result<BTreeMap<String, Result<TopicShape>>> {
    let names = names.iter().map(|name| c_string(name)).collect::<Result<Vec<_>>>()?;
    let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the names outlive the call, which copies the collection.
    let send = |options: *mut _, queue| unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy);
        sys::rd_kafka_DescribeTopics(client.ptr(), topics.get(), options, queue);
        Ok(())
    };
    // SAFETY: everything read here belongs to the event, and is copied out of it.
    let read = |event: *mut sys::rd_kafka_event_t| unsafe {
        let result = sys::rd_kafka_event_DescribeTopics_result(event);
        let described =
            array(|length| sys::rd_kafka_DescribeTopics_result_topics(result, length)).iter().map(|&topic| {
                let shape = Error::check_borrowed(sys::rd_kafka_TopicDescription_error(topic)).map(|()| {
                    let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                    let high = sys::rd_kafka_Uuid_most_significant_bits(id) as u64;
                    let id = TopicId::from_u64_pair(high, sys::rd_kafka_Uuid_least_significant_bits(id) as u64);
                    let partitions = array(|length| sys::rd_kafka_TopicDescription_partitions(topic, length)).len();
                    TopicShape { id: Some(id).filter(|id| !id.is_nil()), partitions: partitions as i32 }
                });
                (text(sys::rd_kafka_TopicDescription_name(topic)), shape)
            });
        Ok(described.collect())
    };
    call(client, Op::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, None, send, read)
}

/// `at` is the log's beginning, its high watermark, or a time given as an offset. A time past the last record gives -1.
/// With `committed`, the log ends where its first open transaction begins.
pub fn list_offsets(
    client: &NativeClient,
    partitions: &[Partition],
    at: Offset,
    committed: bool,
) -> Result<BTreeMap<Partition, Result<i64>>> {
    let mut wanted = TopicPartitionList::new();
    for partition in partitions {
        wanted.add_partition_offset(&partition.topic, partition.index, at)?;
    }
    // SAFETY: the list outlives the call, which copies it.
    let send = |options: *mut _, queue| unsafe {
        use sys::rd_kafka_IsolationLevel_t::*;
        let level =
            if committed { RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED } else { RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED };
        Error::check_owned(sys::rd_kafka_AdminOptions_set_isolation_level(options, level))?;
        sys::rd_kafka_ListOffsets(client.ptr(), wanted.ptr(), options, queue);
        Ok(())
    };
    // SAFETY: everything read here belongs to the event, and is copied out of it.
    let read = |event: *mut sys::rd_kafka_event_t| unsafe {
        let result = sys::rd_kafka_event_ListOffsets_result(event);
        let infos = array(|length| sys::rd_kafka_ListOffsets_result_infos(result, length));
        let entries =
            infos.iter().map(|&info| list::read_entry(&*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(info)));
        Ok(entries.map(|(partition, found)| (partition, found.map(|(position, _)| position.offset))).collect())
    };
    call(client, Op::RD_KAFKA_ADMIN_OP_LISTOFFSETS, None, send, read)
}

/// With `stable`, a partition whose offset is in an open transaction gives an error.
pub fn list_commits(
    client: &NativeClient,
    group: &str,
    partitions: &[Partition],
    stable: bool,
    patience: Duration,
) -> Result<BTreeMap<Partition, Result<Option<Commit>>>> {
    let group = c_string(group)?;
    let mut wanted = TopicPartitionList::new();
    for partition in partitions {
        wanted.add_partition(&partition.topic, partition.index);
    }
    // SAFETY: the name and the list outlive the call, which copies the request.
    let send = |options: *mut _, queue| unsafe {
        Error::check_owned(sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, stable.into()))?;
        let request = sys::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), wanted.ptr());
        let request = Owned::new(request, sys::rd_kafka_ListConsumerGroupOffsets_destroy);
        sys::rd_kafka_ListConsumerGroupOffsets(client.ptr(), &mut request.get(), 1, options, queue);
        Ok(())
    };
    // SAFETY: everything read here belongs to the event, and is copied out of it.
    let read = |event: *mut sys::rd_kafka_event_t| unsafe {
        let result = sys::rd_kafka_event_ListConsumerGroupOffsets_result(event);
        let mut commits = BTreeMap::new();
        for &group in array(|length| sys::rd_kafka_ListConsumerGroupOffsets_result_groups(result, length)) {
            Error::check_borrowed(sys::rd_kafka_group_result_error(group))?;
            for (partition, found) in list::read(sys::rd_kafka_group_result_partitions(group)) {
                let commit = found.map(|(position, tag)| (position.offset >= 0).then(|| Commit::read(position, &tag)));
                commits.insert(partition, commit);
            }
        }
        Ok(commits)
    };
    call(client, Op::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, Some(patience), send, read)
}

/// A live member of a group.
pub struct GroupMember {
    pub owner: Owner,
    pub client_id: String,
    pub partitions: Vec<Partition>,
}

pub fn group_members(client: &NativeClient, group: &str, patience: Duration) -> Result<Vec<GroupMember>> {
    let group = c_string(group)?;
    // SAFETY: the name outlives the call, which copies it.
    let send = |options: *mut _, queue| unsafe {
        sys::rd_kafka_DescribeConsumerGroups(client.ptr(), &mut group.as_ptr(), 1, options, queue);
        Ok(())
    };
    // SAFETY: everything read here belongs to the event, and is copied out of it.
    let read = |event: *mut sys::rd_kafka_event_t| unsafe {
        let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event);
        let mut members = Vec::new();
        for &group in array(|length| sys::rd_kafka_DescribeConsumerGroups_result_groups(result, length)) {
            Error::check_borrowed(sys::rd_kafka_ConsumerGroupDescription_error(group))?;
            members.extend((0..sys::rd_kafka_ConsumerGroupDescription_member_count(group)).map(|index| {
                let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                let id = text(sys::rd_kafka_MemberDescription_consumer_id(member));
                let host = text(sys::rd_kafka_MemberDescription_host(member)).trim_start_matches('/').to_owned();
                let assigned =
                    sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(member));
                GroupMember {
                    owner: Owner { id, host },
                    client_id: text(sys::rd_kafka_MemberDescription_client_id(member)),
                    partitions: list::read(assigned).into_iter().map(|(partition, _)| partition).collect(),
                }
            }));
        }
        Ok(members)
    };
    call(client, Op::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, Some(patience), send, read)
}

/// Creates a topic of one partition, with the broker's default number of replicas.
pub fn create_topic(client: &NativeClient, name: &str, settings: &[(&CStr, &CStr)]) -> Result<()> {
    let name = c_string(name)?;
    // SAFETY: the strings outlive the calls, which copy them. The counts are legal, so a topic is returned.
    let send = |options: *mut _, queue| unsafe {
        let topic = sys::rd_kafka_NewTopic_new(name.as_ptr(), 1, -1, ptr::null_mut(), 0);
        let topic = Owned::new(topic, sys::rd_kafka_NewTopic_destroy);
        for (key, value) in settings {
            Error::check(sys::rd_kafka_NewTopic_set_config(topic.get(), key.as_ptr(), value.as_ptr()))?;
        }
        sys::rd_kafka_CreateTopics(client.ptr(), &mut topic.get(), 1, options, queue);
        Ok(())
    };
    // SAFETY: everything read here belongs to the event, and is copied out of it.
    let read = |event: *mut sys::rd_kafka_event_t| unsafe {
        let result = sys::rd_kafka_event_CreateTopics_result(event);
        array(|length| sys::rd_kafka_CreateTopics_result_topics(result, length))
            .iter()
            .try_for_each(|&topic| Error::check(sys::rd_kafka_topic_result_error(topic)))
    };
    call(client, Op::RD_KAFKA_ADMIN_OP_CREATETOPICS, None, send, read)
}
