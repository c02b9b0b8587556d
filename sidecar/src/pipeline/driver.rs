//! A pipeline's event loop: membership of the group, the passing of time, and stopping.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, select};
use tracing::{error, info, warn};

use super::partitions::Partitions;
use super::{Inspection, Message};
use crate::kafka::{GroupEvent, Member};
use crate::logging::Trouble;
use crate::offsets::origin::Layout;
use crate::partition::{Event, Report};
use crate::record::{Partition, summary};
use crate::sink::Answer;

const TICK: Duration = Duration::from_millis(100);
/// How long the group is kept waiting while revoked partitions commit.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Commits are refused in every rebalance, and sinks take their time. Only beyond this is either worth a word.
const HOLDUP: Duration = Duration::from_secs(3);
const STOP_TIMEOUT_AFTER_FAILURE: Duration = Duration::from_secs(5);

struct Stopping {
    deadline: Instant,
    leaving: bool,
}

pub struct Driver {
    member: Member,
    partitions: Partitions,
    /// The topics that the member is subscribed to.
    layout: Layout,
    /// The group is waiting until these are given up.
    revoking: Option<Vec<Partition>>,
    stopping: Option<Stopping>,
    failure: Option<String>,
    source_trouble: Trouble,
    sink_trouble: Trouble,
    /// What the sink says that it is waiting for.
    sink_waiting: Option<String>,
    /// When it last answered, or owed nothing.
    sink_heard: Instant,
    commit_trouble: Trouble,
    commits_refused_since: Option<Instant>,
}

impl Driver {
    pub fn new(member: Member, partitions: Partitions) -> Self {
        Self {
            member,
            partitions,
            layout: Layout::default(),
            revoking: None,
            stopping: None,
            failure: None,
            source_trouble: Trouble::default(),
            sink_trouble: Trouble::default(),
            sink_waiting: None,
            sink_heard: Instant::now(),
            commit_trouble: Trouble::default(),
            commits_refused_since: None,
        }
    }

    pub fn run(&mut self, inbox: &Receiver<Message>, bell: &Receiver<()>) -> Result<(), String> {
        let mut next_tick = Instant::now();
        let mut wake = next_tick;
        loop {
            let first = select! {
                recv(inbox) -> message => message.ok(),
                recv(bell) -> _ => None,
                default(wake.saturating_duration_since(Instant::now())) => None,
            };
            let now = Instant::now();
            for message in first.into_iter().chain(inbox.try_iter()) {
                self.on_message(message, now);
            }
            if now >= next_tick {
                next_tick = now + TICK;
                let total = self.layout.0.values().map(|shape| shape.partitions as usize).sum();
                self.partitions.tick(total, now);
                self.watch_sink(now);
                self.poll_group(now);
            }
            while self.member.has_events() {
                self.poll_group(now);
            }
            wake = self.partitions.pump(now).map_or(next_tick, |due| due.min(next_tick));
            self.commit(now);
            if self
                .revoking
                .take_if(|revoked| !revoked.iter().any(|partition| self.partitions.owns(partition)))
                .is_some()
            {
                self.member.confirm_revoked();
            }
            if self.has_stopped(now) {
                self.partitions.warnings.flush();
                return self.failure.take().map_or(Ok(()), Err);
            }
        }
    }

    fn on_message(&mut self, message: Message, now: Instant) {
        match message {
            Message::Scanned { layout, waiting } => {
                self.source_trouble.set(waiting);
                self.on_layout(layout, now);
            }
            Message::Decided(decisions) => {
                for (lease, decision) in decisions {
                    self.partitions.report(&lease, Report::Decided(decision), now);
                }
            }
            Message::Behind(behind) => self.partitions.on_behind(behind, now),
            Message::Processed(processed) => self.partitions.on_processed(*processed, now),
            Message::Sink(Answer::Reports(reports)) => {
                self.sink_heard = now;
                for (lease, report) in reports {
                    self.partitions.report(&lease, report, now);
                }
            }
            Message::Sink(Answer::Waiting(trouble)) => self.sink_waiting = trouble,
            Message::Sink(Answer::Room(bytes)) => self.partitions.feed.limit_output(bytes),
            Message::Sink(Answer::Failed(cause)) => self.fail(cause, now),
            Message::Stored(entries) => {
                for entry in entries {
                    let stored = Event::Report(entry.checkpoint.claim, Report::Stored(entry.checkpoint.position));
                    self.partitions.step(&entry.partition, stored, now);
                }
            }
            Message::Orders(orders) => self.partitions.set_orders(orders, now),
            Message::NewPlugin => self.partitions.on_new_plugin(now),
            Message::Inspect(reply) => {
                let owned = self.partitions.inspect(self.sink_trouble.get().or(self.commit_trouble.get()));
                let troubles = [&self.source_trouble, &self.sink_trouble, &self.commit_trouble];
                let waiting = troubles.into_iter().filter_map(Trouble::get).map(String::from).collect();
                let _ = reply.send(Inspection { layout: self.layout.clone(), owned, waiting });
            }
            Message::Stop { deadline } => self.stop(deadline, now),
        }
    }

