//! The records that one partition holds between the fetcher and a worker.

use std::mem;
use std::time::{Duration, Instant};

use super::worker::Notes;
use crate::flow::backlog::{Allowance, Backlog};
use crate::flow::batcher::Batcher;
use crate::flow::budget::Charge;
use crate::flow::rate::Rate;
use crate::flow::turns::Ticket;
use crate::kafka::Fetched;
use crate::lease::Lease;
use crate::partition::{Interruption, Machine};
use crate::record::{Batch, Position};

pub struct Slot {
    pub machine: Machine,
    pub lease: Option<Lease>,
    /// Present while the machine wants records.
    pub intake: Option<Intake>,
    pub ticket: Ticket,
    pub rate: Option<Rate>,
    pub notes: Notes,
    /// How long its last job took.
    pub took: Duration,
    /// When it was assigned, until a fetch has answered for it.
    pub unseen_since: Option<Instant>,
}

impl Slot {
    pub fn new(machine: Machine, rate: Option<f64>, now: Instant) -> Self {
        Self {
            machine,
            lease: None,
            intake: None,
            ticket: Ticket::default(),
            rate: rate.map(Rate::new),
            notes: Notes::default(),
            took: Duration::ZERO,
            unseen_since: Some(now),
        }
    }

    /// The offset that it waits for, if it has nothing else to do.
    pub fn awaited(&self) -> Option<i64> {
        let intake = self.intake.as_ref().filter(|intake| intake.batcher.len() == 0 && self.machine.wants_batch())?;
        Some(intake.batcher.next().offset).filter(|&offset| offset < intake.end)
    }
}

pub struct Intake {
    batcher: Batcher,
    charge: Charge,
    /// What it may hold without a charge.
    free_bytes: usize,
    fetch: Fetch,
    /// Records from this offset on are not wanted.
    end: i64,
    /// Takes effect after the records that came before it.
    interruption: Option<Interruption>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fetch {
    On,
    /// Until it is down to this many records.
    Resting(usize),
    /// In line to be started again.
    Queued,
}

pub enum Next {
    /// With the time since which it has waited.
    Batch(Batch, Instant),
    Interruption(Interruption),
    /// A batch window is open until then.
    Later(Instant),
    Nothing,
}

/// What the fetcher has to do for an intake.
pub enum Errand {
    /// With the records and bytes that were dropped.
    Stop(usize, usize),
    /// When its turn comes, and after [`Intake::resume`].
    Start,
}

impl Intake {
    pub fn new(batcher: Batcher, charge: Charge, end: i64) -> Self {
        Self { batcher, charge, free_bytes: 0, fetch: Fetch::On, end, interruption: None }
    }

    pub fn accept(&mut self, fetched: Fetched<'_>, now: Instant) {
        match fetched {
            _ if self.interruption.is_some() => {}
            Fetched::Records(run) => {
                for index in 0..run.len() {
                    let stamp = run.stamp(index);
                    if stamp.offset >= self.end {
                        self.batcher.skip_to(Position::at(self.end), now);
                        break;
                    }
                    self.batcher.push(stamp, run.size(index), now, |records| run.copy(index, records));
                }
                self.recharge();
            }
            Fetched::End(end) if end.offset > self.end => self.batcher.skip_to(Position::at(self.end), now),
            Fetched::End(end) => self.batcher.skip_to(end, now),
            Fetched::Failed { cause, finding, .. } => self.interruption = Some(Interruption { cause, finding }),
        }
    }

    pub fn interrupt(&mut self, cause: String) {
        self.interruption.get_or_insert(Interruption { cause, finding: None });
    }

    pub fn holds_anything(&self) -> bool {
        self.batcher.len() > 0 || self.interruption.is_some()
    }

    /// Where its fetch has come to, unless it is resting.
    pub fn fetching(&self) -> Option<Position> {
        (self.fetch == Fetch::On).then(|| self.batcher.next())
    }

    /// Where to fetch from, if it still wants to be started.
    pub fn resume(&mut self) -> Option<Position> {
        (self.fetch == Fetch::Queued).then(|| {
            self.fetch = Fetch::On;
            self.batcher.next()
        })
    }

    /// Keeps it within its allowance. `work` is as in [`Backlog`], and `waits` says that it is meant to wait.
    pub fn regulate(&mut self, allowance: Allowance, work: usize, waits: bool, now: Instant) -> Option<Errand> {
        let (records, bytes) = (self.batcher.len(), self.batcher.weight());
        let waited = self.batcher.waiting_since().map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        let limit = allowance.limit(Backlog { records, bytes, waited, work });
        self.free_bytes = if waits || limit.is_some() || self.fetch != Fetch::On { allowance.bytes } else { 0 };
        let errand = match limit.filter(|&limit| records > limit) {
            Some(limit) => {
                let dropped = self.batcher.truncate(limit);
                // Whatever failed came after the records that are dropped, and will again.
                (self.fetch, self.interruption) = (Fetch::Resting(limit / 2), None);
                Some(Errand::Stop(records - limit, dropped))
            }
            None => matches!(self.fetch, Fetch::Resting(refill) if records <= refill).then(|| {
                self.fetch = Fetch::Queued;
                Errand::Start
            }),
        };
        self.recharge();
        errand
    }

    /// Stops for as long as it holds anything, so that others are fetched. Returns whether it has.
    pub fn give_way(&mut self) -> bool {
        self.batcher.len() > 0 && mem::replace(&mut self.fetch, Fetch::Resting(0)) == Fetch::On
    }

    /// Up to `most` records. `crowded` closes a window early if it takes room that others need.
    pub fn next(&mut self, most: usize, crowded: bool, now: Instant) -> Next {
        let pressed = self.interruption.is_some() || (crowded && self.batcher.weight() > self.free_bytes);
        if let Some(due) = self.batcher.due(now).filter(|&due| due > now && !pressed) {
            return Next::Later(due);
        }
        match self.batcher.take(most) {
            Some((batch, opened)) => Next::Batch(batch, opened),
            None => self.interruption.take().map_or(Next::Nothing, Next::Interruption),
        }
    }

    pub fn put_back(&mut self, batch: Batch, opened: Instant) {
        self.batcher.put_back(batch, opened);
    }

    fn recharge(&mut self) {
        self.charge.set(self.batcher.weight().saturating_sub(self.free_bytes));
    }
}
