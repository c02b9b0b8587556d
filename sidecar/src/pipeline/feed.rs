//! Moves records from the fetcher to the workers: within the memory budget, at the allowed rates, and in turn.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tracing::{debug, warn};

use super::slot::{Errand, Intake, Next, Slot};
use super::worker::{Job, Processed, TURN};
use crate::config::{PipelineConfig, Replay};
use crate::flow::backlog::Allowance;
use crate::flow::batcher::{BatchLimits, Batcher};
use crate::flow::budget::{Budget, Shares};
use crate::flow::rate::Rate;
use crate::flow::turns::Turns;
use crate::flow::watchdog::{Waiting, Watchdog};
use crate::kafka::Fetcher;
use crate::partition::{Event, Interruption};
use crate::record::{Partition, Position, summary};
use crate::threads::Bell;

/// How long fetches are kept small for a partition whose records are not known yet.
const WARY_TIME: Duration = Duration::from_secs(3);
/// A job that may take longer is not queued behind a busy worker, where it could go before a quicker one.
const SHORT_JOB: Duration = Duration::from_millis(50);

/// How many rested partitions are started again at a time, for each 10 ms of the round trip. A fetch often serves
/// only one, and a broker takes the longer over it the more it names.
const REFILLS: usize = 8;
/// The more partitions are each held to a rate, the longer their batches, or there would be too many.
const SPAN_PER_PARTITION: Duration = Duration::from_micros(400);

pub type Slots = HashMap<Partition, Slot>;

pub struct Feed {
    fetcher: Fetcher,
    jobs: Sender<Job>,
    workers: usize,
    jobs_out: usize,
    limits: BatchLimits,
    shares: Shares,
    allowance: Allowance,
    replay: Option<Replay>,
    input: Budget,
    pub output: Budget,
    /// The whole group's rate, and this replica's part of it.
    rate: Option<(f64, Rate)>,
    turns: Turns,
    /// The rested partitions that wait to be started, and since when each started one has been waiting for records.
    refills: VecDeque<Partition>,
    refilling: HashMap<Partition, Instant>,
    wary: bool,
    watchdog: Watchdog,
}

