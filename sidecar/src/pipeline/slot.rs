//! The records that one partition holds between the fetcher and a worker.

use std::time::Instant;

use super::worker::Job;
use crate::flow::batcher::Batcher;
use crate::flow::budget::Charge;
use crate::kafka::Fetched;
use crate::lease::Lease;
use crate::partition::{Interruption, Machine};

pub struct Slot {
    pub machine: Machine,
    pub lease: Option<Lease>,
    /// Present while the partition is being fetched.
    pub intake: Option<Intake>,
    /// What a worker left of a batch. It goes before the intake.
    pub rest: Option<Job>,
    /// Whether the partition is in the queue for a worker.
    pub queued: bool,
}

pub struct Intake {
    batcher: Batcher,
    charge: Charge,
    /// Takes effect after the records that came before it.
    interruption: Option<Interruption>,
}

pub enum Next {
    Job(Job),
    Interruption(Interruption),
    /// A batch window is open until then.
    Later(Instant),
    Nothing,
}

impl Intake {
    pub fn new(batcher: Batcher, charge: Charge) -> Self {
        Self { batcher, charge, interruption: None }
    }

    pub fn accept(&mut self, fetched: Fetched<'_>, now: Instant) {
        match fetched {
            _ if self.interruption.is_some() => {}
            Fetched::Records(run) => {
                for index in 0..run.len() {
                    self.batcher.push(run.stamp(index), run.size(index), now, |records| run.copy(index, records));
                }
                self.charge.set(self.batcher.weight());
            }
            Fetched::End(end) => self.batcher.skip_to(end, now),
            Fetched::Failed { cause, finding, .. } => self.interruption = Some(Interruption { cause, finding }),
        }
    }
}

impl Slot {
    pub fn new(machine: Machine) -> Self {
        Self { machine, lease: None, intake: None, rest: None, queued: false }
    }

    pub fn backlog_since(&self) -> Option<Instant> {
        self.intake.as_ref()?.batcher.full_since()
    }

    /// What the partition should do next. `crowded` closes a batch window early.
    pub fn next(&mut self, crowded: bool, now: Instant) -> Next {
        let Some(lease) = self.lease.clone().filter(|_| self.machine.wants_batch()) else { return Next::Nothing };
        if let Some(job) = self.rest.take() {
            return Next::Job(job);
        }
        let Some(intake) = &mut self.intake else { return Next::Nothing };
        if let Some(due) = intake.batcher.due(now).filter(|&due| due > now && !crowded && intake.interruption.is_none())
        {
            return Next::Later(due);
        }
        match intake.batcher.take() {
            Some(batch) => {
                intake.charge.set(intake.batcher.weight());
                Next::Job(Job { lease, batch, singly_from: None })
            }
            None => intake.interruption.take().map_or(Next::Nothing, Next::Interruption),
        }
    }
}
