//! Starting threads, waking them, and ending the process under them.

use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

/// Starts a thread in the current log span. If it panics the process ends, rather than live on half-working.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let span = tracing::Span::current();
    let guarded = move || {
        if panic::catch_unwind(AssertUnwindSafe(|| span.in_scope(body))).is_err() {
            exit(1);
        }
    };
    thread::Builder::new().name(name.to_owned()).spawn(guarded).expect("the system refused a new thread")
}

/// Ends the process without C's exit handlers, which would free OpenSSL under librdkafka's threads.
#[allow(unsafe_code)]
pub fn exit(code: u8) -> ! {
    // SAFETY: `_exit` has no preconditions and does not return.
    unsafe { libc::_exit(code.into()) }
}

/// Wakes a thread. Rings that it has not heard yet count as one.
#[derive(Clone)]
pub struct Bell(Sender<()>);

impl Bell {
    pub fn new() -> (Self, Receiver<()>) {
        let (ring, hear) = crossbeam_channel::bounded(1);
        (Self(ring), hear)
    }

    pub fn ring(&self) {
        let _ = self.0.try_send(());
    }
}
