//! The parts of librdkafka that the `rdkafka` crate does not reach, behind safe types.
//! No pointer leaves this module.

pub mod admin;
pub mod fetch;
pub mod group;
mod list;
pub mod message;
pub mod mock;
pub mod produce;
mod turnstile;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel as Level;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, bindings as sys};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub code: RDKafkaErrorCode,
    pub text: String,
}

impl Error {
    pub fn new(code: RDKafkaErrorCode, text: impl Into<String>) -> Self {
        let text: String = text.into();
        // librdkafka leaves some of its messages at the colon.
        Self { code, text: if text.is_empty() || text.ends_with(": ") { format!("{text}{code}") } else { text } }
    }

    /// A failure that librdkafka has no code for.
    pub fn other(text: impl Into<String>) -> Self {
        Self::new(RDKafkaErrorCode::Fail, text)
    }

    fn check(code: RDKafkaRespErr) -> Result<()> {
        match RDKafkaErrorCode::from(code) {
            RDKafkaErrorCode::NoError => Ok(()),
            code => Err(Self::new(code, code.to_string())),
        }
    }

    /// # Safety
    /// `error` is null or valid.
    unsafe fn check_borrowed(error: *const sys::rd_kafka_error_t) -> Result<()> {
        // SAFETY: the caller vouches for `error`, and null is ruled out before it is read.
        unsafe {
            if error.is_null() || Self::check(sys::rd_kafka_error_code(error)).is_ok() {
                return Ok(());
            }
            Err(Self::new(sys::rd_kafka_error_code(error).into(), text(sys::rd_kafka_error_string(error))))
        }
    }

    /// # Safety
    /// `error` is null, or valid and the caller's to destroy.
    unsafe fn check_owned(error: *mut sys::rd_kafka_error_t) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the caller vouches for `error`, and it is destroyed after it has been read.
        unsafe { Self::check_borrowed(Owned::new(error, sys::rd_kafka_error_destroy).get()) }
    }
}

impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Transaction(error) => Self::new(error.code(), error.string()),
            KafkaError::ClientCreation(text) => Self::new(RDKafkaErrorCode::InvalidArgument, text),
            other => Self::new(other.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail), other.to_string()),
        }
    }
}

/// An object of librdkafka's that is ours to destroy.
struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: librdkafka's objects are tied to no thread.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or valid and given up to `destroy`. It is dropped before its client.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Self {
        Self { pointer: NonNull::new(pointer).expect("librdkafka returned no object"), destroy }
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was given this pointer to destroy, and this runs once.
        unsafe { (self.destroy)(self.get()) }
    }
}

type Queue = Owned<sys::rd_kafka_queue_t>;

impl Queue {
    /// # Safety
    /// As for [`Owned::new`].
    unsafe fn adopt(queue: *mut sys::rd_kafka_queue_t) -> Self {
        // SAFETY: the caller's promise is passed on.
        unsafe { Self::new(queue, sys::rd_kafka_queue_destroy) }
    }

    fn len(&self) -> usize {
        // SAFETY: the queue is valid while `self` is.
        unsafe { sys::rd_kafka_queue_length(self.get()) }
    }
}

type Topic = Owned<sys::rd_kafka_topic_t>;

impl Topic {
    /// # Safety
    /// `client` is valid, and outlives the result.
    unsafe fn open(client: *mut sys::rd_kafka_t, name: &str) -> Result<Self> {
        // SAFETY: the caller vouches for `client`. The name is copied, and null asks for default settings.
        unsafe {
            let topic = sys::rd_kafka_topic_new(client, c_string(name)?.as_ptr(), ptr::null_mut());
            if topic.is_null() {
                Error::check(sys::rd_kafka_last_error())?;
            }
            Ok(Self::new(topic, sys::rd_kafka_topic_destroy))
        }
    }
}

/// Changes a number in the configuration of a client that is running.
///
/// # Safety
/// `client` is valid, `name` is a global setting of type `int`, and no other thread is changing a setting.
unsafe fn set_live(client: *mut sys::rd_kafka_t, name: &CStr, number: usize) {
    let text = CString::new(number.to_string()).expect("digits hold no NUL");
    // SAFETY: the live configuration is ordinary heap memory. Setting a number stores one aligned `int` and a flag.
    // librdkafka's threads only load that `int`, so they see the old number or the new.
    unsafe {
        sys::rd_kafka_conf_set(sys::rd_kafka_conf(client).cast_mut(), name.as_ptr(), text.as_ptr(), ptr::null_mut(), 0)
    };
}

/// Passes the log lines and errors of a bare client to `context`.
fn serve_events(events: &Queue, context: &impl ClientContext) {
    // SAFETY: the queue is valid. Each event is ours to destroy, and its texts are copied before that.
    unsafe {
        while let Some(event) = NonNull::new(sys::rd_kafka_queue_poll(events.get(), 0)) {
            let event = Owned::new(event.as_ptr(), sys::rd_kafka_event_destroy);
            let (mut facility, mut message, mut level) = (ptr::null(), ptr::null(), 0);
            if sys::rd_kafka_event_log(event.get(), &mut facility, &mut message, &mut level) == 0 {
                let level = if level <= Level::Warning as c_int { Level::Warning } else { Level::Debug };
                context.log(level, &text(facility), &text(message));
            } else if let Err(error) = Error::check(sys::rd_kafka_event_error(event.get())) {
                context.error(KafkaError::Global(error.code), &text(sys::rd_kafka_event_error_string(event.get())));
            }
        }
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::new(RDKafkaErrorCode::InvalidArgument, "a name holds a NUL character"))
}

fn millis(duration: Duration) -> c_int {
    duration.as_millis().try_into().unwrap_or(c_int::MAX)
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: it is not null, so it is a C string.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `pointer` is null, or points to `length` items that last for `'a`.
#[inline]
unsafe fn items<'a, T>(pointer: *const T, length: usize) -> Option<&'a [T]> {
    // SAFETY: it is not null, so the caller vouches for it.
    (!pointer.is_null()).then(|| unsafe { slice::from_raw_parts(pointer, length) })
}

/// # Safety
/// As for [`items`].
#[inline]
unsafe fn bytes<'a>(pointer: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise is passed on.
    unsafe { items(pointer.cast(), length) }
}
