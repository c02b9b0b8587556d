//! One process: a driver that feeds its machines and carries out their actions, and the threads that serve it.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::time::Duration;

use super::cluster::Cluster;
use super::dice::{Case, Fault};
use super::group::Ticket;
use super::sink::{Request, Sink, Unit, refused_forms};
use super::{PARTITIONS, SinkKind};
use crate::lease::Lease;
use crate::offsets::checkpoint::{Checkpoint, ClaimId};
use crate::offsets::commits::CommitQueue;
use crate::offsets::order::Order;
use crate::offsets::origin::Origin;
use crate::offsets::start::{Brief, Facts, Finding, Halt, Policy, choose};
use crate::partition::{Action, BatchEnd, Event, Interruption, Machine, Phase, Report, Setting, Verdict};
use crate::record::{Partition, Position};

pub type Volume = [Option<Checkpoint>; PARTITIONS];
pub type Thread = fn(&mut Replica, &mut Cluster);

/// Each does one piece of its work when it is called.
pub const THREADS: [Thread; 8] = [
    Replica::poll_group,
    Replica::tick,
    Replica::drive,
    Replica::serve_sink,
    Replica::serve_scout,
    Replica::serve_worker,
    Replica::serve_ledger,
    Replica::serve_commit,
];
/// Those that go on while the driver is in the middle of a step.
const HELPERS: Range<usize> = 3..8;

pub struct Slot {
    pub machine: Machine,
    pub lease: Option<Lease>,
    /// The next record to dispatch, while it is fetching.
    cursor: Option<i64>,
    revoked: bool,
}

enum Flight {
    Sent(Ticket, BTreeMap<Partition, Checkpoint>),
    Answered { refused: bool },
}

#[derive(Default)]
pub struct Replica {
    name: usize,
    pub volume: Volume,
    pub crashed: bool,
    /// For so many turns it does nothing, and for so many more it does not hear from the group.
    pub frozen: u32,
    pub deaf: u32,
    pub ticket: Option<Ticket>,
    pub slots: [Option<Slot>; PARTITIONS],
    /// Its copy of the control topic, which lags.
    orders: [Vec<Order>; PARTITIONS],
    sink: Sink,
    surveys: VecDeque<(Lease, Option<Checkpoint>, Brief)>,
    batches: Vec<(Lease, Range<i64>)>,
    stores: VecDeque<(Lease, Checkpoint)>,
    commits: CommitQueue,
    flight: Option<Flight>,
    /// With the records whose outputs each brings.
    inbox: VecDeque<(Lease, Report, Range<i64>)>,
}

impl Replica {
    pub fn new(name: usize, volume: Volume) -> Self {
        Self { name, volume, ..Self::default() }
    }

    fn poll_group(&mut self, cluster: &mut Cluster) {
        if self.deaf > 0 {
            return;
        }
        let Some(Ticket { member, .. }) = self.ticket else {
            return self.ticket = cluster.group.join(&mut cluster.dice.rng);
        };
        self.ticket = cluster.group.heartbeat(member);
        for index in 0..PARTITIONS {
            let (owner, next_owner) = (cluster.group.owners[index], cluster.group.next_owners[index]);
            match &self.slots[index] {
                _ if self.ticket.is_none() => self.step(index, Event::Lost, cluster),
                None if owner == Some(member) => cluster.group.give_up(index),
                None if owner.is_none() && next_owner == Some(member) => {
                    cluster.group.owners[index] = Some(member);
                    let (transactional, dead_letters) = (cluster.sink == SinkKind::Transactional, cluster.dead_letters);
                    let machine = Machine::new(
                        Setting { transactional, dead_letters },
                        false,
                        cluster.dice.rng.u64(..),
                        cluster.now,
                    );
                    self.slots[index] = Some(Slot { machine, lease: None, cursor: None, revoked: false });
                }
                Some(Slot { revoked: false, .. }) if next_owner != Some(member) => {
                    let short = cluster.dice.strikes(Fault::ShortDeadline);
                    let patience = if short { cluster.dice.rng.u64(..500) } else { 3_600_000 };
                    self.revoke(index, Duration::from_millis(patience), cluster);
                }
                _ => {}
            }
        }
    }

    pub fn revoke(&mut self, index: usize, patience: Duration, cluster: &mut Cluster) {
        self.slots[index].as_mut().unwrap().revoked = true;
        self.step(index, Event::Revoked { deadline: cluster.now + patience }, cluster);
    }

    pub fn interrupt(&mut self, index: usize, finding: Option<Finding>, cluster: &mut Cluster) {
        self.step(index, Event::Interrupted(Interruption { cause: "a fetch failed".into(), finding }), cluster);
    }

    pub fn tick(&mut self, cluster: &mut Cluster) {
        for index in 0..PARTITIONS {
            self.step(index, Event::Tick, cluster);
            if cluster.dice.one_in(200) {
                self.step(index, Event::NewPlugin, cluster);
            }
            if self.slots[index].is_none() || cluster.logs[index].orders.is_empty() {
                continue;
            }
            if cluster.dice.one_in(3) {
                self.orders[index].clone_from(&cluster.logs[index].orders);
            }
            // Any order, however old: the machine must know which it may take.
            if let Some(order) = cluster.dice.rng.choice(&self.orders[index]) {
                self.step(index, Event::Ordered(order.clone()), cluster);
            }
        }
    }

