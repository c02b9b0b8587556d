//! A replica's sink thread, for each kind of sink. It works in rounds, and can be stopped between any two stages.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::cluster::Cluster;
use super::dice::{Case, Fault};
use super::group::Ticket;
use super::{PARTITIONS, SinkKind};
use crate::lease::Lease;
use crate::offsets::checkpoint::Checkpoint;
use crate::partition::{Report, Verdict};

#[derive(Clone)]
pub struct Unit {
    pub lease: Lease,
    pub checkpoint: Checkpoint,
    /// Each has one output.
    pub records: Range<i64>,
    pub alone: bool,
    /// Its one record goes as a dead letter.
    pub verdict: Option<Verdict>,
}

/// How many of an unwritable record's output, its dead letter and its bare letter the sink refuses.
pub fn refused_forms(offset: i64) -> i64 {
    1 + offset % 3
}

impl Unit {
    pub fn index(&self) -> usize {
        self.lease.partition.index as usize
    }

    fn first_unwritable(&self, cluster: &Cluster) -> Option<i64> {
        let form = self.verdict.as_ref().map_or(0, |verdict| 1 + i64::from(verdict.bare));
        let mut unwritable = cluster.logs[self.index()].unwritable.iter().copied();
        unwritable.find(|&offset| self.records.contains(&offset) && form < refused_forms(offset))
    }
}

pub enum Request {
    Claim(Lease),
    Take(Unit),
    Release(Lease),
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Filling,
    Writing,
    SendingOffsets(Ticket),
    Committing(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Durable,
    Voided,
    Refused,
}

#[derive(Default)]
pub struct Sink {
    pub requests: VecDeque<Request>,
    pub reports: VecDeque<(Lease, Report)>,
    stage: Stage,
    round: Vec<Unit>,
    releases: Vec<Lease>,
    /// Each row as this sink last read or wrote it.
    rows: [Option<Checkpoint>; PARTITIONS],
}

impl Sink {
    pub fn serve(&mut self, ticket: Option<Ticket>, cluster: &mut Cluster) {
        let outcome = match self.stage {
            Stage::Filling => return self.fill(cluster),
            Stage::Writing if self.round.is_empty() => Outcome::Durable,
            Stage::Writing if self.round.iter().any(|unit| unit.first_unwritable(cluster).is_some()) => {
                self.fail(Outcome::Refused, cluster)
            }
            Stage::Writing if cluster.dice.strikes(Fault::Abort) => self.fail(Outcome::Voided, cluster),
            Stage::Writing if cluster.sink != SinkKind::Transactional => self.write(cluster),
            Stage::Writing => match ticket.filter(|_| self.round.iter().all(|unit| !unit.lease.is_cancelled())) {
                Some(ticket) => return self.stage = Stage::SendingOffsets(ticket),
                None => Outcome::Voided,
            },
            Stage::SendingOffsets(ticket) => match cluster.open_transaction(ticket, &self.round) {
                Some(id) => return self.stage = Stage::Committing(id),
                None => Outcome::Voided,
            },
            Stage::Committing(id) if cluster.dice.strikes(Fault::UnknownOutcome) => {
                cluster.abandon_transaction(id);
                Outcome::Voided
            }
            Stage::Committing(id) if cluster.end_transaction(id, true) => Outcome::Durable,
            Stage::Committing(_) => Outcome::Voided,
        };
        self.end_round(outcome, cluster);
    }

    fn fill(&mut self, cluster: &mut Cluster) {
        while let Some(request) = self.requests.pop_front() {
            match request {
                Request::Claim(lease) => {
                    let index = lease.partition.index as usize;
                    self.rows[index] = cluster.logs[index].row.clone();
                    self.reports.push_back((lease, Report::Opened(self.rows[index].clone())));
                }
                Request::Take(unit) if unit.lease.is_cancelled() => {}
                Request::Take(unit) if unit.alone || cluster.sink == SinkKind::OwnRow => {
                    if self.round.is_empty() {
                        self.round.push(unit);
                    } else {
                        self.requests.push_front(Request::Take(unit));
                    }
                    return self.stage = Stage::Writing;
                }
                Request::Take(unit) => self.round.push(unit),
                Request::Release(lease) => self.releases.push(lease),
            }
        }
        if self.round.len() + self.releases.len() > 0 && !cluster.dice.one_in(3) {
            self.stage = Stage::Writing;
        }
    }

    fn write(&mut self, cluster: &mut Cluster) -> Outcome {
        for unit in &self.round {
            let index = unit.index();
            if cluster.sink == SinkKind::AtLeastOnce {
                cluster.write(index, unit.lease.claim, unit.records.clone());
            } else if self.rows[index].replace(unit.checkpoint.clone()) == cluster.logs[index].row {
                cluster.write_with_row(unit);
            } else {
                cluster.dice.note(Case::RowChanged);
                return Outcome::Voided;
            }
        }
        if cluster.dice.strikes(Fault::UnknownOutcome) { Outcome::Voided } else { Outcome::Durable }
    }

    /// Without a transaction, the first outputs of a failed round may have been written.
    fn fail(&self, outcome: Outcome, cluster: &mut Cluster) -> Outcome {
        if cluster.sink == SinkKind::AtLeastOnce {
            let unit = &self.round[0];
            let limit = unit.first_unwritable(cluster).unwrap_or(unit.records.end);
            let end = cluster.dice.rng.i64(unit.records.start..=limit);
            cluster.write(unit.index(), unit.lease.claim, unit.records.start..end);
        }
        outcome
    }

    /// Gives one report for each claim in the round.
    fn end_round(&mut self, outcome: Outcome, cluster: &mut Cluster) {
        let mut round = mem::take(&mut self.round);
        let source = round.iter().rev().find_map(|unit| unit.records.clone().next_back());
        let letter = round.iter().any(|unit| unit.verdict.is_some());
        while let Some(last) = round.pop() {
            let mut units = Vec::from_iter(round.extract_if(.., |unit| unit.lease.claim == last.lease.claim));
            let (lease, position) = (last.lease.clone(), last.checkpoint.position);
            units.push(last);
            let guilty = units.iter().any(|unit| unit.first_unwritable(cluster).is_some());
            // Kafka refuses a whole batch, which may hold the outputs of other partitions.
            let in_batch = units.iter().any(|unit| !unit.records.is_empty()) && (guilty || cluster.dice.rng.bool());
            let report = match outcome {
                Outcome::Durable => Report::Durable(position),
                Outcome::Refused if in_batch => {
                    cluster.dice.note_if(!guilty, Case::InnocentRefused);
                    Report::Refused {
                        reason: "too large".into(),
                        below: position.offset,
                        source: source.unwrap(),
                        letter,
                    }
                }
                Outcome::Refused | Outcome::Voided => Report::Voided("not committed".into()),
            };
            if outcome != Outcome::Durable {
                lease.cancel();
            }
            self.reports.push_back((lease, report));
        }
        self.reports.extend(self.releases.drain(..).map(|lease| (lease, Report::Released)));
        self.stage = Stage::Filling;
    }
}
