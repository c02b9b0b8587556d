//! A producer that hears only of failures: after a flush, whatever did not fail was acknowledged.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, ptr};

use pillion_sdk::packed::Headers;
use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Kind, rd_kafka_vu_s__bindgen_ty_1 as Value};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{Producer as _, ProducerContext, ThreadedProducer};

use super::group::Generation;
use super::{Error, Result, Topic, list, millis, set_live};
use crate::kafka::context::Watchful;
use crate::kafka::settings::Settings;
use crate::offsets::checkpoint::Checkpoint;
use crate::record::Partition;
use crate::threads;

/// Longer than a transaction lasts by default, so that running into it means the broker is away.
const TIMEOUT: Duration = Duration::from_secs(10);

/// For each connection. Idempotence allows five for each partition, and librdkafka keeps to that by itself. It also
/// starts with five for a whole connection, and since a request holds one partition, 100 would take 20 round trips.
const MAX_REQUESTS: usize = 1000;

pub struct Outgoing<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
    /// Milliseconds since 1970. Without one, the time of sending.
    pub timestamp: Option<i64>,
    /// Comes back in [`Undelivered`].
    pub token: usize,
}

/// For each token, why one of its records was not delivered.
pub type Undelivered = BTreeMap<usize, Error>;

#[derive(Default)]
struct Failures {
    undelivered: Mutex<Undelivered>,
    /// The sizes of the two smallest records that were refused as too large.
    too_large: Mutex<Vec<usize>>,
    end_unanswered: AtomicBool,
    watchful: Watchful,
}

impl ClientContext for Failures {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // librdkafka's own errors, such as a lost connection or a timeout, are those whose name starts with "_".
        if facility == "ENDTXN" && message.contains("EndTxn returned _") {
            self.end_unanswered.store(true, Relaxed);
        }
        self.watchful.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.watchful.error(error, reason);
    }
}

impl Failures {
    fn lock(&self) -> MutexGuard<'_, Undelivered> {
        self.undelivered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProducerContext for Failures {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, token: usize) {
        let Err((error, record)) = result else { return };
        self.lock().entry(token).or_insert_with(|| error.clone().into());
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::MessageSizeTooLarge) {
            let mut sizes = self.too_large.lock().unwrap_or_else(PoisonError::into_inner);
            sizes.push(record.key_len() + record.payload_len());
            sizes.sort_unstable();
            sizes.truncate(2);
        }
    }
}

/// A topic that [`Producer::topic`] opened.
#[derive(Clone, Copy)]
pub struct TopicHandle(usize);

pub struct Producer {
    // Fields drop in this order: the topics before their client.
    topics: Vec<Topic>,
    names: HashMap<String, TopicHandle>,
    arguments: Vec<sys::rd_kafka_vu_t>,
    producer: ThreadedProducer<Failures>,
}

// SAFETY: the pointers in `arguments` are followed only during the call that wrote them.
unsafe impl Send for Producer {}

impl Producer {
    pub fn new(settings: &Settings, transactional_id: Option<&str>) -> Result<Self> {
        let producer: ThreadedProducer<Failures> =
            settings.producer(transactional_id).create_with_context(Failures::default())?;
        if !settings.limits_requests() {
            // SAFETY: the client is valid, the setting is a number, and no other thread has the client yet.
            unsafe { set_live(producer.client().native_ptr(), c"max.in.flight", MAX_REQUESTS) };
        }
        Ok(Self { topics: Vec::new(), names: HashMap::new(), arguments: Vec::new(), producer })
    }

    /// Fails unless the topic exists, or the broker creates it on request.
    pub fn check_topic(&self, name: &str) -> Result<()> {
        let metadata = self.producer.client().fetch_metadata(Some(name), TIMEOUT)?;
        metadata.topics().iter().filter_map(|topic| topic.error()).try_for_each(Error::check)
    }

    pub fn topic(&mut self, name: &str) -> Result<TopicHandle> {
        if let Some(&handle) = self.names.get(name) {
            return Ok(handle);
        }
        // SAFETY: the topic is dropped before the client.
        self.topics.push(unsafe { Topic::open(self.client(), name) }?);
        Ok(*self.names.entry(name.to_owned()).or_insert(TopicHandle(self.topics.len() - 1)))
    }

