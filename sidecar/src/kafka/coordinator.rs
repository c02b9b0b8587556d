//! Keeps the client through which the group's coordinator is asked.
//!
//! librdkafka remembers the coordinator for admin requests, and goes on asking it after the role has moved
//! or the connection was retired in an outage. Only a new client forgets. It also uses freed memory if it finds
//! the coordinator after such a request has timed out, so we do the timing, and throw a slow client away.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::client::NativeClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::context::Watchful;
use super::raw::admin::TIMEOUT;
use super::raw::group;
use super::{Result, Settings};
use crate::threads;

const MIN_CLIENT_LIFE: Duration = Duration::from_secs(1);

type Client = Arc<BaseConsumer<Watchful>>;

pub struct Coordinator {
    /// With the group's id: without one, librdkafka crashes when it is told of a new coordinator.
    config: ClientConfig,
    /// With the time that it was made.
    client: Mutex<Option<(Client, Instant)>>,
}

impl Coordinator {
    pub fn new(settings: &Settings, group: &str) -> Self {
        Self { config: settings.member(group), client: Mutex::default() }
    }

    /// `question` gets the client, and how long to wait for it.
    pub fn ask<T>(&self, question: impl FnOnce(&NativeClient, Duration) -> Result<T>) -> Result<T> {
        let (client, made) = self.client()?;
        // A new client needs many round trips before it can ask.
        let answer = question(client.client().native_client(), TIMEOUT + TIMEOUT.saturating_sub(made.elapsed()));
        if answer.is_ok() {
            serve_events(&client);
            client.context().forgive();
        }
        let lost =
            answer.as_ref().is_err_and(|error| matches!(error.code, Code::OperationTimedOut | Code::NotCoordinator));
        if lost && made.elapsed() >= MIN_CLIENT_LIFE {
            let mut current = self.client.lock().unwrap_or_else(PoisonError::into_inner);
            threads::discard((current.take_if(|(current, _)| Arc::ptr_eq(current, &client)), client));
        }
        answer
    }

    fn client(&self) -> Result<(Client, Instant)> {
        let mut current = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let outdated = |(client, made): &mut (Client, Instant)| {
            serve_events(client);
            client.context().has_lost_cluster() && made.elapsed() >= MIN_CLIENT_LIFE
        };
        current.take_if(outdated).into_iter().for_each(threads::discard);
        match &*current {
            Some(client) => Ok(client.clone()),
            None => {
                let client = Arc::new(self.config.create_with_context(Watchful::default())?);
                Ok(current.insert((client, Instant::now())).clone())
            }
        }
    }
}

fn serve_events(client: &Client) {
    for _ in 0..group::pending_events(client.client().native_client()) {
        client.poll(Duration::ZERO);
    }
}
