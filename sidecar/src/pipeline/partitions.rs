//! The partitions that this replica owns: feeds events to their machines, and carries out the actions.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tracing::{debug, error, warn};

use super::Message;
use super::handle::Owned;
use super::scout::Survey;
use super::slot::{Intake, Next, Slot};
use super::worker::{Job, Processed};
use crate::config::PipelineConfig;
use crate::flow::batcher::{BatchLimits, Batcher};
use crate::flow::budget::Budget;
use crate::kafka::Fetcher;
use crate::lease::Lease;
use crate::ledger::{self, Entry, Ledger};
use crate::offsets::advice;
use crate::offsets::commits::CommitQueue;
use crate::offsets::order::Orders;
use crate::offsets::origin::Layout;
use crate::partition::{Action, Event, Interruption, Machine, Phase, Report};
use crate::record::{Outputs, Partition};
use crate::sink::{Request, Unit};
use crate::steer::view::Status;
use crate::threads::Bell;

/// Packed records that wait for a worker, and outputs that wait for the sink.
const INPUT_BYTES: usize = 2 << 20;
const OUTPUT_BYTES: usize = 4 << 20;
const LONG_WAIT: Duration = Duration::from_secs(1);

pub struct Helpers {
    pub fetcher: Fetcher,
    pub jobs: Sender<Job>,
    pub workers: usize,
    pub sink: Sender<Request>,
    pub surveys: Sender<Vec<Survey>>,
    pub ledger: Ledger,
    pub messages: Sender<Message>,
}

pub struct Partitions {
    group: Arc<str>,
    limits: BatchLimits,
    transactional: bool,
    /// Until a resume is given after this time, newly assigned partitions start paused.
    holding_since_ms: Option<i64>,
    orders: Orders,
    helpers: Helpers,
    slots: HashMap<Partition, Slot>,
    /// Partitions that may have something for a worker, in turn.
    ready: VecDeque<Partition>,
    jobs_out: usize,
    input: Budget,
    output: Budget,
    /// Whether the sink was given a unit since it was last told that we are idle.
    delivered: bool,
    /// Gathered during one turn of the driver, and sent together.
    surveys: Vec<Survey>,
    stores: Vec<Entry>,
    stores_urgent: bool,
    pub commits: CommitQueue,
}

