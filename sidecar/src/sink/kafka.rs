//! Writes to Kafka in rounds that cover every partition. Under exactly-once a round is a transaction
//! that also commits the offsets; otherwise it is a flush.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{Answer, Answers, Request, Rules, Sink, Unit};
use crate::config::Topics;
use crate::kafka::{Cluster, Error, Outgoing, Producer, Result, Settings};
use crate::lease::Lease;
use crate::offsets::checkpoint::{Checkpoint, ClaimId};
use crate::partition::Report;

const MAX_ROUND: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a flush may take before it is worth a mention.
const SLOW_FLUSH: Duration = Duration::from_secs(3);

pub struct KafkaSink {
    topics: Topics,
    settings: Settings,
    cluster: Cluster,
    transactional_id: Option<String>,
    producer: Producer,
    round: Round,
}

/// What has been sent since the last commit.
#[derive(Default)]
struct Round {
    /// Each claim and how far it has come. Its index is the token on its records.
    claims: Vec<(Lease, Checkpoint)>,
    last_source: i64,
    tokens: HashMap<ClaimId, usize>,
    releases: Vec<Lease>,
    deadline: Option<Instant>,
    idle: bool,
}

impl Round {
    fn is_due(&self, more_queued: bool) -> bool {
        let awaited = self.idle || !self.releases.is_empty();
        (awaited && !more_queued) || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

impl Sink for KafkaSink {
    fn is_transactional(&self) -> bool {
        self.transactional_id.is_some()
    }

    fn rules(&self) -> Rules {
        Rules::Kafka { topics: self.topics.clone(), max_message_bytes: self.settings.max_message_bytes() }
    }

    fn run(mut self: Box<Self>, requests: Receiver<Request>, answers: Answers) {
        self.connect(&answers);
        loop {
            let request = match self.round.deadline {
                Some(deadline) => requests.recv_deadline(deadline),
                None => requests.recv().map_err(RecvTimeoutError::from),
            };
            let mut outcome = Ok(());
            match request {
                Ok(Request::Claim(lease)) => answers(Answer::Reports(vec![(lease, Report::Opened(None))])),
                Ok(Request::Take(unit)) if unit.alone => {
                    self.end_round(Ok(()), &answers);
                    if !unit.lease.is_cancelled() {
                        let sent = self.send(*unit);
                        self.end_round(sent, &answers);
                    }
                }
                Ok(Request::Take(unit)) if !unit.lease.is_cancelled() => outcome = self.send(*unit),
                Ok(Request::Release(lease)) => self.round.releases.push(lease),
                Ok(Request::Idle) => self.round.idle = true,
                Ok(Request::Take(_)) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if outcome.is_err() || self.round.is_due(!requests.is_empty()) {
                self.end_round(outcome, &answers);
            }
        }
    }
}

impl KafkaSink {
    pub fn new(topics: Topics, settings: Settings, cluster: Cluster, transactional_id: Option<String>) -> Result<Self> {
        let producer = Producer::new(&settings, transactional_id.as_deref())?;
        Ok(Self { topics, settings, cluster, transactional_id, producer, round: Round::default() })
    }

    /// Waits until the producer can write.
    fn connect(&mut self, answers: &Answers) {
        while let Err(waiting) = self.try_connect() {
            answers(Answer::Waiting(Some(waiting)));
            thread::sleep(RETRY_PAUSE);
        }
        answers(Answer::Waiting(None));
    }

    fn try_connect(&mut self) -> std::result::Result<(), String> {
        for topic in self.topics.all() {
            self.producer.check_topic(topic).map_err(|error| match error.code {
                Code::UnknownTopicOrPartition => format!("waiting for the sink's topic {topic}, which does not exist"),
                _ => format!("waiting for the sink's topic {topic}: {error}"),
            })?;
        }
        if self.is_transactional() {
            self.producer.init_transactions().map_err(|error| {
                self.replace_producer();
                format!("waiting to start transactions: {error}")
            })?;
        }
        Ok(())
    }

    fn replace_producer(&mut self) {
        let producer = Producer::new(&self.settings, self.transactional_id.as_deref());
        self.producer = producer.expect("these settings made a producer before");
    }

    fn send(&mut self, Unit { lease, checkpoint, outputs, .. }: Unit) -> Result<()> {
        let begins = self.round.claims.is_empty();
        let token = *self.round.tokens.entry(lease.claim).or_insert(self.round.claims.len());
        match self.round.claims.get_mut(token) {
            Some(claim) => claim.1 = checkpoint,
            None => self.round.claims.push((lease, checkpoint)),
        }
        self.round.idle = false;
        self.round.last_source = outputs.routes.last().map_or(self.round.last_source, |route| route.offset);
        if begins {
            self.round.deadline = Some(Instant::now() + MAX_ROUND);
            if self.is_transactional() {
                self.producer.begin()?;
            }
        }

        let mut open = |topic: Option<&String>| topic.map(|topic| self.producer.topic(topic)).transpose();
        let default = open(self.topics.default.as_ref())?;
        let targets =
            outputs.target_names.iter().map(|name| open(self.topics.targets.get(name))).collect::<Result<Vec<_>>>()?;
        for (index, route) in outputs.routes.iter().enumerate() {
            let topic = route.target.map_or(default, |target| targets[target as usize]);
            let records = &outputs.records;
            let record = Outgoing {
                key: records.key(index),
                value: records.value(index),
                headers: records.headers(index),
                timestamp: Some(route.timestamp).filter(|&millis| millis >= 0),
                token,
            };
            self.producer.send(topic.expect("the worker checked the rules"), record)?;
        }
        Ok(())
    }

    fn commit(&self, answers: &Answers) -> Result<()> {
        if self.round.claims.is_empty() {
            return Ok(());
        }
        if !self.producer.flush(SLOW_FLUSH) {
            answers(Answer::Waiting(Some("waiting for Kafka to acknowledge the output".into())));
            while !self.producer.flush(SLOW_FLUSH) {}
            answers(Answer::Waiting(None));
        }
        self.producer.check_delivered()?;
        if self.is_transactional() { self.commit_transaction() } else { Ok(()) }
    }

    fn commit_transaction(&self) -> Result<()> {
        let claims = &self.round.claims;

        // librdkafka reads on into a re-created topic. This is asked after the records were fetched, so it shows that.
        let names: BTreeSet<&str> = claims.iter().map(|(lease, _)| &*lease.partition.topic).collect();
        let topics = self.cluster.topics(&Vec::from_iter(names));
        for (lease, checkpoint) in claims {
            let shape = topics.get(&*lease.partition.topic)?;
            if shape.is_none_or(|shape| shape.id != checkpoint.log.topic) {
                return Err(Error::other(format!("topic {} was deleted", lease.partition.topic)));
            }
        }

        // In this order: a lease that holds afterwards proves that the generation is one in which we own the partition.
        let generation = self.cluster.generation().ok_or_else(|| Error::other("this replica is out of the group"))?;
        if claims.iter().any(|(lease, _)| lease.is_cancelled()) {
            return Err(Error::other("a partition in it was given up"));
        }
        self.producer
            .send_offsets(claims.iter().map(|(lease, checkpoint)| (&lease.partition, checkpoint)), generation)?;
        self.producer.commit()
    }

    /// Commits the round, unless sending has failed.
    fn end_round(&mut self, sent: Result<()>, answers: &Answers) {
        let outcome = sent.and_then(|()| self.commit(answers));
        let Round { claims, releases, last_source, .. } = mem::take(&mut self.round);
        // librdkafka refuses to abort after a commit of unknown outcome. A new producer then settles it.
        let aborted = outcome.is_err() && self.is_transactional() && self.producer.abort().is_ok();
        let usable = outcome.as_ref().err().is_none_or(|error| aborted && is_routine(error.code));
        let undelivered = self.producer.take_undelivered();
        let reports = claims.into_iter().enumerate().map(|(token, (lease, checkpoint))| {
            let Err(error) = &outcome else { return (lease, Report::Durable(checkpoint.position)) };
            lease.cancel();
            let report = match undelivered.get(&token).filter(|error| is_refusal(error.code)) {
                Some(refusal) => Report::Refused {
                    reason: format!("Kafka refused an output: {refusal}"),
                    below: checkpoint.position.offset,
                    source: last_source,
                },
                None => Report::Voided(format!("output was not committed, and its records are read again: {error}")),
            };
            (lease, report)
        });
        let reports: Vec<_> = reports.chain(releases.into_iter().map(|lease| (lease, Report::Released))).collect();
        if !reports.is_empty() {
            answers(Answer::Reports(reports));
        }

        // The topic's limit is for a batch, and librdkafka does not split one that is over it.
        if undelivered.values().any(|error| error.code == Code::MessageSizeTooLarge) {
            self.settings = self.settings.overridden(&[("batch.size", "16384")]);
        }
        if !usable {
            // A copy of our data folder may be using the same id, and the two would fence each other for ever.
            if let (Some(id), true) = (&mut self.transactional_id, self.producer.is_fenced()) {
                id.replace_range(id.len() - 8.., &format!("{:08x}", fastrand::u32(..)));
            }
            self.replace_producer();
            self.connect(answers);
        }
    }
}

/// Whether it comes of a rebalance or of our own checks. After any other failure a producer may have a gap in
/// its sequence numbers, or go on asking a coordinator that is gone.
fn is_routine(code: Code) -> bool {
    matches!(code, Code::Fail | Code::IllegalGeneration | Code::UnknownMemberId | Code::RebalanceInProgress)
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