    /// Queues a copy of the record, waiting for room if need be.
    #[inline]
    pub fn send(&mut self, topic: TopicHandle, record: Outgoing<'_>) -> Result<()> {
        let start = |field: Option<&[u8]>| field.map_or(ptr::null(), <[u8]>::as_ptr).cast::<c_void>();
        let memory = |field: Option<&[u8]>| Value {
            mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                ptr: start(field).cast_mut(),
                size: field.map_or(0, <[u8]>::len),
            },
        };
        let argument = |vtype: Kind, u: Value| sys::rd_kafka_vu_t { vtype, u };
        self.arguments.clear();
        self.arguments.extend([
            argument(Kind::RD_KAFKA_VTYPE_RKT, Value { rkt: self.topics[topic.0].get() }),
            argument(Kind::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: sys::RD_KAFKA_MSG_F_COPY }),
            argument(Kind::RD_KAFKA_VTYPE_KEY, memory(record.key)),
            argument(Kind::RD_KAFKA_VTYPE_VALUE, memory(record.value)),
            argument(Kind::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: record.timestamp.unwrap_or(0) }),
            argument(Kind::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: ptr::without_provenance_mut(record.token) }),
        ]);
        // SAFETY: each argument holds the member of the union that its kind names, and its bytes are
        // borrowed for this call, which copies them. librdkafka takes the headers over only on success.
        unsafe {
            let mut headers = ptr::null_mut();
            if !record.headers.is_empty() {
                headers = sys::rd_kafka_headers_new(4);
                for (name, value) in record.headers {
                    let length = value.map_or(0, <[u8]>::len) as isize;
                    sys::rd_kafka_header_add(headers, name.as_ptr().cast(), name.len() as isize, start(value), length);
                }
                self.arguments.push(argument(Kind::RD_KAFKA_VTYPE_HEADERS, Value { headers }));
            }
            loop {
                match Error::check_owned(sys::rd_kafka_produceva(
                    self.client(),
                    self.arguments.as_ptr(),
                    self.arguments.len(),
                )) {
                    Err(error) if error.code == RDKafkaErrorCode::QueueFull => _ = self.flush(Duration::from_millis(5)),
                    Err(error) if !headers.is_null() => {
                        sys::rd_kafka_headers_destroy(headers);
                        return Err(error);
                    }
                    outcome => return outcome,
                }
            }
        }
    }

    /// Sends at once what is queued. Returns whether every record has been acknowledged or has failed.
    pub fn flush(&self, timeout: Duration) -> bool {
        // SAFETY: the client is valid. The crate's own `flush` would sleep in steps of 100 ms.
        Error::check(unsafe { sys::rd_kafka_flush(self.client(), millis(timeout)) }).is_ok()
    }

    /// Fails if any record has, since [`Producer::take_undelivered`].
    pub fn check_delivered(&self) -> Result<()> {
        self.producer.context().lock().values().next().cloned().map_or(Ok(()), Err)
    }

    pub fn take_undelivered(&self) -> Undelivered {
        mem::take(&mut self.producer.context().lock())
    }

    /// The least that a batch of several records weighed, if such a one may have been refused as too large.
    pub fn least_refused_batch(&self) -> Option<usize> {
        let sizes = self.producer.context().too_large.lock().unwrap_or_else(PoisonError::into_inner);
        (sizes.len() == 2).then(|| sizes.iter().sum())
    }

    /// Whether another producer has taken its transactional id, or the broker has ended its transaction.
    pub fn is_fenced(&self) -> bool {
        self.producer.client().fatal_error().is_some_and(|(code, _)| code == RDKafkaErrorCode::Fenced)
    }

    /// Whether a request to end a transaction went unanswered. It may still arrive, and would end the next one.
    pub fn has_stray_end(&self) -> bool {
        // The line may still be waiting for the polling thread.
        (0..self.producer.in_flight_count()).for_each(|_| self.producer.poll(Duration::ZERO));
        self.producer.context().end_unanswered.load(Relaxed)
    }

    pub fn has_lost_cluster(&self) -> bool {
        self.producer.context().watchful.has_lost_cluster()
    }

    /// Fences earlier producers with the same id, and settles the transaction that they left open.
    pub fn init_transactions(&self) -> Result<()> {
        self.producer.init_transactions(TIMEOUT)?;
        self.producer.context().watchful.forgive();
        Ok(())
    }

    pub fn begin(&self) -> Result<()> {
        Ok(self.producer.begin_transaction()?)
    }

    pub fn send_offsets<'a>(
        &self,
        checkpoints: impl IntoIterator<Item = (&'a Partition, &'a Checkpoint)>,
        generation: Generation,
    ) -> Result<()> {
        let (offsets, producer) = (list::tagged(checkpoints), self.producer.clone());
        let (done, outcome) = crossbeam_channel::bounded(1);
        // librdkafka overlooks the timeout while it waits for a coordinator that is gone, until some other
        // connection changes. So the call has a thread of its own, which can be left behind.
        threads::spawn("offsets", move || {
            let (client, generation) = (producer.client().native_ptr(), generation);
            // SAFETY: this thread keeps the client, the list and the metadata alive, and the error is ours.
            let _ = done.send(unsafe {
                let timeout = millis(TIMEOUT);
                Error::check_owned(sys::rd_kafka_send_offsets_to_transaction(
                    client,
                    offsets.ptr(),
                    generation.0.get(),
                    timeout,
                ))
            });
        });
        let unanswered =
            |_| Err(Error::new(RDKafkaErrorCode::OperationTimedOut, "the group's coordinator does not answer"));
        outcome.recv_timeout(TIMEOUT).unwrap_or_else(unanswered)
    }

    pub fn commit(&self) -> Result<()> {
        Ok(self.producer.commit_transaction(TIMEOUT)?)
    }

    pub fn abort(&self) -> Result<()> {
        Ok(self.producer.abort_transaction(TIMEOUT)?)
    }

    fn client(&self) -> *mut sys::rd_kafka_t {
        self.producer.client().native_ptr()
    }
}