    fn drive(&mut self, cluster: &mut Cluster) {
        while let Some((lease, report, records)) = self.inbox.pop_front() {
            self.report(lease.partition.index as usize, lease.claim, report, records, cluster);
            if cluster.dice.one_in(4) {
                break;
            }
        }
        if let Some(Flight::Answered { refused }) = self.flight {
            self.flight = None;
            for (partition, Checkpoint { claim, position, .. }) in self.commits.finish(|_| refused) {
                self.report(partition.index as usize, claim, Report::Committed(position), 0..0, cluster);
            }
        }
        (0..PARTITIONS).for_each(|index| self.dispatch(index, cluster));
        if let Some(ticket) = self.ticket.filter(|_| !self.crashed)
            && let Some(checkpoints) = self.commits.begin(cluster.now)
        {
            let earlier = self.flight.replace(Flight::Sent(ticket, checkpoints.clone()));
            assert!(earlier.is_none(), "two commits in flight could overtake each other");
        }
    }

    fn dispatch(&mut self, index: usize, cluster: &mut Cluster) {
        let Some(Slot { machine, lease: Some(lease), cursor: Some(cursor), .. }) = &mut self.slots[index] else {
            return;
        };
        if !machine.wants_batch() || *cursor >= cluster.logs[index].end {
            return;
        }
        if cluster.dice.strikes(Fault::FailedFetch) {
            return self.interrupt(index, None, cluster);
        }
        let size = cluster.dice.rng.usize(1..12).min(machine.narrowing().map_or(usize::MAX, |it| it.records));
        let end = cluster.logs[index].end.min(*cursor + size as i64);
        self.batches.push((lease.clone(), mem::replace(cursor, end)..end));
        self.step(index, Event::Dispatched, cluster);
    }

    fn report(&mut self, index: usize, claim: ClaimId, report: Report, records: Range<i64>, cluster: &mut Cluster) {
        // What a worker left of a batch is dispatched again.
        if let Report::Processed { next, end: BatchEnd::GoOn } = &report
            && let Some(Slot { lease: Some(lease), cursor: Some(cursor), .. }) = &mut self.slots[index]
            && lease.claim == claim
        {
            *cursor = next.offset;
        }
        self.step_holding(index, Event::Report(claim, report), records, cluster);
    }

    fn step(&mut self, index: usize, event: Event, cluster: &mut Cluster) {
        self.step_holding(index, event, 0..0, cluster);
    }

    fn step_holding(&mut self, index: usize, event: Event, mut records: Range<i64>, cluster: &mut Cluster) {
        let Some(slot) = self.slots[index].as_mut().filter(|_| !self.crashed) else { return };
        if !matches!(event, Event::Tick) {
            cluster.dice.trace(format_args!("replica {}, partition {index}: {event:?}", self.name));
        }
        for (done, action) in slot.machine.step(event, cluster.now).into_iter().enumerate() {
            if done > 0 && cluster.dice.strikes(Fault::CrashWithinStep) {
                for _ in 0..cluster.dice.rng.u8(..24) {
                    THREADS[cluster.dice.rng.usize(HELPERS)](self, cluster);
                }
                return self.crashed = true;
            }
            cluster.dice.trace(format_args!("replica {}, partition {index}:     {action:?}", self.name));
            self.carry_out(index, action, &mut records, cluster);
        }
        if let Some(gone) = self.slots[index].take_if(|slot| slot.machine.phase() == Phase::Gone) {
            assert!(gone.cursor.is_none() && gone.lease.is_none(), "gone, but still at work");
        }
    }