impl Feed {
    pub fn new(config: &PipelineConfig, fetcher: Fetcher, jobs: Sender<Job>, workers: usize, bell: Bell) -> Self {
        let (limits, shares) = (config.batch, config.memory);
        let input_bytes = shares.flowing.min(workers.max(2) << 20).max(2 * limits.max_bytes);
        Self {
            allowance: Allowance::new(shares.waiting, 1, limits.max_bytes, fetcher.round_trip()),
            fetcher,
            jobs,
            workers,
            jobs_out: 0,
            limits,
            shares,
            replay: config.replay.clone(),
            // Only the driver frees input, so it needs no waking.
            input: Budget::new(input_bytes, || ()),
            output: Budget::new(shares.flowing, move || bell.ring()),
            rate: config.max_rate.map(|rate| (rate, Rate::new(rate))),
            turns: Turns::default(),
            refills: VecDeque::new(),
            refilling: HashMap::new(),
            wary: true,
            watchdog: Watchdog::new(Instant::now()),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.jobs_out == 0
    }

    /// The sink can commit only so much at a time.
    pub fn limit_output(&self, bytes: usize) {
        self.output.set_limit(bytes.min(self.shares.flowing));
    }

    pub fn start(&mut self, partition: &Partition, slot: &mut Slot, from: Position, now: Instant) {
        debug!("{partition}: reading from offset {}", from.offset);
        let wanted = self.replay.as_ref().map_or(0..i64::MAX, |it| it.offsets.get(partition).cloned().unwrap_or(0..0));
        let mut batcher = Batcher::new(self.limits, from);
        batcher.skip_to(Position::at(wanted.start), now);
        let (from, intake) =
            (batcher.next(), slot.intake.insert(Intake::new(batcher, self.input.charge(0), wanted.end)));
        self.wary |= slot.unseen_since.is_some();
        self.fetch(partition, intake, from);
    }

    pub fn stop(&mut self, partition: &Partition, slot: &mut Slot) {
        slot.intake = None;
        self.fetcher.stop(partition);
    }

    /// Puts the partition in line for a worker, if it wants one.
    pub fn offer(&mut self, partition: &Partition, slot: &mut Slot) {
        if slot.machine.wants_batch() {
            self.turns.join(partition, &mut slot.ticket);
        }
    }

    /// `total` is how many partitions the whole group has.
    pub fn tick(&mut self, slots: &mut Slots, total: usize, now: Instant) {
        self.fetcher.serve_events();
        self.allowance =
            Allowance::new(self.shares.waiting, slots.len(), self.limits.max_bytes, self.fetcher.round_trip());
        if let Some((whole, own)) = &mut self.rate {
            own.per_second = *whole * slots.len().max(1) as f64 / total.max(slots.len()).max(1) as f64;
        }
        self.refilling.retain(|_, since| now < *since + self.allowance.patience);
        self.wary = false;
        for (partition, slot) in slots {
            self.wary |= slot.intake.is_some() && slot.unseen_since.is_some_and(|since| now < since + WARY_TIME);
            self.regulate(partition, slot, now);
            // Its window may have to close early now.
            if slot.intake.as_ref().is_some_and(Intake::holds_anything) {
                self.offer(partition, slot);
            }
        }
    }

    /// Takes in what has arrived, and hands out jobs. Returns when to do so again, if nothing happens before,
    /// and the partitions that cannot go on reading.
    pub fn pump(&mut self, slots: &mut Slots, now: Instant) -> (Option<Instant>, Vec<(Partition, Interruption)>) {
        self.fill(slots, now);
        while let Some(partition) = self.turns.take_rung(now) {
            slots.get_mut(&partition).into_iter().for_each(|slot| self.offer(&partition, slot));
        }
        let mut interrupted = Vec::new();
        let rate_allows = self.dispatch(slots, &mut interrupted, now).err();
        self.refill(slots, now);
        let crowded = self.input.is_spent();
        self.watchdog.note_crowding(crowded);
        self.fetcher.admit(!crowded, self.wary, now);
        (rate_allows.into_iter().chain(self.turns.next_alarm()).min(), interrupted)
    }

    /// Takes a job's leftovers back. There is no slot if the partition was given up meanwhile.
    pub fn settle(&mut self, slot: Option<&mut Slot>, processed: &mut Processed, now: Instant) {
        self.jobs_out -= 1;
        let Some(slot) = slot else { return };
        slot.ticket.charge(processed.took);
        slot.took = processed.took;
        if processed.lease.is_cancelled() {
            return;
        }
        slot.notes = processed.notes.clone();
        if let Some((rest, opened)) = processed.rest.take() {
            self.rates(slot).for_each(|rate| rate.refund(rest.len()));
            let Some(intake) = &mut slot.intake else { return };
            intake.put_back(rest, opened);
        }
        self.regulate(&processed.lease.partition, slot, now);
    }

    /// The partitions to ask the broker about, when it is time. Answer with [`Feed::on_behind`].
    pub fn suspects(&mut self, slots: &Slots, now: Instant) -> Option<Waiting> {
        let waiting = slots.iter().filter_map(|(partition, slot)| Some((partition.clone(), slot.awaited()?)));
        self.watchdog.looks(now).then(|| waiting.collect())
    }

    pub fn on_behind(&mut self, slots: &mut Slots, mut behind: Waiting, now: Instant) {
        behind.retain(|partition, offset| slots.get(partition).and_then(Slot::awaited) == Some(*offset));
        // A long run of aborted records moves no offset, and starting again would start it from its beginning.
        if self.fetcher.take_skipping() {
            behind.clear();
        }
        let stalled = Vec::from_iter(self.watchdog.found(behind, now).cloned());
        if stalled.is_empty() {
            return;
        }
        let intakes = slots.iter_mut().filter_map(|(partition, slot)| Some((partition, slot.intake.as_mut()?)));
        if self.watchdog.was_crowded() {
            let busy = intakes.filter_map(|(partition, intake)| intake.give_way().then_some(partition));
            return busy.for_each(|partition| self.fetcher.stop(partition));
        }
        warn!("{}: {}", summary(&stalled), self.stall());
        self.fetcher.renew();
        for (partition, intake) in intakes {
            intake.fetching().into_iter().for_each(|from| self.fetch(partition, intake, from));
        }
    }

    /// Why the partition gets no records, if the watchdog has noticed that.
    pub fn stall_of(&self, partition: &Partition, slot: &Slot) -> Option<&'static str> {
        self.watchdog.is_stalled(partition, slot.awaited()?).then(|| self.stall())
    }