    fn watch_sink(&mut self, now: Instant) {
        if !self.partitions.awaits_sink() {
            self.sink_heard = now;
        }
        let silent = (now >= self.sink_heard + HOLDUP).then(|| "waiting for the sink to take the output".to_owned());
        self.sink_trouble.set(self.sink_waiting.clone().or(silent));
    }

    fn on_layout(&mut self, layout: Layout, now: Instant) {
        self.partitions.check_topics(&layout, now);
        if self.stopping.is_none() && !layout.0.keys().eq(self.layout.0.keys()) {
            let topics: Vec<&str> = layout.0.keys().map(|topic| &**topic).collect();
            if let Err(error) = self.member.subscribe(&topics) {
                self.fail(format!("cannot subscribe: {error}"), now);
            }
        }
        self.layout = layout;
    }

    fn poll_group(&mut self, now: Instant) {
        for event in self.member.poll() {
            match event {
                GroupEvent::Assigned(assigned) if self.stopping.is_some() || assigned.is_empty() => {}
                GroupEvent::Assigned(assigned) => {
                    info!("assigned {}", summary(&assigned));
                    assigned.iter().for_each(|partition| self.partitions.assign(partition, now));
                }
                GroupEvent::Revoked { partitions, lost } => {
                    let event = if lost {
                        warn!("lost {}: the group no longer counts this replica as a member", summary(&partitions));
                        Event::Lost
                    } else {
                        info!("giving up {}", summary(&partitions));
                        Event::Revoked { deadline: now + REVOKE_TIMEOUT }
                    };
                    partitions.iter().for_each(|partition| self.partitions.step(partition, event.clone(), now));
                    self.revoking.get_or_insert_default().extend(partitions);
                }
                GroupEvent::Committed(accepted, refusal) => {
                    self.commits_refused_since = refusal.as_ref().map(|_| self.commits_refused_since.unwrap_or(now));
                    let lasting =
                        refusal.filter(|_| self.commits_refused_since.is_some_and(|since| now >= since + HOLDUP));
                    self.commit_trouble
                        .set(lasting.map(|cause| format!("the group's offsets cannot be committed: {cause}")));
                    for (partition, checkpoint) in self.partitions.commits.finish(|sent| !accepted.contains(sent)) {
                        let committed = Event::Report(checkpoint.claim, Report::Committed(checkpoint.position));
                        self.partitions.step(&partition, committed, now);
                    }
                }
                GroupEvent::Fatal(cause) => {
                    self.partitions.step_all(&Event::Lost, now);
                    self.fail(cause, now);
                    // The client can no longer leave the group.
                    self.stopping = Some(Stopping { deadline: now, leaving: true });
                }
            }
        }
    }

    /// On this thread, so that no commit can start after the group has been told that a partition is given up.
    fn commit(&mut self, now: Instant) {
        if self.partitions.commits.begin(now).is_some_and(|checkpoints| !self.member.commit(checkpoints)) {
            self.partitions.commits.finish(|_| true);
        }
    }

    fn fail(&mut self, cause: String, now: Instant) {
        if self.failure.is_none() {
            error!("the pipeline is stopping: {cause}");
            self.failure = Some(cause);
            self.stop(now + STOP_TIMEOUT_AFTER_FAILURE, now);
        }
    }

    fn stop(&mut self, deadline: Instant, now: Instant) {
        self.stopping.get_or_insert(Stopping { deadline, leaving: false });
        // The last third is kept for leaving the group.
        let deadline = now + deadline.saturating_duration_since(now) * 2 / 3;
        self.partitions.step_all(&Event::Revoked { deadline }, now);
    }

    fn has_stopped(&mut self, now: Instant) -> bool {
        let Some(stopping) = &mut self.stopping else { return false };
        if self.partitions.is_empty() && !stopping.leaving {
            stopping.leaving = true;
            self.member.leave();
        }
        let left = stopping.leaving && self.member.has_left();
        if !left && now >= stopping.deadline {
            warn!("stopped without leaving the group, which will notice when the session times out");
        }
        left || now >= stopping.deadline
    }
}
