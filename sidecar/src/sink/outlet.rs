//! A producer for a pipeline's outputs and dead letters, which waits for its topics and is replaced when it fails.

use std::thread;
use std::time::{Duration, Instant};

use pillion_sdk::packed::Records;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{Answer, Answers};
use crate::config::Topics;
use crate::kafka::{Error, Outgoing, Producer, Result, Settings};
use crate::partition::Report;
use crate::record::Outputs;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a flush may take before it is worth a mention.
const SLOW_FLUSH: Duration = Duration::from_secs(3);
const FAR: Duration = Duration::from_millis(30);

pub struct Outlet {
    pub topics: Topics,
    dead_letters: Option<String>,
    pub settings: Settings,
    transactional_id: Option<String>,
    pub producer: Producer,
    /// The source of the last thing that was sent, and whether that was a dead letter.
    last: (i64, bool),
}

impl Outlet {
    pub fn new(
        topics: Topics,
        dead_letters: Option<String>,
        settings: Settings,
        transactional_id: Option<String>,
    ) -> Result<Self> {
        let producer = Producer::new(&settings, transactional_id.as_deref())?;
        Ok(Self { topics, dead_letters, settings, transactional_id, producer, last: (0, false) })
    }

    pub fn is_transactional(&self) -> bool {
        self.transactional_id.is_some()
    }

    /// Waits until the producer can write.
    pub fn connect(&mut self, answers: &Answers) {
        while let Err(waiting) = self.try_connect() {
            answers(Answer::Waiting(Some(waiting)));
            thread::sleep(RETRY_PAUSE);
        }
        answers(Answer::Waiting(None));
    }

    /// A new producer has no gap in its sequence numbers, and fences whatever the old one still has on its way.
    pub fn reconnect(&mut self, answers: &Answers) {
        self.settings = self.with_smaller_batches().unwrap_or_else(|| self.settings.clone());
        // A copy of our data folder may be using the same id, and the two would fence each other for ever.
        if let (Some(id), true) = (&mut self.transactional_id, self.producer.is_fenced()) {
            id.replace_range(id.len() - 8.., &format!("{:08x}", fastrand::u32(..)));
        }
        self.replace_producer();
        self.connect(answers);
    }

    /// Whether the producer must be replaced before its next transaction, or its next commit.
    pub fn is_worn(&self) -> bool {
        self.is_transactional() && (self.producer.has_stray_end() || self.producer.has_lost_cluster())
    }

    /// `token` comes back with any of them that is not delivered.
    pub fn send_outputs(&mut self, outputs: &Outputs, token: usize) -> Result<()> {
        let mut open = |topic: Option<&String>| topic.map(|topic| self.producer.topic(topic)).transpose();
        let default = open(self.topics.default.as_ref())?;
        let targets =
            outputs.target_names.iter().map(|name| open(self.topics.targets.get(name))).collect::<Result<Vec<_>>>()?;
        for (index, route) in outputs.routes.iter().enumerate() {
            let topic = route.target.map_or(default, |target| targets[target as usize]);
            let timestamp = Some(route.timestamp).filter(|&millis| millis >= 0);
            self.producer.send(
                topic.expect("the worker checked the rules"),
                outgoing(&outputs.records, index, timestamp, token),
            )?;
        }
        self.send_letters(outputs, token)
    }

    pub fn send_letters(&mut self, Outputs { letters, last_source, .. }: &Outputs, token: usize) -> Result<()> {
        self.last = last_source.map_or(self.last, |source| (source, !letters.is_empty()));
        let Some(topic) = self.dead_letters.as_ref().filter(|_| !letters.is_empty()) else { return Ok(()) };
        let topic = self.producer.topic(topic)?;
        // They take the time of sending. With an old record's own, retention could delete one at once.
        (0..letters.len()).try_for_each(|index| self.producer.send(topic, outgoing(letters, index, None, token)))
    }

    /// Waits until all that was sent is acknowledged, or has failed.
    pub fn flush(&self, answers: &Answers) -> Result<()> {
        if !self.producer.flush(SLOW_FLUSH) {
            answers(Answer::Waiting(Some("waiting for Kafka to acknowledge the output".into())));
            while !self.producer.flush(SLOW_FLUSH) {}
            answers(Answer::Waiting(None));
        }
        self.producer.check_delivered()
    }

    /// What to tell a claim that had come to `below` when `error` happened. `own` is why its records failed, if any did.
    pub fn report(&self, error: &Error, own: Option<&Error>, below: i64) -> Report {
        let (source, letter) = self.last;
        match own.filter(|own| is_refusal(own.code) && self.with_smaller_batches().is_none()) {
            Some(refusal) => {
                let what = if letter { "a dead letter" } else { "an output" };
                Report::Refused { reason: format!("Kafka refused {what}: {refusal}"), below, source, letter }
            }
            None => Report::Voided(format!("output was not committed, and its records are read again: {error}")),
        }
    }

    /// A topic's limit is for a batch, and librdkafka does not split one that is over it.
    fn with_smaller_batches(&self) -> Option<Settings> {
        self.settings.with_smaller_batches(self.producer.least_refused_batch()?)
    }

    fn try_connect(&mut self) -> std::result::Result<(), String> {
        self.check_topics()?;
        // Asking again takes one round trip for each, unless it goes over a new connection.
        let mut far = true;
        for _ in 0..3 {
            let began = Instant::now();
            far = far && FAR * self.check_topics()? < began.elapsed();
        }
        if far != self.settings.far {
            let mut settings = self.settings.clone();
            settings.far = far;
            // The user's timeouts may be too short for a far producer's lingering.
            if let Ok(producer) = Producer::new(&settings, self.transactional_id.as_deref()) {
                (self.settings, self.producer) = (settings, producer);
            }
        }
        if self.is_transactional() {
            self.producer.init_transactions().map_err(|error| {
                self.replace_producer();
                format!("waiting to start transactions: {error}")
            })?;
        }
        Ok(())
    }

    /// Returns how many there are.
    fn check_topics(&self) -> std::result::Result<u32, String> {
        let roles = self.topics.all().map(|topic| ("sink's", topic));
        roles.chain(self.dead_letters.iter().map(|topic| ("dead-letter", topic))).try_fold(0, |count, (role, topic)| {
            self.producer.check_topic(topic).map(|()| count + 1).map_err(|error| match error.code {
                Code::UnknownTopicOrPartition => format!("waiting for the {role} topic {topic}, which does not exist"),
                _ => format!("waiting for the {role} topic {topic}: {error}"),
            })
        })
    }

    fn replace_producer(&mut self) {
        let producer = Producer::new(&self.settings, self.transactional_id.as_deref());
        self.producer = producer.expect("these settings made a producer before");
    }
}

#[inline]
fn outgoing(records: &Records, index: usize, timestamp: Option<i64>, token: usize) -> Outgoing<'_> {
    Outgoing { key: records.key(index), value: records.value(index), headers: records.headers(index), timestamp, token }
}

/// Whether sending the same record again would fail the same way.
fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidDifferentRecord
            | Code::InvalidTimestamp
    )
}
