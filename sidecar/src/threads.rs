//! Starting threads, waking them, and ending the process under them.

use std::cell::Cell;
use std::panic::{self, UnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

/// How many calls of [`survive_panics`] are under way.
static SURVIVORS: AtomicUsize = AtomicUsize::new(0);

/// From now on a panic on any thread, a library's too, ends the process, rather than let it live on half-working.
pub fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        if SURVIVORS.load(SeqCst) == 0 || OURS.get() {
            exit(1);
        }
    }));
}

/// For a library call that is known to panic on bad input, on this thread or on its own.
pub fn survive_panics<T>(call: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    SURVIVORS.fetch_add(1, SeqCst);
    let (ours, outcome) = (OURS.replace(false), panic::catch_unwind(call));
    OURS.set(ours);
    SURVIVORS.fetch_sub(1, SeqCst);
    outcome.ok()
}

thread_local! {
    /// Whether [`spawn`] started this thread. Another thread's call of [`survive_panics`] does not excuse it.
    static OURS: Cell<bool> = const { Cell::new(false) };
}

/// Starts a thread in the current log span.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let span = tracing::Span::current();
    let marked = move || {
        OURS.set(true);
        span.in_scope(body);
    };
    thread::Builder::new().name(name.to_owned()).spawn(marked).expect("the system refused a new thread")
}

/// Drops it on another thread. Closing a Kafka client can wait for a broker.
pub fn discard(client: impl Send + 'static) {
    spawn("closer", move || drop(client));
}

/// How long this thread has been on a CPU.
#[allow(unsafe_code)]
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call, which only writes through it.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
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

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;

    /// The test runs itself again, as the process that is to end.
    #[test]
    fn a_panic_on_any_thread_ends_the_process_unless_it_is_expected() {
        if let Ok(place) = env::var("PILLION_TEST_PANIC") {
            exit_on_panic();
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            match &*place {
                "own" => _ = survive_panics(|| spawn("own", || panic!()).join()),
                "library" => _ = thread::spawn(|| panic!()).join(),
                "task" => _ = runtime.block_on(runtime.spawn(async { panic!() })),
                _ => _ = spawn("own", || _ = survive_panics(|| panic!())).join(),
            }
            exit(0);
        }
        for (place, code) in [("own", 1), ("library", 1), ("task", 1), ("expected", 0)] {
            let mut child = Command::new(env::current_exe().unwrap());
            let output = child.arg("a_panic_on_any_thread").env("PILLION_TEST_PANIC", place).output().unwrap();
            assert_eq!(output.status.code(), Some(code), "{place}");
        }
    }
}
