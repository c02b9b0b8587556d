//! Reads chosen partitions into one queue, and drains that many records at a time.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use crossbeam_channel::Receiver;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as sys, rd_kafka_message_t as Message};
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::message::{Fetched, Run, failure};
use super::turnstile::Turnstile;
use super::{Error, Queue, Result, Topic, list, serve_events};
use crate::flow::gauge::{self, Gauge, Traffic};
use crate::kafka::context::Logged;
use crate::kafka::settings::Settings;
use crate::record::{Partition, Position};
use crate::threads::{self, Bell};

/// Records taken from the queue at a time: few enough to be in the CPU's cache when they are freed.
const CHUNK: usize = 512;
/// What librdkafka and the packed columns take for each record.
const RECORD_OVERHEAD: usize = 330;
/// For the fetches of a client that only looks something up.
const SMALL_ROOM: usize = 4 << 20;

pub struct Fetcher {
    // Fields drop in this order: librdkafka's objects before their client, and what it calls after it.
    /// Each started partition has the handle of its own queue.
    topics: HashMap<Arc<str>, (HashMap<i32, Queue>, Topic)>,
    records: Queue,
    events: Queue,
    client: Client<Logged>,
    turnstile: Box<Turnstile>,
    bell: Box<Bell>,
    settings: Settings,
    room: usize,
    gauge: Gauge,
    /// Since the gauge was last told.
    traffic: Traffic,
}

impl Fetcher {
    /// `bell` rings when there is something to drain after there was nothing. Fetches take about `room` bytes at most.
    pub fn new(settings: &Settings, room: usize, bell: Bell) -> Result<Self> {
        unsafe extern "C" fn ring(_: *mut sys::rd_kafka_t, bell: *mut c_void) {
            // SAFETY: this is the boxed bell below, which outlives the client.
            unsafe { &*bell.cast::<Bell>() }.ring();
        }

        let (config, turnstile, bell) = (settings.fetcher(), Box::<Turnstile>::default(), Box::new(bell));
        let native = config.create_native_config()?;
        // SAFETY: the configuration and then the client are valid, and the order of the fields keeps the client,
        // the turnstile and the bell alive for long enough. `drop` takes the turnstile's queue back.
        unsafe {
            turnstile.attach(&native);
            sys::rd_kafka_conf_set_events(native.ptr(), sys::RD_KAFKA_EVENT_ERROR);
            let client = Client::new(&config, native, RDKafkaType::RD_KAFKA_CONSUMER, Logged)?;
            let [records, watched] = [(); 2].map(|()| Queue::adopt(sys::rd_kafka_queue_new(client.native_ptr())));
            sys::rd_kafka_queue_cb_event_enable(records.get(), Some(ring), (&raw const *bell).cast_mut().cast());
            // A queue that forwards has the length of its destination.
            sys::rd_kafka_queue_forward(watched.get(), records.get());
            turnstile.watch(Some(watched));
            if !settings.fixes_fetch_size() {
                turnstile.begin_with(client.native_ptr(), gauge::SMALLEST);
            }
            let events = Queue::adopt(sys::rd_kafka_queue_get_main(client.native_ptr()));
            let (settings, gauge, traffic) = (settings.clone(), Gauge::new(room, Instant::now()), Traffic::default());
            Ok(Self {
                topics: HashMap::new(),
                records,
                events,
                client,
                turnstile,
                bell,
                settings,
                room,
                gauge,
                traffic,
            })
        }
    }

    pub fn small(settings: &Settings, bell: Bell) -> Result<Self> {
        Self::new(settings, SMALL_ROOM, bell)
    }

    /// Becomes a new client, with no partition started.
    pub fn renew(&mut self) {
        let new = Self::new(&self.settings, self.room, Bell::clone(&self.bell));
        threads::discard(mem::replace(self, new.expect("these settings made a client before")));
    }

    pub fn round_trip(&self) -> Duration {
        self.gauge.round_trip()
    }

    /// As [`Gauge::take_skipping`].
    pub fn take_skipping(&mut self) -> bool {
        self.gauge.take_skipping()
    }

    /// Call when all is drained: once draining has begun, nothing more is unpacked before this. `wary` keeps fetches small.
    pub fn admit(&mut self, has_room: bool, wary: bool, now: Instant) {
        let started = self.topics.values().map(|(started, _)| started.len()).sum();
        let (replies, sources) = self.turnstile.take_replies(started);
        self.gauge.note(Traffic { replies, crowded: !has_room, ..mem::take(&mut self.traffic) }, sources, now);
        if !self.settings.fixes_fetch_size() {
            self.turnstile.ask_for(self.gauge.bytes(wary));
        }
        self.turnstile.set_open(has_room);
    }

