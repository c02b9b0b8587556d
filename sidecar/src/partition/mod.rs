//! One partition's life, as a pure state machine: events and the time go in, actions come out.
//!
//! ```text
//!      assigned --> claiming --> running or paused --> draining --> gone
//!                    |    ^                              |   |
//!                    |    +------------------------------+   v
//!                    +<----------------------------------> halted
//! ```

mod event;
mod narrowing;
mod progress;

use std::mem;
use std::time::{Duration, Instant};

pub use event::{Action, BatchEnd, Event, Interruption, Report};
use fastrand::Rng;
pub use narrowing::{Narrowing, Verdict};
use progress::Progress;
use serde::{Deserialize, Serialize};

use crate::offsets::checkpoint::{ClaimId, LogId};
use crate::offsets::order::{Change, Order, Revision};
use crate::offsets::start::{Brief, Decision, Finding, Halt};
use crate::record::Position;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Short, because it adds to the time that a takeover needs.
const MAX_CLAIM_BACKOFF: Duration = Duration::from_secs(1);
const MAX_PLUGIN_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Debug)]
enum State {
    Claiming(Step),
    Running(Work),
    Paused,
    Draining { then: Then, released: bool },
    Halted(Halt),
    Gone,
}

#[derive(Debug)]
enum Step {
    Waiting { until: Instant },
    Opening,
    Surveying,
    Recording,
}

#[derive(Debug)]
enum Work {
    Idle,
    Busy,
    BackingOff { until: Instant },
}

#[derive(Debug)]
enum Then {
    Claim,
    Halt(Halt),
    Leave { deadline: Instant },
}

/// A partition's state as an operator sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Claiming,
    Running,
    Paused,
    Draining,
    Halted,
    Gone,
}

/// What the latest choice of a start found.
#[derive(Debug)]
pub struct Standing {
    pub revision: Revision,
    pub log: LogId,
    /// If not, it halted without a start, and has committed nothing.
    pub started: bool,
    probing: bool,
}

/// What a machine must know of its pipeline.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The sink commits the group's offsets.
    pub transactional: bool,
    pub dead_letters: bool,
}

#[derive(Debug)]
pub struct Machine {
    state: State,
    claim: Option<ClaimId>,
    /// Present from the choice of the start until the claim ends.
    progress: Option<Progress>,
    fetching: bool,
    /// What has kept it from making progress, and how many times running.
    trouble: Option<String>,
    failures: u32,
    /// Holds until a claim is recorded.
    brief: Brief,
    standing: Option<Standing>,
    narrowing: Option<Narrowing>,
    /// The halt to go back to once a pause is recorded.
    kept_halt: Option<Halt>,
    setting: Setting,
    rng: Rng,
    actions: Vec<Action>,
}

