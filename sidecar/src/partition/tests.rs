//! The machine in a seeded world whose sink, ledger, group and worker answer late, fail and crash.

use std::collections::VecDeque;

use super::*;
use crate::offsets::checkpoint::Checkpoint;
use crate::offsets::origin::Origin;
use crate::offsets::start::{Facts, Policy, choose};
use crate::offsets::tag::Commit;

const LOG_END: i64 = 60;

/// Requests that each of the machine's helpers has yet to answer, oldest first.
#[derive(Default)]
struct Backlog {
    sink: VecDeque<(ClaimId, Action, Vec<i64>)>,
    ledger: VecDeque<Checkpoint>,
    group: VecDeque<Checkpoint>,
    surveys: VecDeque<(ClaimId, Brief)>,
    batches: Vec<(ClaimId, i64)>,
}

struct World {
    rng: Rng,
    now: Instant,
    transactional: bool,
    poison: Option<i64>,
    faults: bool,
    machine: Machine,
    backlog: Backlog,
    /// The claim that was opened and not cancelled, and whether the sink still honours it.
    lease: Option<(ClaimId, bool)>,
    fetching: bool,
    cursor: i64,
    in_hand: Vec<i64>,
    output: Vec<i64>,
    written_below: i64,
    group: Option<Checkpoint>,
    ledger: Option<Checkpoint>,
    /// Offered again and again, as the control topic would.
    order: Option<Order>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let transactional = rng.bool();
        Self {
            poison: (rng.u8(..4) == 0).then(|| rng.i64(0..LOG_END)),
            machine: Machine::new(transactional, false, rng.u64(..), now),
            faults: true,
            backlog: Backlog::default(),
            lease: None,
            fetching: false,
            cursor: 0,
            in_hand: Vec::new(),
            output: Vec::new(),
            written_below: 0,
            group: None,
            ledger: None,
            order: None,
            rng,
            now,
            transactional,
        }
    }

    fn fails(&mut self, one_in: u32) -> bool {
        self.faults && self.rng.u32(..one_in) == 0
    }

    fn report(&mut self, claim: ClaimId, report: Report) {
        self.step(Event::Report(claim, report));
    }

    fn step(&mut self, event: Event) {
        for action in self.machine.step(event, self.now) {
            let claim = self.lease.map(|(claim, _)| claim);
            match action {
                Action::Open(new) => {
                    assert_eq!(self.lease.replace((new, true)), None, "two claims at once");
                    self.backlog.sink.push_back((new, action, Vec::new()));
                }
                Action::Deliver(_) | Action::Release => {
                    self.backlog.sink.push_back((claim.unwrap(), action, mem::take(&mut self.in_hand)));
                }
                Action::Survey(_, brief) => self.backlog.surveys.push_back((claim.unwrap(), brief)),
                Action::Store { checkpoint, .. } => self.backlog.ledger.push_back(checkpoint),
                Action::Commit { checkpoint, .. } => {
                    assert!(!self.transactional, "a plain commit beside transactions");
                    self.backlog.group.push_back(checkpoint);
                }
                Action::Fetch(from) => {
                    let recorded = [&self.group, &self.ledger].map(|stored| stored.as_ref().map(|it| it.claim));
                    assert_eq!(recorded, [claim; 2], "fetching before the claim is recorded");
                    assert!(!mem::replace(&mut self.fetching, true), "fetching twice");
                    self.cursor = from.offset;
                }
                Action::StopFetch => assert!(mem::take(&mut self.fetching), "stopping twice"),
                Action::Cancel => (self.lease, self.backlog.group) = (None, VecDeque::new()),
                Action::Warn(_) | Action::Halt(_) => {}
            }
        }
        self.in_hand.clear();
        for stored in [&self.group, &self.ledger].into_iter().flatten() {
            assert!(stored.position.offset <= self.written_below, "an offset ran ahead of the sink");
        }
    }

    fn act(&mut self) {
        match self.rng.u8(..8) {
            0 => self.serve_sink(),
            1 => self.serve_survey(),
            2 => self.serve_worker(),
            3 => {
                if let Some(checkpoint) = self.backlog.ledger.pop_front() {
                    self.ledger = Some(checkpoint.clone());
                    self.report(checkpoint.claim, Report::Stored(checkpoint.position));
                }
            }
            4 => {
                if let Some(checkpoint) = self.backlog.group.pop_front() {
                    self.group = Some(checkpoint.clone());
                    self.report(checkpoint.claim, Report::Committed(checkpoint.position));
                }
            }
            5 if self.machine.wants_batch() && self.fetching && self.cursor < LOG_END => {
                self.backlog.batches.push((self.lease.unwrap().0, self.cursor));
                self.step(Event::Dispatched);
            }
            6 if self.fails(8) => self.disturb(),
            _ => {
                self.now += Duration::from_millis(self.rng.u64(..400));
                self.step(Event::Tick);
                self.order.clone().into_iter().for_each(|order| self.step(Event::Ordered(order)));
            }
        }
        if self.machine.phase() == Phase::Gone {
            assert!(!self.fetching && self.lease.is_none(), "gone, but still at work");
            self.machine = Machine::new(self.transactional, false, self.rng.u64(..), self.now);
        }
    }

    fn disturb(&mut self) {
        match self.rng.u8(..4) {
            0 => self.step(Event::Lost),
            1 => self.step(Event::Interrupted(Interruption { cause: "fetch failed".into(), finding: None })),
            2 => {
                let deadline = self.now + Duration::from_millis(self.rng.u64(..5000));
                self.step(Event::Revoked { deadline });
            }
            _crash => {
                (self.backlog, self.lease, self.fetching) = (Backlog::default(), None, false);
                self.ledger = self.ledger.take().filter(|_| self.rng.bool());
                self.machine = Machine::new(self.transactional, false, self.rng.u64(..), self.now);
            }
        }
    }

    fn serve_sink(&mut self) {
        let Some((claim, action, records)) = self.backlog.sink.pop_front() else { return };
        match action {
            Action::Open(_) => self.report(claim, Report::Opened(None)),
            Action::Deliver(checkpoint) if self.lease == Some((claim, true)) => {
                let voided = self.fails(12);
                // A failed write may have gone through all the same.
                if !voided || self.rng.bool() {
                    for offset in records {
                        assert!(offset <= self.written_below, "a record was skipped");
                        self.written_below = self.written_below.max(offset + 1);
                        self.output.push(offset);
                    }
                    if self.transactional {
                        self.group = Some(checkpoint.clone());
                    }
                }
                self.lease = Some((claim, !voided));
                self.report(
                    claim,
                    if voided { Report::Voided("failed".into()) } else { Report::Durable(checkpoint.position) },
                );
            }
            Action::Deliver(_) => {}
            _ => self.report(claim, Report::Released),
        }
    }

    fn serve_survey(&mut self) {
        let Some((claim, brief)) = self.backlog.surveys.pop_front() else { return };
        let facts = Facts {
            brief,
            group: self.group.clone().map(Commit::Tagged),
            ledger: self.ledger.clone(),
            log_end: LOG_END,
            origin: Origin { partitions: 1, ..Origin::default() },
            ..Facts::default()
        };
        let facts = if self.fails(5) { Err("timed out".into()) } else { Ok(facts) };
        let policy = Policy { transactional: self.transactional, ..Policy::default() };
        self.report(claim, Report::Decided(choose(facts, &policy)));
    }

    fn serve_worker(&mut self) {
        let Some((claim, from)) = self.backlog.batches.pop() else { return };
        let mut to = (from + self.rng.i64(1..6)).min(LOG_END);
        let mut end = BatchEnd::Whole;
        if let Some(poison) = self.poison.filter(|poison| (from..to).contains(poison)) {
            (to, end) = (poison, BatchEnd::Fault("trapped".into()));
        } else if self.fails(8) {
            (to, end) = (self.rng.i64(from..to), BatchEnd::RetryLater { reason: "busy".into(), after: Duration::ZERO });
        }
        if self.lease.is_some_and(|(current, _)| current == claim) {
            self.cursor = to;
        }
        self.in_hand = (from..to).collect();
        self.report(claim, Report::Processed { next: Position::at(to), end });
    }
}