    fn carry_out(&mut self, index: usize, action: Action, records: &mut Range<i64>, cluster: &mut Cluster) {
        let slot = self.slots[index].as_mut().unwrap();
        let lease = || slot.lease.clone().expect("an action outside a claim");
        match action {
            Action::Open(claim) => {
                let lease = Lease::new(Partition::new("t", index as i32), claim);
                assert!(slot.lease.replace(lease.clone()).is_none(), "two claims at once");
                self.sink.requests.push_back(Request::Claim(lease));
            }
            Action::Survey(row, brief) => self.surveys.push_back((lease(), row, brief)),
            Action::Deliver(checkpoint) => {
                let (records, narrowing) = (mem::take(records), slot.machine.narrowing());
                let verdict = narrowing.and_then(|it| it.verdict.clone()).filter(|it| records.contains(&it.offset));
                cluster.dice.note_if(narrowing.is_some(), Case::Narrowing);
                if let Some(Verdict { offset, bare, .. }) = verdict {
                    assert!(
                        cluster.logs[index].unwritable.contains(&offset),
                        "the good record {offset} is a dead letter"
                    );
                    assert!(!bare || refused_forms(offset) > 1, "the letter of {offset} could have held its record");
                    cluster.dice.note(if bare { Case::BareLetter } else { Case::DeadLetter });
                }
                let unit = Unit { lease: lease(), checkpoint, records, alone: narrowing.is_some(), verdict };
                self.sink.requests.push_back(Request::Take(unit));
            }
            Action::Store { checkpoint, .. } => self.stores.push_back((lease(), checkpoint)),
            Action::Commit { checkpoint, urgent } => {
                assert_ne!(cluster.sink, SinkKind::Transactional, "a plain commit beside transactions");
                self.commits.add(lease().partition.clone(), checkpoint, urgent);
            }
            Action::Fetch(from) => {
                cluster.logs[index].model.fetched(lease().claim);
                assert!(slot.cursor.replace(from.offset).is_none(), "fetching twice");
            }
            Action::StopFetch => assert!(slot.cursor.take().is_some(), "stopping twice"),
            Action::Release => self.sink.requests.push_back(Request::Release(lease())),
            Action::Cancel => {
                let lease = slot.lease.take().expect("nothing to cancel");
                lease.cancel();
                self.commits.forget(&lease.partition);
            }
            Action::Halt(Halt { record: Some(record), .. }) => {
                let log = &mut cluster.logs[index];
                let poison = log.poison.contains(&record);
                assert!(poison || log.unwritable.contains(&record), "it halted at {record}, which is a good record");
                assert!(
                    poison || !cluster.dead_letters || refused_forms(record) == 3,
                    "{record} could be a dead letter"
                );
                log.model.halted_at(lease().claim, record);
                cluster.dice.note(if poison { Case::HaltAtPoison } else { Case::HaltAtRefusal });
            }
            Action::Halt(_) => cluster.dice.note(Case::HaltWithoutStart),
            Action::Warn(_) => {}
        }
    }

    fn serve_sink(&mut self, cluster: &mut Cluster) {
        self.sink.serve(self.ticket, cluster);
        while let Some((lease, report)) = self.sink.reports.pop_front() {
            self.inbox.push_back((lease, report, 0..0));
        }
    }

    fn serve_scout(&mut self, cluster: &mut Cluster) {
        let Some((lease, sink, brief)) = self.surveys.pop_front() else { return };
        let index = lease.partition.index as usize;
        let facts = cluster.stable_commit(index).map(|group| Facts {
            brief,
            sink,
            group,
            ledger: self.volume[index].clone(),
            log_end: cluster.logs[index].end,
            index: lease.partition.index,
            origin: Origin { partitions: PARTITIONS as i32, ..Origin::default() },
            ..Facts::default()
        });
        let policy = Policy { transactional: cluster.sink == SinkKind::Transactional, ..Policy::default() };
        self.inbox.push_back((lease, Report::Decided(choose(facts, &policy)), 0..0));
    }

    /// Workers finish in any order, so a batch of an ended claim can come back during the next.
    fn serve_worker(&mut self, cluster: &mut Cluster) {
        let Cluster { dice, logs, .. } = cluster;
        let Some(which) = dice.rng.choice(0..self.batches.len()) else { return };
        let (lease, batch) = self.batches.swap_remove(which);
        let poison = logs[lease.partition.index as usize].poison.iter().find(|offset| batch.contains(offset));
        let (next, end) = if let Some(&poison) = poison {
            (poison, BatchEnd::Fault("it trapped".into()))
        } else if dice.strikes(Fault::RetryLater) {
            (dice.rng.i64(batch.clone()), BatchEnd::RetryLater { reason: "busy".into(), after: Duration::ZERO })
        } else if dice.strikes(Fault::PartialBatch) {
            (dice.rng.i64(batch.clone()) + 1, BatchEnd::GoOn)
        } else {
            (batch.end, BatchEnd::GoOn)
        };
        self.inbox.push_back((lease, Report::Processed { next: Position::at(next), end }, batch.start..next));
    }

    /// A write that fails is reported like any other, as the real ledger does.
    fn serve_ledger(&mut self, cluster: &mut Cluster) {
        let Some((lease, checkpoint)) = self.stores.pop_front() else { return };
        let index = lease.partition.index as usize;
        cluster.logs[index].model.stored(&checkpoint);
        self.inbox.push_back((lease, Report::Stored(checkpoint.position), 0..0));
        if !cluster.dice.strikes(Fault::FullDisk) {
            self.volume[index] = Some(checkpoint);
        }
    }

    fn serve_commit(&mut self, cluster: &mut Cluster) {
        let Some(Flight::Sent(ticket, checkpoints)) = &self.flight else { return };
        let accepted = cluster.admits(*ticket) && !cluster.dice.strikes(Fault::RefusedCommit);
        if accepted {
            checkpoints.iter().for_each(|(partition, checkpoint)| cluster.commit(partition.index as usize, checkpoint));
        }
        self.flight = Some(Flight::Answered { refused: !accepted || cluster.dice.strikes(Fault::UnansweredCommit) });
    }
}
