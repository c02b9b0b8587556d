//! Brings librdkafka's own messages into our log.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use tracing::{debug, warn};

/// An outage is reported by every client at every attempt. Once in a while is enough.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

static LAST_LOGGED: LazyLock<Mutex<HashMap<Option<i32>, Instant>>> = LazyLock::new(Mutex::default);

/// A context that has nothing to do but log.
pub struct Logged;

impl ConsumerContext for Logged {}

impl ClientContext for Logged {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // FAIL repeats what `error` is told. CONFWARN is about settings meant for another of our clients.
        if level as i32 <= RDKafkaLogLevel::Warning as i32 && !matches!(facility, "FAIL" | "CONFWARN") {
            warn!("Kafka client: {message}");
        } else {
            debug!("Kafka client: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let kind = error.rdkafka_error_code().map(|code| code as i32);
        let mut last_logged = LAST_LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
        if last_logged.get(&kind).is_none_or(|logged| logged.elapsed() >= REPEAT_AFTER) {
            last_logged.insert(kind, Instant::now());
            warn!("Kafka client: {reason}");
        } else {
            debug!("Kafka client: {reason}");
        }
    }
}

/// Implements `ClientContext` for a context that logs as [`Logged`] does.
macro_rules! logged {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, message: &str) {
                $crate::kafka::context::Logged.log(level, facility, message);
            }

            fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
                $crate::kafka::context::Logged.error(error, reason);
            }
        }
    };
}
pub(super) use logged;
