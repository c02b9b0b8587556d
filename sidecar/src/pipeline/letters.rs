//! Lists a pipeline's dead letters, and replays them.
//!
//! A replay is a second pipeline that lives for as long as it takes. It has the first one's plugin and sink, and
//! reads the dead-letter topic in a group of its own. So it has the same guarantee, and its commits are its memory.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::PoisonError;
use std::thread;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::Prepared;
use super::handle::Handle;
use crate::config::{DeadLetters, PipelineConfig, Replay, Subscription};
use crate::flow::batcher::BatchLimits;
use crate::flow::budget::Shares;
use crate::kafka::{self, Cluster, read_range};
use crate::letter::Letter;
use crate::offsets::checkpoint::TopicId;
use crate::offsets::start::FirstStart;
use crate::partition::Phase;
use crate::record::{Partition, Stamp};
use crate::steer::board::{Mark, Post};
use crate::steer::request::Refusal;

const REPLAY_BYTES: usize = 16 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// For a transaction that holds letters back, and for a replay to stop.
const PATIENCE: Duration = Duration::from_secs(20);

/// One partition of the dead-letter topic.
struct Shelf {
    partition: Partition,
    topic: Option<TopicId>,
    log_start: i64,
    /// The offsets that no replay has taken yet.
    pending: Range<i64>,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub letters: usize,
    /// From 0 to 1.
    pub done: f64,
    pub waiting: Option<String>,
    pub failed_again: Option<usize>,
}

impl From<kafka::Error> for Refusal {
    fn from(error: kafka::Error) -> Self {
        Self::NotReady(format!("the dead letters cannot be read: {error}"))
    }
}