#[test]
fn no_record_is_lost_or_under_transactions_repeated_and_every_run_finishes() {
    for seed in 0..1000 {
        let mut world = World::new(seed);
        (0..600).for_each(|_| world.act());
        world.faults = false;
        (0..1500).for_each(|_| world.act());

        let stop = world.poison.unwrap_or(LOG_END);
        let mut output = world.output;
        if !world.transactional {
            let mut highest = -1;
            output.retain(|&offset| offset > highest && mem::replace(&mut highest, offset) < offset);
        }
        assert_eq!(output, (0..stop).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!([world.group, world.ledger].map(|it| it.unwrap().position.offset), [stop; 2], "seed {seed}");
        let phase = if world.poison.is_some() { Phase::Halted } else { Phase::Running };
        assert_eq!(world.machine.phase(), phase, "seed {seed}");
    }
}

fn running(seed: u64) -> World {
    let mut world = World { faults: false, poison: None, ..World::new(seed) };
    while world.output.is_empty() {
        world.act();
    }
    world
}

#[test]
fn a_revocation_with_time_to_spare_repeats_nothing() {
    for seed in 0..200 {
        let mut world = running(seed);
        world.step(Event::Revoked { deadline: world.now + Duration::from_secs(3600) });
        (0..1500).for_each(|_| world.act());
        assert_eq!(world.output, (0..LOG_END).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn a_revocation_ends_at_its_deadline_though_nothing_answers() {
    let World { mut machine, now, .. } = running(1);
    let deadline = now + Duration::from_secs(5);
    machine.step(Event::Revoked { deadline }, now);
    assert_eq!(machine.phase(), Phase::Draining);
    assert_eq!(machine.step(Event::Tick, deadline).last(), Some(&Action::Cancel));
    assert_eq!(machine.phase(), Phase::Gone);
}

impl World {
    fn give(&mut self, change: Change) {
        let (after, becomes) = (self.group.as_ref().unwrap().steering.revision, Revision(self.rng.u64(..)));
        let (cause, author) = ("asked".into(), Default::default());
        self.order = Some(Order { after, becomes, change, expected: None, at_ms: 0, cause, author });
    }

    /// Acts until the group's commit shows the order.
    fn await_order(&mut self) {
        let becomes = self.order.as_ref().unwrap().becomes;
        let shown = (0..100_000).any(|_| {
            self.act();
            self.group.as_ref().unwrap().steering.revision == becomes
        });
        assert!(shown, "the order was never applied");
    }
}

#[test]
fn through_crashes_a_reset_applies_once_and_nothing_older_follows_it() {
    for seed in 0..500 {
        let mut world = World { faults: true, ..running(seed) };
        world.give(Change::Seek(0));
        world.await_order();
        world.output.clear();
        (0..600).for_each(|_| world.act());
        world.faults = false;
        (0..1500).for_each(|_| world.act());
        if world.transactional {
            assert_eq!(world.output, (0..LOG_END).collect::<Vec<_>>(), "seed {seed}");
        }
        assert_eq!((world.output[0], world.group.unwrap().position.offset), (0, LOG_END), "seed {seed}");
    }
}

#[test]
fn a_pause_outlives_crashes_until_a_resume() {
    for seed in 0..300 {
        let mut world = World { faults: true, ..running(seed) };
        world.give(Change::Pause);
        world.await_order();
        let before = world.output.len();
        (0..600).for_each(|_| world.act());
        assert_eq!(world.output.len(), before, "seed {seed}");
        world.faults = false;
        world.give(Change::Resume);
        (0..2000).for_each(|_| world.act());
        assert_eq!(world.group.unwrap().position.offset, LOG_END, "seed {seed}");
    }
}

#[test]
fn a_diverged_log_is_read_again_from_there() {
    let mut world = running(1);
    (0..1500).for_each(|_| world.act());
    let finding = Some(Finding::Truncated(Some(40)));
    world.step(Event::Interrupted(Interruption { cause: "the log was truncated".into(), finding }));
    (0..1500).for_each(|_| world.act());
    assert_eq!(world.output, (0..LOG_END).chain(40..LOG_END).collect::<Vec<_>>());
}
