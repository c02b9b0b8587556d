//! Brings librdkafka's own messages into our log.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tracing::{debug, warn};

use crate::logging::Seldom;

/// An outage is reported by every client at every attempt. Once in a while is enough for each kind of line.
static KINDS: LazyLock<Mutex<HashMap<String, Seldom>>> = LazyLock::new(Mutex::default);

/// A context that has nothing to do but log.
pub struct Logged;

impl ClientContext for Logged {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // FAIL repeats what `error` is told. CONFWARN is about settings meant for another of our clients.
        let serious = level as i32 <= RDKafkaLogLevel::Warning as i32 && !matches!(facility, "FAIL" | "CONFWARN");
        log(serious.then(|| facility.to_owned()), message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        log(Some(format!("{:?}", error.rdkafka_error_code())), reason);
    }
}

/// Also notices that every broker was out of reach. The client then goes on asking coordinators that it has retired.
#[derive(Default)]
pub struct Watchful(AtomicBool);

impl Watchful {
    pub fn has_lost_cluster(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Call when a coordinator has answered: a first address that refuses is reported in the same way.
    pub fn forgive(&self) {
        self.0.store(false, Relaxed);
    }
}

impl ConsumerContext for Watchful {}

impl ClientContext for Watchful {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Logged.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.fetch_or(error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown), Relaxed);
        Logged.error(error, reason);
    }
}

/// A line with no kind is only for debugging.
fn log(kind: Option<String>, message: &str) {
    if kind.is_some_and(|kind| KINDS.lock().unwrap_or_else(PoisonError::into_inner).entry(kind).or_default().is_due()) {
        warn!("Kafka client: {message}");
    } else {
        debug!("Kafka client: {message}");
    }
}
