//! Notices partitions that have records to read, and get none.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use crate::record::Partition;

const FIRST_INTERVAL: Duration = Duration::from_secs(5);
/// On a narrow link a fetch takes long, and starting it again must not keep it from ever arriving.
const LONGEST_INTERVAL: Duration = Duration::from_secs(160);

/// Partitions, each with the offset that it is waiting for.
pub type Waiting = HashMap<Partition, i64>;

pub struct Watchdog {
    interval: Duration,
    /// `None` while a look is under way.
    next_look: Option<Instant>,
    suspects: Waiting,
    stalled: Waiting,
    /// Whether the input has been out of room since the last look, and whether it had been before that look.
    crowded_since: bool,
    was_crowded: bool,
}

impl Watchdog {
    pub fn new(now: Instant) -> Self {
        let next_look = Some(now + FIRST_INTERVAL);
        Self {
            interval: FIRST_INTERVAL,
            next_look,
            suspects: Waiting::new(),
            stalled: Waiting::new(),
            crowded_since: false,
            was_crowded: false,
        }
    }

    pub fn note_crowding(&mut self, crowded: bool) {
        self.crowded_since |= crowded;
    }

    /// Whether a lack of room may explain what the last look found.
    pub fn was_crowded(&self) -> bool {
        self.was_crowded
    }

    /// Whether to ask the broker now. Answer with [`Watchdog::found`].
    pub fn looks(&mut self, now: Instant) -> bool {
        self.next_look.take_if(|at| now >= *at).is_some()
    }

    /// `behind` are those for which the broker has records. Returns those that were so at the last look too.
    pub fn found(&mut self, behind: Waiting, now: Instant) -> impl Iterator<Item = &Partition> {
        self.was_crowded = mem::take(&mut self.crowded_since);
        self.stalled = behind.clone();
        self.stalled.retain(|partition, offset| self.suspects.get(partition) == Some(offset));
        self.interval = if self.stalled.is_empty() { FIRST_INTERVAL } else { LONGEST_INTERVAL.min(self.interval * 2) };
        (self.suspects, self.next_look) = (behind, Some(now + self.interval));
        self.stalled.keys()
    }

    pub fn is_stalled(&self, partition: &Partition, offset: i64) -> bool {
        self.stalled.get(partition) == Some(&offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_stalled_when_it_is_behind_at_one_offset_twice_and_is_then_given_longer() {
        let (start, partition) = (Instant::now(), Partition::new("t", 0));
        let mut watchdog = Watchdog::new(start);
        let mut stalls = Vec::new();
        for second in 0..100 {
            let (now, offset) = (start + Duration::from_secs(second), second.min(20) as i64);
            if watchdog.looks(now) && watchdog.found([(partition.clone(), offset)].into(), now).count() == 1 {
                stalls.push(second);
            }
        }
        assert_eq!(stalls, [25, 35, 55, 95]);
        assert!(watchdog.is_stalled(&partition, 20) && !watchdog.is_stalled(&partition, 21));
    }
}
