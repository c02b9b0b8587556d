//! Reads chosen partitions into one queue, and drains that many records at a time.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use pillion_sdk::packed::Records;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as sys, rd_kafka_message_t as Message};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr as Code;

use super::{Error, Queue, Result, Topic, bytes, list, text};
use crate::kafka::context::Logged;
use crate::kafka::settings::Settings;
use crate::offsets::start::Finding;
use crate::record::{Partition, Position, Stamp};
use crate::threads::Bell;

/// Records taken from the queue at a time: few enough to be in the CPU's cache when they are freed.
const CHUNK: usize = 512;

pub enum Fetched<'a> {
    Records(Run<'a>),
    /// Nothing is left to read below this offset.
    End(Position),
    /// librdkafka steps over what it cannot decode, so nothing that follows this may be used.
    Failed {
        code: RDKafkaErrorCode,
        cause: String,
        finding: Option<Finding>,
    },
}

/// Consecutive records of one partition, still in librdkafka's buffers.
pub struct Run<'a>(&'a [&'a Message]);

impl Run<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The bytes of a record's key and value.
    #[inline]
    pub fn size(&self, index: usize) -> usize {
        self.0[index].key_len + self.0[index].len
    }

    #[inline]
    pub fn stamp(&self, index: usize) -> Stamp {
        let message = self.0[index];
        // SAFETY: the message is valid, and the timestamp's type may be left out.
        let (timestamp, epoch) = unsafe {
            (sys::rd_kafka_message_timestamp(message, ptr::null_mut()), sys::rd_kafka_message_leader_epoch(message))
        };
        Stamp { offset: message.offset, timestamp, epoch: (epoch >= 0).then_some(epoch) }
    }

    #[inline]
    pub fn copy(&self, index: usize, into: &mut Records) {
        let message = self.0[index];
        // SAFETY: the message is valid, so its key, value and headers are too, and they are copied at once.
        unsafe {
            into.push(bytes(message.key, message.key_len), bytes(message.payload, message.len));
            if surely_has_no_headers(message) {
                return;
            }
            let mut headers = ptr::null_mut();
            if sys::rd_kafka_message_headers(message, &mut headers) != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
                return;
            }
            for header in 0..sys::rd_kafka_header_cnt(headers) {
                let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
                sys::rd_kafka_header_get_all(headers, header, &mut name, &mut value, &mut length);
                into.push_header(CStr::from_ptr(name).to_bytes(), bytes(value, length));
            }
        }
    }
}

pub struct Fetcher {
    // Fields drop in this order: librdkafka's objects before their client, and the bell after it.
    topics: HashMap<Arc<str>, (Topic, HashSet<i32>)>,
    records: Queue,
    events: Queue,
    consumer: BaseConsumer<Logged>,
    _bell: Box<Bell>,
}

impl Fetcher {
    /// `bell` rings when there is something to drain after there was nothing.
    pub fn new(settings: &Settings, bell: Bell) -> Result<Self> {
        unsafe extern "C" fn ring(_: *mut sys::rd_kafka_t, bell: *mut c_void) {
            // SAFETY: this is the boxed bell below, which outlives the client.
            unsafe { &*bell.cast::<Bell>() }.ring();
        }

        let consumer: BaseConsumer<Logged> = settings.fetcher().create_with_context(Logged)?;
        let (client, bell) = (consumer.client().native_ptr(), Box::new(bell));
        // SAFETY: the client is valid, and the order of the fields keeps it and the bell alive for long enough.
        unsafe {
            let records = Queue::adopt(sys::rd_kafka_queue_new(client));
            sys::rd_kafka_queue_cb_event_enable(records.get(), Some(ring), (&raw const *bell).cast_mut().cast());
            let events = Queue::adopt(sys::rd_kafka_queue_get_main(client));
            Ok(Self { topics: HashMap::new(), records, events, consumer, _bell: bell })
        }
    }

    /// The partition must not be started already.
    pub fn start(&mut self, partition: &Partition, from: Position) -> Result<()> {
        let client = self.consumer.client().native_ptr();
        if !self.topics.contains_key(&partition.topic) {
            // SAFETY: the topic is dropped before the client.
            let topic = unsafe { Topic::open(client, &partition.topic) }?;
            self.topics.insert(partition.topic.clone(), (topic, HashSet::new()));
        }
        let (topic, started) = self.topics.get_mut(&partition.topic).expect("opened above");
        // SAFETY: the client, topic, queue and list are valid. A seek with no timeout returns at once.
        unsafe {
            if sys::rd_kafka_consume_start_queue(topic.get(), partition.index, from.offset, self.records.get()) != 0 {
                return Error::check(sys::rd_kafka_last_error());
            }
            started.insert(partition.index);
            if from.epoch.is_none() {
                return Ok(());
            }
            // Only a seek has the broker check that the log was not truncated below this position.
            let mut seek = TopicPartitionList::new();
            list::push(&mut seek, partition, from, None);
            Error::check_owned(sys::rd_kafka_seek_partitions(client, seek.ptr(), 0))
        }
    }

