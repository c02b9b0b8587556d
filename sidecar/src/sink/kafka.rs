//! Writes to Kafka in rounds that cover every partition. Under exactly-once a round is a transaction
//! that also commits the offsets; otherwise it is a flush.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::outlet::Outlet;
use super::{Answer, Answers, Request, Sink, Unit};
use crate::flow::rounds::Rounds;
use crate::kafka::{Cluster, Error, Result};
use crate::lease::Lease;
use crate::offsets::checkpoint::{Checkpoint, ClaimId};
use crate::partition::Report;

pub struct KafkaSink {
    outlet: Outlet,
    cluster: Cluster,
    round: Round,
    rounds: Rounds,
}

/// What has been sent since the last commit.
#[derive(Default)]
struct Round {
    /// Each claim and how far it has come. Its index is the token on its records.
    claims: Vec<(Lease, Checkpoint)>,
    tokens: HashMap<ClaimId, usize>,
    releases: Vec<Lease>,
    bytes: usize,
    began: Option<Instant>,
    idle: bool,
}

impl Sink for KafkaSink {
    fn is_transactional(&self) -> bool {
        self.outlet.is_transactional()
    }

    fn run(mut self: Box<Self>, requests: Receiver<Request>, answers: Answers) {
        self.outlet.connect(&answers);
        loop {
            let request = match self.round_ends(false) {
                Some(deadline) => requests.recv_deadline(deadline),
                None => requests.recv().map_err(RecvTimeoutError::from),
            };
            if self.round.began.is_none() && request.is_ok() && self.outlet.is_worn() {
                self.outlet.reconnect(&answers);
            }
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
            if outcome.is_err() || self.round_ends(!requests.is_empty()).is_some_and(|end| end <= Instant::now()) {
                self.end_round(outcome, &answers);
            }
        }
    }
}

impl KafkaSink {
    pub fn new(outlet: Outlet, cluster: Cluster) -> Self {
        Self { rounds: Rounds::new(outlet.settings.transaction_timeout()), outlet, cluster, round: Round::default() }
    }

    fn round_ends(&self, more_queued: bool) -> Option<Instant> {
        if self.round.bytes >= self.rounds.bytes() || (!self.round.releases.is_empty() && !more_queued) {
            return Some(Instant::now());
        }
        let (when_idle, at_latest) = self.rounds.ends(self.round.began?);
        Some(if self.round.idle && !more_queued { when_idle } else { at_latest })
    }

    fn send(&mut self, Unit { lease, checkpoint, outputs, .. }: Unit) -> Result<()> {
        let token = *self.round.tokens.entry(lease.claim).or_insert(self.round.claims.len());
        match self.round.claims.get_mut(token) {
            Some(claim) => claim.1 = checkpoint,
            None => self.round.claims.push((lease, checkpoint)),
        }
        (self.round.idle, self.round.bytes) = (false, self.round.bytes + outputs.weight());
        if self.round.began.is_none() {
            self.round.began = Some(Instant::now());
            if self.is_transactional() {
                self.outlet.producer.begin()?;
            }
        }
        self.outlet.send_outputs(&outputs, token)
    }

    fn commit(&mut self, answers: &Answers) -> Result<()> {
        let Some(began) = self.round.began else { return Ok(()) };
        self.outlet.flush(answers)?;
        let flushed = Instant::now();
        if self.is_transactional() {
            self.commit_transaction()?;
        }
        self.rounds.succeeded(self.round.bytes, flushed - began, flushed.elapsed(), Instant::now());
        Ok(())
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

        if self.outlet.is_worn() {
            return Err(Error::new(Code::AllBrokersDown, "the connection to Kafka was lost"));
        }
        // In this order: a lease that holds afterwards proves that the generation is one in which we own the partition.
        let generation = self.cluster.generation().ok_or_else(|| Error::other("this replica is out of the group"))?;
        if claims.iter().any(|(lease, _)| lease.is_cancelled()) {
            return Err(Error::other("a partition in it was given up"));
        }
        self.outlet
            .producer
            .send_offsets(claims.iter().map(|(lease, checkpoint)| (&lease.partition, checkpoint)), generation)?;
        self.outlet.producer.commit()
    }

    /// Commits the round, unless sending has failed.
    fn end_round(&mut self, sent: Result<()>, answers: &Answers) {
        let (room, outcome) = (self.rounds.room(), sent.and_then(|()| self.commit(answers)));
        let Round { claims, releases, bytes, began, .. } = mem::take(&mut self.round);
        if let (Err(_), Some(began)) = (&outcome, began) {
            self.rounds.failed(bytes, began.elapsed());
        }
        if self.rounds.room() != room {
            answers(Answer::Room(self.rounds.room()));
        }
        // After any other failure a new producer settles the transaction, also where its outcome is unknown.
        let producer = &self.outlet.producer;
        let aborts = |error: &Error| self.is_transactional() && is_routine(error.code) && producer.abort().is_ok();
        let usable = outcome.as_ref().err().is_none_or(aborts);
        let undelivered = producer.take_undelivered();
        let reports = claims.into_iter().enumerate().map(|(token, (lease, checkpoint))| {
            let Err(error) = &outcome else { return (lease, Report::Durable(checkpoint.position)) };
            lease.cancel();
            (lease, self.outlet.report(error, undelivered.get(&token), checkpoint.position.offset))
        });
        let reports: Vec<_> = reports.chain(releases.into_iter().map(|lease| (lease, Report::Released))).collect();
        if !reports.is_empty() {
            answers(Answer::Reports(reports));
        }
        if !usable || self.outlet.is_worn() {
            self.outlet.reconnect(answers);
        }
    }
}

/// Whether it comes of a rebalance or of our own checks. After any other failure a producer may have a gap in
/// its sequence numbers, or go on asking a coordinator that is gone.
fn is_routine(code: Code) -> bool {
    matches!(code, Code::Fail | Code::IllegalGeneration | Code::UnknownMemberId | Code::RebalanceInProgress)
}