    /// Admits more, and waits for the bell. Returns whether it rang in time.
    pub fn wait(&mut self, bell: &Receiver<()>, deadline: Instant) -> bool {
        self.admit(true, false, Instant::now());
        bell.recv_deadline(deadline).is_ok()
    }

    /// These were drained, but there was no room to keep them.
    pub fn note_dropped(&mut self, records: usize, bytes: usize) {
        self.traffic.dropped += unpacked(records, bytes);
    }

    /// The partition must not be started already.
    pub fn start(&mut self, partition: &Partition, from: Position) -> Result<()> {
        let client = self.client.native_ptr();
        if !self.topics.contains_key(&partition.topic) {
            // SAFETY: the topic is dropped before the client.
            let topic = unsafe { Topic::open(client, &partition.topic) }?;
            self.topics.insert(partition.topic.clone(), (HashMap::new(), topic));
        }
        let (started, topic) = self.topics.get_mut(&partition.topic).expect("opened above");
        // SAFETY: the client, topic, queue and list are valid. A seek with no timeout returns at once.
        unsafe {
            if sys::rd_kafka_consume_start_queue(topic.get(), partition.index, from.offset, self.records.get()) != 0 {
                return Error::check(sys::rd_kafka_last_error());
            }
            let own = sys::rd_kafka_queue_get_partition(client, sys::rd_kafka_topic_name(topic.get()), partition.index);
            started.insert(partition.index, Queue::adopt(own));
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
        let Some((started, topic)) = self.topics.get_mut(&partition.topic) else { return };
        if let Some(own) = started.remove(&partition.index) {
            // SAFETY: the topic and the queues are valid, and the partition was started. No broker is waited for.
            unsafe {
                sys::rd_kafka_consume_stop(topic.get(), partition.index);
                // A fetch that is on its way would stay in the partition's own queue. In ours it is thrown away.
                sys::rd_kafka_queue_forward(own.get(), self.records.get());
            }
        }
        if started.is_empty() {
            self.topics.remove(&partition.topic);
        }
    }

    /// Hands over the next chunk of what has arrived. Returns whether more may be waiting.
    pub fn drain(&mut self, mut visit: impl FnMut(&Partition, Fetched<'_>)) -> bool {
        if self.records.len() == 0 {
            return false;
        }
        self.turnstile.set_open(false);
        let mut pointers = [ptr::null_mut::<Message>(); CHUNK];
        // SAFETY: the queue is valid, the array has room for `CHUNK`, and `&mut self` rules out a second
        // call. The first `count` pointers are then valid and not null, so they can be read as references.
        let messages: &[&Message] = unsafe {
            let count = sys::rd_kafka_consume_batch_queue(self.records.get(), 0, pointers.as_mut_ptr(), CHUNK);
            std::slice::from_raw_parts(pointers.as_ptr().cast(), count.max(0) as usize)
        };
        let (header_bytes, mut bytes) = (Cell::new(0), 0);
        let is_record = |message: &Message| message.err == Code::RD_KAFKA_RESP_ERR_NO_ERROR;
        for run in
            messages.chunk_by(|a, b| (a.rkt, a.partition) == (b.rkt, b.partition) && is_record(a) && is_record(b))
        {
            bytes += run.iter().map(|message| message.key_len + message.len).sum::<usize>();
            if let Some(partition) = self.partition_of(run[0]) {
                let fetched = match run[0].err {
                    Code::RD_KAFKA_RESP_ERR_NO_ERROR => {
                        Fetched::Records(Run { messages: run, header_bytes: &header_bytes })
                    }
                    Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(self.end(&partition, run[0].offset)),
                    _ => failure(run[0]),
                };
                visit(&partition, fetched);
            }
        }
        let count = messages.len();
        self.traffic.unpacked += unpacked(count, bytes + header_bytes.get());
        for &message in &pointers[..count] {
            // SAFETY: each message is ours, and no reference to it is used after this.
            unsafe { sys::rd_kafka_message_destroy(message) };
        }
        count == CHUNK || self.records.len() > 0
    }

    /// Logs what the client has to say.
    pub fn serve_events(&self) {
        serve_events(&self.events, &Logged);
    }

    /// Only the client's position tells the leader epoch of a transaction marker.
    fn end(&self, partition: &Partition, offset: i64) -> Position {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(&partition.topic, partition.index);
        // SAFETY: the client and the list are valid.
        let answers = unsafe {
            sys::rd_kafka_position(self.client.native_ptr(), asked.ptr());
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
        self.turnstile.watch(None);
        let started = self
            .topics
            .iter()
            .flat_map(|(topic, (started, _))| started.keys().map(|&index| Partition::new(topic.clone(), index)));
        for partition in started.collect::<Vec<_>>() {
            self.stop(&partition);
        }
    }
}

/// A record is in librdkafka's buffer and in a batch at once.
fn unpacked(records: usize, bytes: usize) -> usize {
    records * RECORD_OVERHEAD + 2 * bytes
}
