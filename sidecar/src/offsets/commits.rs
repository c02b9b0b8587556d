//! Groups plain offset commits, with one in flight at a time so that they cannot overtake each other.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use crate::record::Partition;

/// Leaves half of the promised second for the commit itself.
const INTERVAL: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct CommitQueue {
    waiting: BTreeMap<Partition, Checkpoint>,
    in_flight: Option<BTreeMap<Partition, Checkpoint>>,
    last_sent: Option<Instant>,
    failed: bool,
    urgent: bool,
}

impl CommitQueue {
    pub fn add(&mut self, partition: Partition, checkpoint: Checkpoint, urgent: bool) {
        self.waiting.insert(partition, checkpoint);
        self.urgent |= urgent;
    }

    /// The partition's claim is over: nothing more may be committed for it.
    pub fn forget(&mut self, partition: &Partition) {
        self.waiting.remove(partition);
        self.in_flight.as_mut().map(|sent| sent.remove(partition));
    }

    /// What to send now, if anything. Answer with [`CommitQueue::finish`].
    pub fn begin(&mut self, now: Instant) -> Option<&BTreeMap<Partition, Checkpoint>> {
        let pause = match (self.failed, self.urgent) {
            (true, _) => RETRY_PAUSE,
            (false, true) => Duration::ZERO,
            (false, false) => INTERVAL,
        };
        if self.in_flight.is_some() || self.waiting.is_empty() || self.last_sent.is_some_and(|sent| now < sent + pause)
        {
            return None;
        }
        (self.last_sent, self.urgent) = (Some(now), false);
        Some(self.in_flight.insert(mem::take(&mut self.waiting)))
    }

    /// Returns what was committed. The rest is sent again, unless something newer is waiting.
    pub fn finish(&mut self, refused: impl Fn(&Partition) -> bool) -> Vec<(Partition, Checkpoint)> {
        let sent = self.in_flight.take().into_iter().flatten();
        let (again, done): (Vec<_>, Vec<_>) = sent.partition(|(partition, _)| refused(partition));
        self.failed = !again.is_empty();
        for (partition, checkpoint) in again {
            self.waiting.entry(partition).or_insert(checkpoint);
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Position;

    fn add(queue: &mut CommitQueue, index: i32, offset: i64, urgent: bool) {
        let checkpoint = Checkpoint { position: Position::at(offset), ..Checkpoint::default() };
        queue.add(Partition::new("t", index), checkpoint, urgent);
    }

    fn begin(queue: &mut CommitQueue, now: Instant) -> Vec<i64> {
        queue.begin(now).into_iter().flatten().map(|(_, checkpoint)| checkpoint.position.offset).collect()
    }

    #[test]
    fn commits_wait_for_the_one_in_flight_and_for_the_interval_unless_urgent() {
        let (mut queue, now) = (CommitQueue::default(), Instant::now());
        add(&mut queue, 0, 1, false);
        assert_eq!(begin(&mut queue, now), [1]);
        add(&mut queue, 0, 2, false);
        assert!(begin(&mut queue, now + INTERVAL).is_empty());
        assert_eq!(queue.finish(|_| false).len(), 1);
        assert!(begin(&mut queue, now).is_empty());
        add(&mut queue, 0, 3, true);
        assert_eq!(begin(&mut queue, now), [3]);
    }

    #[test]
    fn a_refused_commit_is_repeated_unless_outdated_or_forgotten() {
        let (mut queue, now) = (CommitQueue::default(), Instant::now());
        (0..3).for_each(|index| add(&mut queue, index, 10, false));
        assert_eq!(begin(&mut queue, now), [10, 10, 10]);
        add(&mut queue, 1, 20, false);
        queue.forget(&Partition::new("t", 2));
        assert!(queue.finish(|_| true).is_empty());
        assert_eq!(begin(&mut queue, now + RETRY_PAUSE), [10, 20]);
    }
}
