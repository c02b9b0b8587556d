//! Lets replies to fetches be unpacked only when there is room, and changes the size of the next fetch.
//!
//! librdkafka has no setting for either. Its own queue limits take every partition off the fetch list and put
//! them back in a fixed order, so that under a backlog the first would starve the rest. Here a reply waits on its
//! broker's thread instead, still compressed, in a hook that runs before it is parsed.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, ptr};

use rdkafka::bindings as sys;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::RDKafkaRespErr as Code;

use super::{Queue, set_live};
use crate::flow::gauge::{Replies, Sources};

const FETCH: i16 = 1;

#[derive(Default)]
pub struct Turnstile {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Where records go. Without it, every reply passes.
    records: Option<Queue>,
    closed: bool,
    /// The size of fetches as the client has it, and as it should. There is none where the user has set one.
    asked: Option<usize>,
    wanted: Option<usize>,
    replies: Replies,
    /// The sizes of each broker's last two replies.
    brokers: HashMap<i32, [usize; 2]>,
}

impl Turnstile {
    /// # Safety
    /// `self` stays where it is for as long as the client that is made from `config` lives.
    pub unsafe fn attach(&self, config: &NativeClientConfig) {
        let opaque = ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the configuration is valid, and the caller vouches for `opaque`.
        unsafe { sys::rd_kafka_conf_interceptor_add_on_new(config.ptr(), c"turnstile".as_ptr(), Some(on_new), opaque) };
    }

    /// Replies wait while `records` holds anything. It must be taken back before its client is dropped.
    pub fn watch(&self, records: Option<Queue>) {
        self.state().records = records;
        self.changed.notify_all();
    }

    /// Call when the queue has been drained, too.
    pub fn set_open(&self, open: bool) {
        self.state().closed = !open;
        if open {
            self.changed.notify_all();
        }
    }

    /// The size applies after the next reply.
    pub fn ask_for(&self, bytes: usize) {
        self.state().wanted = Some(bytes);
    }

    /// The size applies at once.
    ///
    /// # Safety
    /// `client` is valid, and is the one that this is attached to.
    pub unsafe fn begin_with(&self, client: *mut sys::rd_kafka_t, bytes: usize) {
        self.ask_for(bytes);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.state().resize(client) }
    }

    /// The replies since this was last called. `partitions` is how many are being fetched.
    pub fn take_replies(&self, partitions: usize) -> (Replies, Sources) {
        let mut state = self.state();
        let recent_bytes = state.brokers.values().map(|[older, newer]| older.max(newer)).sum();
        (mem::take(&mut state.replies), Sources { brokers: state.brokers.len(), partitions, recent_bytes })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn holds_up(&mut self) -> bool {
        self.records.as_ref().is_some_and(|records| self.closed || records.len() > 0)
    }

    /// # Safety
    /// `client` is valid.
    unsafe fn resize(&mut self, client: *mut sys::rd_kafka_t) {
        let Some(bytes) = self.wanted.filter(|_| self.wanted != self.asked) else { return };
        // SAFETY: the caller vouches for `client`, and our lock rules out a second writer.
        unsafe { set_live(client, c"fetch.max.bytes", bytes) };
        self.asked = self.wanted;
    }
}

unsafe extern "C" fn on_new(
    client: *mut sys::rd_kafka_t,
    _: *const sys::rd_kafka_conf_t,
    turnstile: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> Code {
    // SAFETY: this is the one moment at which a client takes hooks.
    unsafe {
        sys::rd_kafka_interceptor_add_on_response_received(client, c"turnstile".as_ptr(), Some(on_reply), turnstile)
    }
}

unsafe extern "C" fn on_reply(
    client: *mut sys::rd_kafka_t,
    _: c_int,
    _: *const c_char,
    broker: i32,
    api: i16,
    _: i16,
    _: i32,
    bytes: usize,
    micros: i64,
    error: Code,
    turnstile: *mut c_void,
) -> Code {
    if api == FETCH && error == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        // SAFETY: this is the pointer that `attach` was promised would outlive the client.
        let turnstile = unsafe { &*turnstile.cast::<Turnstile>() };
        let passed = turnstile.changed.wait_while(turnstile.state(), State::holds_up);
        let mut state = passed.unwrap_or_else(PoisonError::into_inner);
        let asked_bytes = bytes.min(state.asked.unwrap_or(bytes));
        let took = Duration::from_micros(micros.max(0) as u64);
        state.replies =
            state.replies + Replies { count: 1, bytes, asked_bytes, largest: bytes, quickest: Some(took), took };
        let sizes = state.brokers.entry(broker).or_default();
        *sizes = [sizes[1], bytes];
        // SAFETY: librdkafka passes its valid client.
        unsafe { state.resize(client) };
    }
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}