    fn stall(&self) -> &'static str {
        if self.watchdog.was_crowded() {
            "waiting for its turn, while the backlogs of other partitions take the room"
        } else {
            "there are records to read, but none arrive; fetching again on new connections"
        }
    }

    fn fetch(&mut self, partition: &Partition, intake: &mut Intake, from: Position) {
        if let Err(error) = self.fetcher.start(partition, from) {
            intake.interrupt(format!("cannot start fetching: {error}"));
        }
    }

    /// Drains all of it, since records are far smaller once they are packed.
    fn fill(&mut self, slots: &mut Slots, now: Instant) {
        let mut touched = Vec::new();
        while self.fetcher.drain(|partition, fetched| {
            let Some(slot) = slots.get_mut(partition) else { return };
            slot.unseen_since = None;
            let Some(intake) = &mut slot.intake else { return };
            intake.accept(fetched, now);
            if touched.last() != Some(partition) {
                touched.push(partition.clone());
            }
        }) {}
        for partition in touched {
            self.refilling.remove(&partition);
            let slot = slots.get_mut(&partition).expect("it was there just now");
            self.regulate(&partition, slot, now);
            self.offer(&partition, slot);
        }
    }

    fn refill(&mut self, slots: &mut Slots, now: Instant) {
        let most = REFILLS * (1 + self.fetcher.round_trip().as_millis() as usize / 10);
        while self.refilling.len() < most
            && let Some(partition) = self.refills.pop_front()
        {
            let intake = slots.get_mut(&partition).and_then(|slot| slot.intake.as_mut());
            if let Some((from, intake)) = intake.and_then(|intake| Some((intake.resume()?, intake))) {
                self.fetch(&partition, intake, from);
                self.refilling.insert(partition, now);
            }
        }
    }

    fn regulate(&mut self, partition: &Partition, slot: &mut Slot, now: Instant) {
        let (patience, window) = (self.allowance.patience, self.limits.max_wait);
        // Under a rate all partitions hold a backlog at once, so each may claim less beyond its share.
        let by_rate = self.rates(slot).map(|rate| rate.records_within(patience / 4 + window)).min();
        let work = slot.notes.calls.pace.records_within(patience + window).min(by_rate.unwrap_or(usize::MAX));
        let waits = by_rate.is_some() || !self.limits.max_wait.is_zero();
        let Some(intake) = &mut slot.intake else { return };
        match intake.regulate(self.allowance, work, waits, now) {
            Some(Errand::Stop(records, bytes)) => {
                self.fetcher.stop(partition);
                self.fetcher.note_dropped(records, bytes);
            }
            Some(Errand::Start) => self.refills.push_back(partition.clone()),
            None => {}
        }
    }

    /// Fails with the time until which the pipeline's rate allows nothing.
    fn dispatch(
        &mut self,
        slots: &mut Slots,
        interrupted: &mut Vec<(Partition, Interruption)>,
        now: Instant,
    ) -> Result<(), Instant> {
        let window = self.limits.max_wait;
        let allowed = |rate: Option<&Rate>, span| rate.map_or(Ok(usize::MAX), |rate| rate.allowance(span, now));
        let own_span = window.max(SPAN_PER_PARTITION * slots.len().min(600) as u32);
        while let Some(partition) = self.turns.first().cloned() {
            let Some(slot) = slots.get_mut(&partition) else {
                self.turns.advance(None);
                continue;
            };
            // One job more than there are workers, so that none waits for the driver.
            if self.jobs_out >= self.workers + usize::from(slot.took < SHORT_JOB) || self.output.is_spent() {
                break;
            }
            let for_pipeline = allowed(self.rate.as_ref().map(|(_, rate)| rate), window)?;
            self.turns.advance(Some(&mut slot.ticket));
            let (pace, narrowing) = (slot.notes.calls.pace, slot.machine.narrowing());
            let for_turn =
                if window.is_zero() { pace.records_within(2 * TURN).max(pace.records()) } else { usize::MAX };
            let most = for_pipeline.min(for_turn).min(narrowing.map_or(usize::MAX, |narrowing| narrowing.records));
            let next = match (&mut slot.intake, allowed(slot.rate.as_ref(), own_span)) {
                (Some(intake), Ok(own)) if slot.machine.wants_batch() => {
                    intake.next(most.min(own), self.input.is_spent(), now)
                }
                (Some(_), Err(later)) => Next::Later(later),
                _ => Next::Nothing,
            };
            match next {
                Next::Batch(batch, opened) => {
                    let (lease, verdict) =
                        (slot.lease.clone(), narrowing.and_then(|narrowing| narrowing.verdict.clone()));
                    self.rates(slot).for_each(|rate| rate.spend(batch.len(), now));
                    let (lease, output_bytes) = (lease.expect("it runs under a claim"), self.output.limit() / 2);
                    let _ =
                        self.jobs.send(Job { lease, batch, opened, notes: slot.notes.clone(), verdict, output_bytes });
                    self.jobs_out += 1;
                    slot.machine.step(Event::Dispatched, now);
                    self.regulate(&partition, slot, now);
                }
                Next::Interruption(interruption) => interrupted.push((partition, interruption)),
                Next::Later(at) => self.turns.set_alarm(&partition, &mut slot.ticket, at, now),
                Next::Nothing => {}
            }
        }
        Ok(())
    }

    fn rates<'a>(&'a mut self, slot: &'a mut Slot) -> impl Iterator<Item = &'a mut Rate> {
        slot.rate.iter_mut().chain(self.rate.iter_mut().map(|(_, rate)| rate))
    }
}
