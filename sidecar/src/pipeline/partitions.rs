//! The partitions that this replica owns: feeds events to their machines, and carries out the actions.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use tracing::{error, warn};

use super::Message;
use super::feed::{Feed, Slots};
use super::handle::Owned;
use super::mailroom::Mailroom;
use super::scout::{Question, Survey};
use super::slot::Slot;
use super::worker::{Notes, Processed};
use crate::config::PipelineConfig;
use crate::flow::watchdog::Waiting;
use crate::lease::Lease;
use crate::ledger::{self, Entry, Ledger};
use crate::logging::Digest;
use crate::offsets::advice;
use crate::offsets::commits::CommitQueue;
use crate::offsets::order::{Change, Orders};
use crate::offsets::origin::Layout;
use crate::partition::{Action, Event, Interruption, Machine, Phase, Report, Setting};
use crate::record::{Outputs, Partition};
use crate::sink::{Request, Unit};
use crate::steer::view::Status;

pub struct Helpers {
    pub sink: Sender<Request>,
    pub scout: Sender<Question>,
    pub ledger: Ledger,
    pub mailroom: Option<Arc<Mailroom>>,
    pub messages: Sender<Message>,
}

pub struct Partitions {
    group: Arc<str>,
    setting: Setting,
    rate: Option<f64>,
    /// Until a resume is given after this time, newly assigned partitions start paused.
    holding_since_ms: Option<i64>,
    orders: Orders,
    helpers: Helpers,
    slots: Slots,
    pub feed: Feed,
    /// Whether the sink was given a unit since it was last told that we are idle.
    delivered: bool,
    /// Gathered during one turn of the driver, and sent together.
    surveys: Vec<Survey>,
    stores: Vec<Entry>,
    stores_urgent: bool,
    pub warnings: Digest,
    pub commits: CommitQueue,
}

