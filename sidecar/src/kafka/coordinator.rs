//! Chooses the client through which the group's coordinator is asked.
//!
//! librdkafka remembers the coordinator for admin requests, and goes on asking it after the role has moved
//! or the connection was retired in an outage. Only a new client forgets.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::client::NativeClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::context::Logged;
use super::{Result, Settings};
use crate::threads;

const MIN_CLIENT_LIFE: Duration = Duration::from_secs(1);

pub struct Coordinator {
    /// With the group's id: without one, librdkafka crashes when it is told of a new coordinator.
    config: ClientConfig,
    /// With the time that it was made. There is none until the first client has failed.
    replacement: Mutex<Option<(Arc<BaseConsumer<Logged>>, Instant)>>,
}

impl Coordinator {
    pub fn new(settings: &Settings, group: &str) -> Self {
        Self { config: settings.member(group), replacement: Mutex::default() }
    }

    pub fn ask<T>(&self, first: &NativeClient, question: impl FnOnce(&NativeClient) -> Result<T>) -> Result<T> {
        let lock = || self.replacement.lock().unwrap_or_else(PoisonError::into_inner);
        let replacement = lock().clone();
        let answer = question(replacement.as_ref().map_or(first, |(client, _)| client.client().native_client()));
        let lost =
            answer.as_ref().is_err_and(|error| matches!(error.code, Code::OperationTimedOut | Code::NotCoordinator));
        let mut current = lock();
        if lost && current.as_ref().is_none_or(|(_, made)| made.elapsed() >= MIN_CLIENT_LIFE) {
            let old = current.replace((Arc::new(self.config.create_with_context(Logged)?), Instant::now()));
            // Closing a client can wait for a broker.
            threads::spawn("closer", move || drop((old, replacement)));
        }
        answer
    }
}