    /// No record that was fetched before this call is drained after it.
    pub fn stop(&mut self, partition: &Partition) {
        let Some((topic, started)) = self.topics.get_mut(&partition.topic) else { return };
        if started.remove(&partition.index) {
            // SAFETY: the topic is valid and the partition was started. The call does not wait for a broker.
            unsafe { sys::rd_kafka_consume_stop(topic.get(), partition.index) };
        }
        if started.is_empty() {
            self.topics.remove(&partition.topic);
        }
    }

    /// Hands over the next chunk of what has arrived. Returns whether more may be waiting.
    pub fn drain(&mut self, mut visit: impl FnMut(&Partition, Fetched<'_>)) -> bool {
        let mut pointers = [ptr::null_mut::<Message>(); CHUNK];
        // SAFETY: the queue is valid, the array has room for `CHUNK`, and `&mut self` rules out a second
        // call. The first `count` pointers are then valid and not null, so they can be read as references.
        let messages: &[&Message] = unsafe {
            let count = sys::rd_kafka_consume_batch_queue(self.records.get(), 0, pointers.as_mut_ptr(), CHUNK);
            std::slice::from_raw_parts(pointers.as_ptr().cast(), count.max(0) as usize)
        };
        let is_record = |message: &Message| message.err == Code::RD_KAFKA_RESP_ERR_NO_ERROR;
        for run in
            messages.chunk_by(|a, b| (a.rkt, a.partition) == (b.rkt, b.partition) && is_record(a) && is_record(b))
        {
            if let Some(partition) = self.partition_of(run[0]) {
                let fetched = match run[0].err {
                    Code::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Records(Run(run)),
                    Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(self.end(&partition, run[0].offset)),
                    _ => failure(run[0]),
                };
                visit(&partition, fetched);
            }
        }
        let count = messages.len();
        for &message in &pointers[..count] {
            // SAFETY: each message is ours, and no reference to it is used after this.
            unsafe { sys::rd_kafka_message_destroy(message) };
        }
        count == CHUNK || self.records.len() > 0
    }

    /// Logs what the client has to say.
    pub fn serve_events(&self) {
        for _ in 0..self.events.len() {
            self.consumer.poll(Duration::ZERO);
        }
    }

    /// Only the client's position tells the leader epoch of a transaction marker.
    fn end(&self, partition: &Partition, offset: i64) -> Position {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(&partition.topic, partition.index);
        // SAFETY: the client and the list are valid.
        let answers = unsafe {
            sys::rd_kafka_position(self.consumer.client().native_ptr(), asked.ptr());
            list::read(asked.ptr())
        };
        let mut positions = answers.into_iter().filter_map(|(_, answer)| Some(answer.ok()?.0));
        positions.find(|position| position.offset == offset).unwrap_or(Position::at(offset))
    }

    fn partition_of(&self, message: &Message) -> Option<Partition> {
        // SAFETY: a message keeps its topic, and so the name, alive.
        let name =
            (!message.rkt.is_null()).then(|| unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(message.rkt)) })?;
        let (topic, _) = self.topics.get_key_value(name.to_str().ok()?)?;
        Some(Partition::new(topic.clone(), message.partition))
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        let started = self
            .topics
            .iter()
            .flat_map(|(topic, (_, started))| started.iter().map(|&index| Partition::new(topic.clone(), index)));
        for partition in started.collect::<Vec<_>>() {
            self.stop(&partition);
        }
    }
}

/// Asking librdkafka costs an allocation of a kilobyte for each record, even where the answer is none.
#[inline]
fn surely_has_no_headers(message: &Message) -> bool {
    // SAFETY: only records of format 2 have a leader epoch. librdkafka leaves their value in the buffer
    // that it arrived in, and the format, which the broker enforces, has the count of headers follow it.
    unsafe {
        message.len > 0
            && sys::rd_kafka_message_leader_epoch(message) >= 0
            && message.payload.cast::<u8>().add(message.len).read() == 0
    }
}

fn failure(message: &Message) -> Fetched<'static> {
    // SAFETY: the message is valid, and both calls return C strings.
    let (cause, truncation) = unsafe {
        (
            text(sys::rd_kafka_message_errstr(message)),
            text(sys::rd_kafka_err2str(Code::RD_KAFKA_RESP_ERR__LOG_TRUNCATION)),
        )
    };
    // Truncation has the same code as an offset out of range. Only the text tells them apart, and says where it is.
    let diverged = cause.split_once("broker end offset is ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let finding = cause.contains(&truncation).then_some(Finding::Truncated(diverged.filter(|&offset| offset >= 0)));
    Fetched::Failed { code: message.err.into(), cause, finding }
}