impl Partitions {
    pub fn new(config: &PipelineConfig, transactional: bool, helpers: Helpers, feed: Feed) -> Self {
        Self {
            group: config.group.clone(),
            setting: Setting { transactional, dead_letters: config.dead_letters.is_some() },
            rate: config.max_rate_per_partition,
            holding_since_ms: config.start_paused.then(|| jiff::Timestamp::now().as_millisecond()),
            orders: Orders::default(),
            helpers,
            slots: Slots::new(),
            feed,
            delivered: false,
            surveys: Vec::new(),
            stores: Vec::new(),
            stores_urgent: false,
            warnings: Digest::default(),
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
        let owned = |partition: &Partition, slot: &Slot| {
            let machine = &slot.machine;
            let holdup = holdup.filter(|_| machine.phase() != Phase::Paused).or(self.feed.stall_of(partition, slot));
            let (halt, standing) = (machine.halt(), machine.standing());
            let advice = halt.map(|halt| advice::explain(&self.group, partition, halt));
            let status = Status {
                phase: machine.phase(),
                reason: advice.or(machine.trouble().or(holdup).map(String::from)),
                revision: standing.map(|standing| standing.revision),
                unstarted: standing.is_some_and(|standing| !standing.started),
                bad_record: halt.and_then(|halt| halt.record),
            };
            Owned { status, durable: machine.durable().map(|position| position.offset) }
        };
        self.slots.iter().map(|(partition, slot)| (partition.clone(), owned(partition, slot))).collect()
    }

    pub fn assign(&mut self, partition: &Partition, now: Instant) {
        let machine =
            Machine::new(self.setting, self.holding_since_ms.is_some(), uuid::Uuid::new_v4().as_u64_pair().1, now);
        self.slots.entry(partition.clone()).or_insert(Slot::new(machine, self.rate, now));
        self.step(partition, Event::Tick, now);
    }

    pub fn set_orders(&mut self, orders: Orders, now: Instant) {
        self.holding_since_ms = self.holding_since_ms.filter(|&since| orders.resumed_ms < Some(since));
        self.orders = orders;
        self.offer_orders(now);
    }

    /// What the old plugin could not handle, the new one may.
    pub fn on_new_plugin(&mut self, now: Instant) {
        self.helpers.mailroom.iter().for_each(|mailroom| mailroom.reset_breaker());
        self.step_all(&Event::NewPlugin, now);
    }

    /// Gives each partition the order that follows its revision, if there is one.
    fn offer_orders(&mut self, now: Instant) {
        if self.orders.pending.is_empty() {
            return;
        }
        let due = self.slots.iter().filter_map(|(partition, slot)| {
            let order = self.orders.following(partition, slot.machine.open_to_orders())?;
            Some((partition.clone(), order.clone()))
        });
        for (partition, order) in Vec::from_iter(due) {
            if self.slots[&partition].machine.halt().is_some() && order.change == Change::Resume {
                self.helpers.mailroom.iter().for_each(|mailroom| mailroom.reset_breaker());
            }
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

    pub fn on_processed(&mut self, mut processed: Processed, now: Instant) {
        self.feed.settle(self.slots.get_mut(&processed.lease.partition), &mut processed, now);
        let Processed { lease, outputs, next, end, .. } = processed;
        // Only the sink cancels a lease behind the machine's back, and it reports that itself.
        if !lease.is_cancelled() {
            let event = Event::Report(lease.claim, Report::Processed { next, end });
            self.step_holding(&lease.partition, event, outputs, now);
        }
    }

    /// `total` is how many partitions the whole group has.
    pub fn tick(&mut self, total: usize, now: Instant) {
        self.step_all(&Event::Tick, now);
        self.offer_orders(now);
        self.feed.tick(&mut self.slots, total, now);
        if let Some(waiting) = self.feed.suspects(&self.slots, now) {
            let _ = self.helpers.scout.send(Question::Behind(waiting));
        }
        self.warnings.flush();
    }

    pub fn on_behind(&mut self, behind: Waiting, now: Instant) {
        self.feed.on_behind(&mut self.slots, behind, now);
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

    pub fn awaits_sink(&self) -> bool {
        self.slots.values().any(|slot| slot.machine.awaits_sink())
    }

    /// Moves records from the fetcher towards the workers, and sends off what this turn gathered.
    /// Returns when to do so again, if no message comes first.
    pub fn pump(&mut self, now: Instant) -> Option<Instant> {
        let (again, interrupted) = self.feed.pump(&mut self.slots, now);
        for (partition, interruption) in interrupted {
            self.step(&partition, Event::Interrupted(interruption), now);
        }
        if self.feed.is_idle() && mem::take(&mut self.delivered) {
            let _ = self.helpers.sink.send(Request::Idle);
        }
        if !self.surveys.is_empty() {
            let _ = self.helpers.scout.send(Question::Starts(mem::take(&mut self.surveys)));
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
        again
    }

    /// `outputs` are those that a resulting [`Action::Deliver`] is to carry.
    fn step_holding(&mut self, partition: &Partition, event: Event, mut outputs: Outputs, now: Instant) {
        let Some(slot) = self.slots.get_mut(partition) else { return };
        let wanted_batch = slot.machine.wants_batch();
        for action in slot.machine.step(event, now) {
            let lease = || slot.lease.clone().expect("a claim is opened first");
            match action {
                Action::Open(claim) => {
                    let lease = slot.lease.insert(Lease::new(partition.clone(), claim));
                    let _ = self.helpers.sink.send(Request::Claim(lease.clone()));
                }
                Action::Survey(sink_row, brief) => self.surveys.push(Survey { lease: lease(), sink_row, brief }),
                Action::Deliver(checkpoint) => {
                    let (_charge, outputs) =
                        (self.feed.output.charge(outputs.weight() + size_of::<Unit>() * 2), mem::take(&mut outputs));
                    let unit = Unit {
                        lease: lease(),
                        checkpoint,
                        outputs,
                        alone: slot.machine.narrowing().is_some(),
                        _charge,
                    };
                    let _ = self.helpers.sink.send(Request::Take(Box::new(unit)));
                    self.delivered = true;
                }
                Action::Store { checkpoint, jump, urgent } => {
                    if let Some(jump) = &jump {
                        warn!("{partition}: going on at offset {}, because {}", jump.to, jump.cause);
                        slot.notes = Notes::default();
                    }
                    self.stores.push(Entry { partition: partition.clone(), checkpoint, jump });
                    self.stores_urgent |= urgent;
                }
                Action::Commit { checkpoint, urgent } => self.commits.add(partition.clone(), checkpoint, urgent),
                Action::Fetch(from) => self.feed.start(partition, slot, from, now),
                Action::StopFetch => self.feed.stop(partition, slot),
                Action::Release => _ = self.helpers.sink.send(Request::Release(lease())),
                Action::Cancel => {
                    lease().cancel();
                    slot.lease = None;
                    slot.notes.calls.forget_failures();
                    self.commits.forget(partition);
                }
                Action::Warn(trouble) => self.warnings.add(partition, trouble),
                Action::Halt(halt) => error!("{partition} halted: {}", advice::explain(&self.group, partition, &halt)),
            }
        }
        if slot.machine.phase() == Phase::Gone {
            self.slots.remove(partition);
        } else if !wanted_batch {
            self.feed.offer(partition, slot);
        }
    }
}