impl Partitions {
    pub fn new(config: &PipelineConfig, transactional: bool, helpers: Helpers, bell: Bell) -> Self {
        Self {
            group: config.group.clone(),
            limits: config.batch,
            transactional,
            holding_since_ms: config.start_paused.then(|| jiff::Timestamp::now().as_millisecond()),
            orders: Orders::default(),
            helpers,
            slots: HashMap::new(),
            ready: VecDeque::new(),
            jobs_out: 0,
            // Only the driver frees input, so it needs no waking.
            input: Budget::new(INPUT_BYTES.max(2 * config.batch.max_bytes), || ()),
            output: Budget::new(OUTPUT_BYTES, move || bell.ring()),
            delivered: false,
            surveys: Vec::new(),
            stores: Vec::new(),
            stores_urgent: false,
            commits: CommitQueue::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn owns(&self, partition: &Partition) -> bool {
        self.slots.contains_key(partition)
    }

    /// `holdup` is the reason of any running partition that has none of its own.
    pub fn inspect(&self, holdup: Option<&str>) -> HashMap<Partition, Owned> {
        let owned = |partition: &Partition, machine: &Machine| {
            let (halt, standing) = (machine.halt(), machine.standing());
            let advice = halt.map(|halt| advice::explain(&self.group, partition, halt));
            let status = Status {
                phase: machine.phase(),
                reason: advice
                    .or(machine.trouble().or(holdup.filter(|_| machine.phase() != Phase::Paused)).map(String::from)),
                revision: standing.map(|standing| standing.revision),
                unstarted: standing.is_some_and(|standing| !standing.started),
                bad_record: halt.and_then(|halt| halt.record),
            };
            Owned { status, durable: machine.durable().map(|position| position.offset) }
        };
        self.slots.iter().map(|(partition, slot)| (partition.clone(), owned(partition, &slot.machine))).collect()
    }

    pub fn assign(&mut self, partition: &Partition, now: Instant) {
        let machine = Machine::new(
            self.transactional,
            self.holding_since_ms.is_some(),
            uuid::Uuid::new_v4().as_u64_pair().1,
            now,
        );
        self.slots.entry(partition.clone()).or_insert(Slot::new(machine));
        self.step(partition, Event::Tick, now);
    }

    pub fn set_orders(&mut self, orders: Orders, now: Instant) {
        self.holding_since_ms = self.holding_since_ms.filter(|&since| orders.resumed_ms < Some(since));
        self.orders = orders;
        self.offer_orders(now);
    }

    /// Gives each partition the order that follows its revision, if there is one.
    pub fn offer_orders(&mut self, now: Instant) {
        if self.orders.pending.is_empty() {
            return;
        }
        let due = self.slots.iter().filter_map(|(partition, slot)| {
            let order = self.orders.following(partition, slot.machine.open_to_orders())?;
            Some((partition.clone(), order.clone()))
        });
        for (partition, order) in Vec::from_iter(due) {
            self.step(&partition, Event::Ordered(order), now);
        }
    }

    pub fn step(&mut self, partition: &Partition, event: Event, now: Instant) {
        self.step_holding(partition, event, Outputs::default(), now);
    }

    pub fn step_all(&mut self, event: &Event, now: Instant) {
        for partition in Vec::from_iter(self.slots.keys().cloned()) {
            self.step(&partition, event.clone(), now);
        }
    }

    pub fn report(&mut self, lease: &Lease, report: Report, now: Instant) {
        self.step(&lease.partition, Event::Report(lease.claim, report), now);
    }

    pub fn on_processed(&mut self, Processed { lease, outputs, next, end, rest }: Processed, now: Instant) {
        self.jobs_out -= 1;
        // Only the sink cancels a lease behind the machine's back, and it reports that itself.
        if lease.is_cancelled() {
            return;
        }
        if let Some(slot) = self.slots.get_mut(&lease.partition) {
            slot.rest = rest;
        }
        self.step_holding(&lease.partition, Event::Report(lease.claim, Report::Processed { next, end }), outputs, now);
    }

    /// Interrupts the partitions whose topic is no longer the one that they claimed.
    pub fn check_topics(&mut self, layout: &Layout, now: Instant) {
        let replaced = self.slots.iter().filter(|(partition, slot)| {
            let claimed = slot.machine.standing().and_then(|standing| standing.log.topic);
            claimed.is_some() && layout.0.get(&partition.topic).is_some_and(|shape| shape.id != claimed)
        });
        for partition in Vec::from_iter(replaced.map(|(partition, _)| partition.clone())) {
            let interruption = Interruption { cause: "the topic has a new id".into(), finding: None };
            self.step(&partition, Event::Interrupted(interruption), now);
        }
    }

    /// All partitions' records arrive through one queue, so one's backlog can keep the others' from being drained.
    pub fn relieve_crowding(&mut self, now: Instant) {
        if !self.input.is_spent() || self.slots.len() < 2 {
            return;
        }
        let crowding =
            self.slots.iter().filter(|(_, slot)| slot.backlog_since().is_some_and(|since| now >= since + LONG_WAIT));
        for partition in Vec::from_iter(crowding.map(|(partition, _)| partition.clone())) {
            self.step(&partition, Event::Crowding, now);
        }
    }

    pub fn awaits_sink(&self) -> bool {
        self.slots.values().any(|slot| slot.machine.awaits_sink())
    }

    pub fn serve_fetcher_events(&self) {
        self.helpers.fetcher.serve_events();
    }

    /// Moves records from the fetcher towards the workers, and sends off what this turn gathered.
    /// Returns when to do so again, if no message comes first.
    pub fn pump(&mut self, now: Instant) -> Option<Instant> {
        let mut more = self.fill(now);
        let window_ends = self.dispatch(now);
        more &= !self.input.is_spent();
        if self.jobs_out == 0 && !more && mem::take(&mut self.delivered) {
            let _ = self.helpers.sink.send(Request::Idle);
        }
        if !self.surveys.is_empty() {
            let _ = self.helpers.surveys.send(mem::take(&mut self.surveys));
        }
        if !self.stores.is_empty() {
            let messages = self.helpers.messages.clone();
            self.helpers.ledger.write(ledger::Write {
                group: self.group.clone(),
                entries: mem::take(&mut self.stores),
                urgent: mem::take(&mut self.stores_urgent),
                done: Box::new(move |entries| _ = messages.send(Message::Stored(entries))),
            });
        }
        if more { Some(now) } else { window_ends }
    }

    /// Returns whether the fetcher may hold more.
    fn fill(&mut self, now: Instant) -> bool {
        while !self.input.is_spent() {
            let more = self.helpers.fetcher.drain(|partition, fetched| {
                if let Some(slot) = self.slots.get_mut(partition)
                    && let Some(intake) = &mut slot.intake
                {
                    intake.accept(fetched, now);
                    enqueue(&mut self.ready, partition, slot);
                }
            });
            if !more {
                return false;
            }
        }
        true
    }

    /// Returns when the first batch window that is still open ends.
    fn dispatch(&mut self, now: Instant) -> Option<Instant> {
        let mut first_end: Option<Instant> = None;
        for _ in 0..self.ready.len() {
            // One job more than there are workers, so that none waits for the driver.
            if self.jobs_out > self.helpers.workers || self.output.is_spent() {
                break;
            }
            let Some(partition) = self.ready.pop_front() else { break };
            let Some(slot) = self.slots.get_mut(&partition) else { continue };
            slot.queued = false;
            match slot.next(self.input.is_spent(), now) {
                Next::Job(job) => {
                    self.jobs_out += 1;
                    let _ = self.helpers.jobs.send(job);
                    self.step(&partition, Event::Dispatched, now);
                }
                Next::Interruption(interruption) => self.step(&partition, Event::Interrupted(interruption), now),
                Next::Later(end) => {
                    first_end = Some(first_end.map_or(end, |first| first.min(end)));
                    enqueue(&mut self.ready, &partition, slot);
                }
                Next::Nothing => {}
            }
        }
        first_end
    }

    /// `outputs` are those that a resulting [`Action::Deliver`] is to carry.
    fn step_holding(&mut self, partition: &Partition, event: Event, mut outputs: Outputs, now: Instant) {
        let Some(slot) = self.slots.get_mut(partition) else { return };
        let (wanted_batch, mut failed) = (slot.machine.wants_batch(), None);
        for action in slot.machine.step(event, now) {
            let lease = || slot.lease.clone().expect("a claim is opened first");
            match action {
                Action::Open(claim) => {
                    let lease = slot.lease.insert(Lease::new(partition.clone(), claim));
                    let _ = self.helpers.sink.send(Request::Claim(lease.clone()));
                }
                Action::Survey(sink_row, brief) => self.surveys.push(Survey { lease: lease(), sink_row, brief }),
                Action::Deliver(checkpoint) => {
                    let (_charge, outputs) = (self.output.charge(outputs.weight()), mem::take(&mut outputs));
                    let unit = Unit {
                        lease: lease(),
                        checkpoint,
                        outputs,
                        alone: slot.machine.narrowed_to().is_some(),
                        _charge,
                    };
                    let _ = self.helpers.sink.send(Request::Take(Box::new(unit)));
                    self.delivered = true;
                }
                Action::Store { checkpoint, jump, urgent } => {
                    if let Some(jump) = &jump {
                        warn!("{partition}: going on at offset {}, because {}", jump.to, jump.cause);
                    }
                    self.stores.push(Entry { partition: partition.clone(), checkpoint, jump });
                    self.stores_urgent |= urgent;
                }
                Action::Commit { checkpoint, urgent } => self.commits.add(partition.clone(), checkpoint, urgent),
                Action::Fetch(from) => {
                    debug!("{partition}: reading from offset {}", from.offset);
                    let max_records = self.limits.max_records.min(slot.machine.narrowed_to().unwrap_or(usize::MAX));
                    slot.intake = Some(Intake::new(
                        Batcher::new(BatchLimits { max_records, ..self.limits }, from),
                        self.input.charge(0),
                    ));
                    failed = self.helpers.fetcher.start(partition, from).err();
                }
                Action::StopFetch => {
                    slot.intake = None;
                    self.helpers.fetcher.stop(partition);
                }
                Action::Release => _ = self.helpers.sink.send(Request::Release(lease())),
                Action::Cancel => {
                    lease().cancel();
                    (slot.lease, slot.rest) = (None, None);
                    self.commits.forget(partition);
                }
                Action::Warn(trouble) => warn!("{partition}: {trouble}"),
                Action::Halt(halt) => error!("{partition} halted: {}", advice::explain(&self.group, partition, &halt)),
            }
        }
        if slot.machine.phase() == Phase::Gone {
            self.slots.remove(partition);
        } else if let Some(error) = failed {
            let interruption = Interruption { cause: format!("cannot start fetching: {error}"), finding: None };
            self.step(partition, Event::Interrupted(interruption), now);
        } else if !wanted_batch {
            enqueue(&mut self.ready, partition, slot);
        }
    }
}

fn enqueue(ready: &mut VecDeque<Partition>, partition: &Partition, slot: &mut Slot) {
    if slot.machine.wants_batch() && !mem::replace(&mut slot.queued, true) {
        ready.push_back(partition.clone());
    }
}