impl Machine {
    /// A newly assigned partition, which claims at its first [`Event::Tick`]. With `hold`, it starts paused.
    pub fn new(setting: Setting, hold: bool, seed: u64, now: Instant) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            state: State::Claiming(Step::Waiting { until: now }),
            claim: None,
            progress: None,
            fetching: false,
            trouble: None,
            failures: 0,
            brief: Brief { fresh: Revision(rng.u64(..)), hold, ..Brief::default() },
            standing: None,
            narrowing: None,
            kept_halt: None,
            setting,
            rng,
            actions: Vec::new(),
        }
    }

    pub fn step(&mut self, event: Event, now: Instant) -> Vec<Action> {
        match event {
            Event::Tick => self.on_tick(now),
            Event::Revoked { deadline } => self.drain(Then::Leave { deadline }),
            Event::Lost => self.end_claim(State::Gone),
            Event::Dispatched if self.wants_batch() => self.state = State::Running(Work::Busy),
            Event::Interrupted(Interruption { cause, finding }) if self.is_settled() => {
                let probing = self.standing.as_ref().is_some_and(|standing| standing.probing);
                self.brief.finding = finding.or(probing.then_some(Finding::Short));
                // The next claim usually finds the cause, and puts it better.
                if self.failures > 0 && self.brief.finding.is_none() {
                    self.note_trouble(cause);
                }
                self.claim_again(now);
            }
            Event::Ordered(order) if self.takes(&order) => {
                let started = self.standing.as_ref().is_some_and(|standing| standing.started);
                self.kept_halt = self.halt().filter(|_| started && order.change == Change::Pause).cloned();
                (self.brief.order, self.failures, self.narrowing) = (Some(order), 0, None);
                self.claim_again(now);
            }
            Event::NewPlugin if self.halt().is_some_and(|halt| halt.record.is_some()) => {
                (self.failures, self.narrowing) = (0, None);
                self.claim_again(now);
            }
            Event::NewPlugin if matches!(self.state, State::Running(Work::BackingOff { .. })) => {
                self.failures = 0;
                self.run();
            }
            Event::Report(claim, report) if self.claim == Some(claim) => self.on_report(claim, report, now),
            Event::Dispatched | Event::Interrupted(_) | Event::NewPlugin | Event::Ordered(_) | Event::Report(..) => {}
        }
        self.finish_draining(now);
        mem::take(&mut self.actions)
    }

    pub fn wants_batch(&self) -> bool {
        matches!(self.state, State::Running(Work::Idle))
    }

    pub fn phase(&self) -> Phase {
        match self.state {
            State::Claiming(_) => Phase::Claiming,
            State::Running(_) => Phase::Running,
            State::Paused => Phase::Paused,
            State::Draining { .. } => Phase::Draining,
            State::Halted(_) => Phase::Halted,
            State::Gone => Phase::Gone,
        }
    }

    pub fn durable(&self) -> Option<Position> {
        self.progress.as_ref()?.durable()
    }

    pub fn awaits_sink(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.durable() != Some(progress.delivered().position))
    }

    /// Present while it looks for a refused record. Each batch is then committed by itself.
    pub fn narrowing(&self) -> Option<&Narrowing> {
        self.narrowing.as_ref()
    }

    pub fn standing(&self) -> Option<&Standing> {
        self.standing.as_ref()
    }

    /// The revision that an order must follow, while it can take one.
    pub fn open_to_orders(&self) -> Option<Revision> {
        self.standing().filter(|_| self.is_settled()).map(|standing| standing.revision)
    }

    pub fn halt(&self) -> Option<&Halt> {
        match &self.state {
            State::Halted(halt) | State::Draining { then: Then::Halt(halt), .. } => Some(halt),
            _ => None,
        }
    }

    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    fn is_settled(&self) -> bool {
        matches!(self.state, State::Running(_) | State::Paused | State::Halted(_))
    }

    /// An order that is still in the brief has been tried, and led to a halt.
    fn takes(&self, order: &Order) -> bool {
        self.open_to_orders() == Some(order.after) && self.brief.order.as_ref() != Some(order)
    }

    fn claim_again(&mut self, now: Instant) {
        if self.progress.is_some() { self.drain(Then::Claim) } else { self.proceed(Then::Claim, now) }
    }

    fn on_tick(&mut self, now: Instant) {
        match self.state {
            State::Claiming(Step::Waiting { until }) if now >= until => {
                let claim = *self.claim.insert(ClaimId(self.rng.u64(..)));
                self.state = State::Claiming(Step::Opening);
                self.actions.push(Action::Open(claim));
            }
            State::Running(Work::BackingOff { until }) if now >= until => self.run(),
            _ => {}
        }
    }

    fn on_report(&mut self, claim: ClaimId, report: Report, now: Instant) {
        match (report, &mut self.state, &mut self.progress) {
            (Report::Opened(row), State::Claiming(step @ Step::Opening), _) => {
                *step = Step::Surveying;
                self.actions.push(Action::Survey(row, self.brief.clone()));
            }
            (Report::Decided(decision), State::Claiming(Step::Surveying), _) => self.on_decided(claim, decision, now),
            (Report::Processed { next, end }, State::Running(Work::Busy), Some(progress)) => {
                self.actions.extend(progress.deliver(next));
                self.standing.iter_mut().for_each(|standing| standing.probing = false);
                self.on_batch_end(next, end, now);
            }
            (Report::Durable(position), _, Some(progress)) => {
                // The claim's own start proves nothing about records, so it does not end a back-off.
                if progress.durable().is_some() && !matches!(self.state, State::Running(Work::BackingOff { .. })) {
                    (self.trouble, self.failures) = (None, 0);
                }
                self.actions.push(progress.on_durable(position, self.setting.transactional));
                self.narrowing.take_if(|narrowing| narrowing.is_over(position));
            }
            (Report::Committed(position), _, Some(progress)) => self.actions.extend(progress.on_committed(position)),
            (Report::Stored(position), state, Some(progress)) => {
                self.actions.extend(progress.on_stored(position));
                if matches!(state, State::Claiming(Step::Recording)) {
                    self.trouble = None;
                    self.brief = Brief { fresh: Revision(self.rng.u64(..)), ..Brief::default() };
                    match (progress.delivered().steering.paused, self.kept_halt.take()) {
                        (true, Some(halt)) => self.end_claim(State::Halted(halt)),
                        (true, None) => self.state = State::Paused,
                        (false, _) => self.run(),
                    }
                }
            }
            (Report::Released, State::Draining { released, .. }, _) => *released = true,
            (Report::Voided(cause), _, Some(_)) => {
                self.note_trouble(cause);
                // Even a partition that was about to halt claims again: the records before the bad one are lost.
                self.abandon(Then::Claim);
            }
            (Report::Refused { reason, below, source, letter }, _, Some(progress)) => {
                let (from, last) = (progress.durable().map_or(0, |durable| durable.offset), self.narrowing.take());
                let found = || Narrowing::with_dead_letter(last.clone(), source, letter, &reason);
                let dead_letters = self.setting.dead_letters;
                self.narrowing =
                    Narrowing::after_refusal(last.as_ref(), from..below).or_else(|| found().filter(|_| dead_letters));
                self.failures = 0;
                if self.narrowing.is_some() {
                    self.note_trouble(format!("looking for the record at fault, because {reason}"));
                    return self.abandon(Then::Claim);
                }
                self.abandon(Then::Halt(Halt::at_record(source, &reason)));
            }
            _ => {}
        }
    }

    fn on_decided(&mut self, claim: ClaimId, decision: Decision, now: Instant) {
        match decision {
            Decision::Retry(cause) => {
                self.note_trouble(cause);
                self.proceed(Then::Claim, now);
            }
            Decision::Halt(halt, revision, log) => {
                self.standing = Some(Standing { revision, log, started: false, probing: false });
                self.proceed(Then::Halt(halt), now);
            }
            Decision::Start(start) => {
                let (revision, log) = (start.steering.revision, start.log.clone());
                self.standing = Some(Standing { revision, log, started: true, probing: start.probing });
                let progress = self.progress.insert(Progress::new(claim, start));
                self.actions.push(Action::Deliver(progress.delivered().clone()));
                self.state = State::Claiming(Step::Recording);
            }
        }
    }

    fn on_batch_end(&mut self, next: Position, end: BatchEnd, now: Instant) {
        match end {
            BatchEnd::GoOn => self.run(),
            BatchEnd::RetryLater { reason, after } => {
                self.note_trouble(format!("the plugin asked to retry at offset {}: {reason}", next.offset));
                // The records are fetched again, so that waiting holds no memory.
                self.stop_fetch();
                let until = now + self.backoff(MAX_PLUGIN_BACKOFF).max(after);
                self.state = State::Running(Work::BackingOff { until });
            }
            BatchEnd::Fault(cause) => self.drain(Then::Halt(Halt::at_record(next.offset, &cause))),
        }
    }

    fn run(&mut self) {
        self.state = State::Running(Work::Idle);
        if let Some(progress) = &self.progress
            && !mem::replace(&mut self.fetching, true)
        {
            self.actions.push(Action::Fetch(progress.delivered().position));
        }
    }

    fn stop_fetch(&mut self) {
        if mem::take(&mut self.fetching) {
            self.actions.push(Action::StopFetch);
        }
    }

    /// Winds the claim up. A batch that is with a worker has had no effect yet, so it is not waited for.
    fn drain(&mut self, next: Then) {
        self.stop_fetch();
        match (&mut self.state, &mut self.progress) {
            (State::Draining { then: Then::Leave { .. }, .. }, _) => {}
            (State::Draining { then, .. }, _) => *then = next,
            (state, Some(progress)) => {
                *state = State::Draining { then: next, released: false };
                self.actions.push(Action::Release);
                self.actions.extend(progress.hurry());
            }
            // Without progress there is nothing to save, and only a revocation comes here.
            (_, None) => self.end_claim(State::Gone),
        }
    }

    /// Drains a claim that the sink has dropped.
    fn abandon(&mut self, next: Then) {
        self.drain(next);
        if let State::Draining { released, .. } = &mut self.state {
            *released = true;
        }
    }

    fn finish_draining(&mut self, now: Instant) {
        let State::Draining { then, released } = &mut self.state else { return };
        let overdue = matches!(then, Then::Leave { deadline } if now >= *deadline);
        let saved = *released && self.progress.as_ref().is_some_and(Progress::is_saved);
        if saved || overdue {
            let then = mem::replace(then, Then::Claim);
            if !saved {
                self.actions.push(Action::Warn("given up before its last offset could be committed".into()));
            }
            self.proceed(then, now);
        }
    }

    fn proceed(&mut self, then: Then, now: Instant) {
        let state = match then {
            Then::Claim => State::Claiming(Step::Waiting { until: now + self.backoff(MAX_CLAIM_BACKOFF) }),
            Then::Leave { .. } => State::Gone,
            Then::Halt(halt) => {
                self.actions.push(Action::Halt(halt.clone()));
                State::Halted(halt)
            }
        };
        self.end_claim(state);
    }

    fn end_claim(&mut self, state: State) {
        self.stop_fetch();
        if self.claim.take().is_some() {
            self.actions.push(Action::Cancel);
        }
        (self.state, self.progress) = (state, None);
    }

    fn note_trouble(&mut self, cause: String) {
        if self.trouble.as_ref() != Some(&cause) {
            self.actions.push(Action::Warn(cause.clone()));
            self.trouble = Some(cause);
        }
    }

    fn backoff(&mut self, limit: Duration) -> Duration {
        let full = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(self.failures)).min(limit);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(0.5 + self.rng.f64() / 2.0)
    }
}

#[cfg(test)]
mod simulation;