impl Handle {
    /// `visit` gets each letter, the time that it was written, and whether it has been replayed.
    pub fn dead_letters(
        &self,
        all: bool,
        mut visit: impl FnMut(Letter, i64, bool) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let mut flow = ControlFlow::Continue(());
        for Shelf { partition, log_start, pending, .. } in self.shelves()? {
            let start = if all { log_start } else { pending.start };
            self.read_letters(&partition, start..pending.end, |stamp, letter| {
                flow = visit(letter, stamp.timestamp, stamp.offset < pending.start);
                flow
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Returns when the letters that are there now are done with, or `report` breaks.
    pub fn replay(&self, mut report: impl FnMut(&Progress) -> ControlFlow<()>) -> Result<(), Refusal> {
        let Ok(_alone) = self.replay_lock.try_lock() else {
            return Err(Refusal::Precondition("this replica is replaying already".into()));
        };
        let shelves = self.shelves()?;
        let letters = self.count(shelves.iter().map(|shelf| (&shelf.partition, shelf.pending.clone())), |_| true)?;
        let mut progress = Progress { letters, ..Progress::default() };
        let mut failed_again = 0;
        if letters > 0 {
            info!(group = %self.group, "replaying {letters} dead letters");
            self.run_replay(&shelves, &mut progress, &mut report)?;
            let after = self.shelves()?;
            let since =
                |shelf: &Shelf| shelves.get(shelf.partition.index as usize).map_or(0, |before| before.pending.end);
            let written = after.iter().map(|shelf| (&shelf.partition, since(shelf)..shelf.pending.end));
            failed_again = self.count(written, |letter| letter.failed_again)?;
        }
        let _ = report(&Progress { letters, done: 1.0, waiting: None, failed_again: Some(failed_again) });
        Ok(())
    }

    fn run_replay(
        &self,
        shelves: &[Shelf],
        progress: &mut Progress,
        report: &mut impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let config = replay_of(&self.config, shelves);
        let prepared = Prepared::new(config, &self.settings, self.plugin.clone(), self.ledger.clone())?;
        let (replay, ended) = prepared.start(1);
        let running = || self.running_replay.lock().unwrap_or_else(PoisonError::into_inner);
        *running() = Some(replay.messages.clone());
        let followed = self.follow(&replay, shelves, progress, report);
        *running() = None;
        replay.stop(Instant::now() + PATIENCE);
        let ended = ended.blocking_recv().unwrap_or(Ok(())).map_err(Refusal::Precondition);

        // The commits of a group with no members expire, and these do not.
        let offsets = replayed(&replay.cluster, shelves);
        let marks = shelves.iter().filter_map(|Shelf { partition, topic, .. }| {
            Some(Post::Replayed(partition.clone(), Mark { topic: *topic, offset: *offsets.get(partition)? }))
        });
        if let Err(error) = self.control.post(marks.collect()) {
            warn!("how far the replay came is kept in its group's commits only: {error}");
        }
        ended.and(followed)
    }

    fn follow(
        &self,
        replay: &Handle,
        shelves: &[Shelf],
        progress: &mut Progress,
        report: &mut impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let stopped = || Refusal::NotReady("the replay was stopped; the next one goes on from there".into());
        let (total, mut next_report) = (left(shelves, &HashMap::new()), Instant::now());
        loop {
            let inspection = replay.inspect().map_err(|_| stopped())?;
            let statuses = || inspection.owned.values().map(|owned| &owned.status);
            if let Some(halted) = statuses().find(|status| status.phase == Phase::Halted) {
                // The advice that follows is for commands, and none reaches a replay.
                let why = halted.reason.as_deref().and_then(|why| why.split(". Nothing was skipped").next());
                return Err(Refusal::Precondition(format!("the replay halted: {}", why.unwrap_or_default())));
            }
            let left = left(shelves, &replayed(&replay.cluster, shelves));
            if left == 0 {
                return Ok(());
            }
            if Instant::now() >= next_report {
                next_report = Instant::now() + REPORT_INTERVAL;
                progress.done = progress.done.max(1.0 - left as f64 / total as f64);
                progress.waiting = inspection.waiting.first().cloned().or(statuses().find_map(|it| it.reason.clone()));
                if report(progress).is_break() {
                    return Err(stopped());
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// In the order of their partitions.
    fn shelves(&self) -> Result<Vec<Shelf>, Refusal> {
        let no_topic = || Refusal::Precondition(format!("the pipeline {:?} has no `dead_letter_topic`", self.group));
        let name = &*self.config.dead_letters.as_ref().ok_or_else(no_topic)?.topic;
        let missing = || Refusal::Precondition(format!("the dead-letter topic {name} does not exist"));
        let shape = self.cluster.topics(&[name]).get(name)?.ok_or_else(missing)?;
        let partitions = Vec::from_iter((0..shape.partitions).map(|index| Partition::new(name, index)));
        let commits = self.cluster.of_group(&replay_group(&self.group)).commits(&partitions);
        let (log_starts, ends) = (self.cluster.log_starts(&partitions), self.settled_ends(&partitions)?);
        self.control.catch_up().map_err(Refusal::NotReady)?;
        let shelf = |(partition, end): (Partition, i64)| {
            let same_log = |topic: Option<TopicId>| topic == shape.id;
            let commit = commits.get(&partition)?.filter(|it| it.tagged().is_none_or(|tag| same_log(tag.log.topic)));
            let mark = || self.control.read(|board| board.mark(&partition)).filter(|mark| same_log(mark.topic));
            let replayed = commit.map(|commit| commit.position().offset).or_else(|| Some(mark()?.offset));
            let log_start = log_starts.get(&partition)?;
            Ok(Shelf {
                partition,
                topic: shape.id,
                log_start,
                pending: replayed.unwrap_or(0).max(log_start).min(end)..end,
            })
        };
        partitions.into_iter().zip(ends).map(shelf).collect()
    }

    /// Waits a while for the transactions that are open now, since letters behind one cannot be read.
    fn settled_ends(&self, partitions: &[Partition]) -> kafka::Result<Vec<i64>> {
        let (ends, deadline) = (self.cluster.log_ends(partitions), Instant::now() + PATIENCE);
        let ends = partitions.iter().map(|partition| ends.get(partition)).collect::<kafka::Result<Vec<i64>>>()?;
        loop {
            let readable = self.cluster.readable_ends(partitions);
            let readable =
                partitions.iter().map(|partition| readable.get(partition)).collect::<kafka::Result<Vec<i64>>>()?;
            if Instant::now() >= deadline || readable.iter().zip(&ends).all(|(readable, end)| readable >= end) {
                return Ok(readable);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn count<'a>(
        &self,
        ranges: impl Iterator<Item = (&'a Partition, Range<i64>)>,
        counts: impl Fn(&Letter) -> bool,
    ) -> kafka::Result<usize> {
        let mut count = 0;
        for (partition, offsets) in ranges {
            self.read_letters(partition, offsets, |_, letter| {
                count += usize::from(counts(&letter));
                ControlFlow::Continue(())
            })?;
        }
        Ok(count)
    }

    fn read_letters(
        &self,
        partition: &Partition,
        offsets: Range<i64>,
        mut visit: impl FnMut(Stamp, Letter) -> ControlFlow<()>,
    ) -> kafka::Result<()> {
        read_range(&self.settings, partition, offsets, |stamp, record| {
            Letter::read(record, 0, &self.group).map_or(ControlFlow::Continue(()), |letter| visit(stamp, letter))
        })
    }
}

fn replay_group(group: &str) -> String {
    format!("pillion-replay-{group}")
}

/// A letter that fails again is written anew and loses nothing, so a replay needs no breaker.
fn replay_of(config: &PipelineConfig, shelves: &[Shelf]) -> PipelineConfig {
    let topic = shelves[0].partition.topic.to_string();
    let offsets = shelves.iter().map(|shelf| (shelf.partition.clone(), shelf.pending.clone())).collect();
    PipelineConfig {
        group: replay_group(&config.group).into(),
        subscription: Subscription::Topics(vec![topic.clone()]),
        first_start: FirstStart::Earliest,
        on_out_of_range: None,
        control_topic: None,
        start_paused: false,
        batch: BatchLimits { max_wait: Duration::ZERO, ..config.batch },
        memory: Shares::of(REPLAY_BYTES),
        dead_letters: Some(DeadLetters { topic, breaker: None }),
        replay: Some(Replay { group: config.group.clone(), offsets }),
        ..config.clone()
    }
}

/// The offsets that the replay's group has committed, where they can be read and are of this log.
fn replayed(cluster: &Cluster, shelves: &[Shelf]) -> HashMap<Partition, i64> {
    let commits = cluster.commits(&Vec::from_iter(shelves.iter().map(|shelf| shelf.partition.clone())));
    let offset = |Shelf { partition, topic, pending, .. }: &Shelf| {
        let commit = commits.get(partition).ok()??;
        let own = commit.tagged().filter(|tag| tag.log.topic == *topic)?;
        Some((partition.clone(), own.position.offset.max(pending.start)))
    };
    shelves.iter().filter_map(offset).collect()
}

fn left(shelves: &[Shelf], replayed: &HashMap<Partition, i64>) -> i64 {
    let of_shelf = |shelf: &Shelf| shelf.pending.end - replayed.get(&shelf.partition).unwrap_or(&shelf.pending.start);
    shelves.iter().map(|shelf| of_shelf(shelf).max(0)).sum()
}
