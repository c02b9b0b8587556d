//! Shares the workers' time: of the partitions that are ready, the one that has had least goes next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use crate::record::Partition;

#[derive(Default)]
pub struct Turns {
    /// By time had, then by arrival.
    ready: BinaryHeap<Reverse<(Duration, u64, Partition)>>,
    arrivals: u64,
    /// What the last to go had had. Time in which a partition was idle is not saved up.
    floor: Duration,
    alarms: BinaryHeap<Reverse<(Instant, Partition)>>,
}

/// One partition's standing.
#[derive(Default)]
pub struct Ticket {
    had: Duration,
    queued: bool,
    alarm: Option<Instant>,
}

impl Ticket {
    pub fn charge(&mut self, took: Duration) {
        self.had += took;
    }
}

impl Turns {
    pub fn join(&mut self, partition: &Partition, ticket: &mut Ticket) {
        if !std::mem::replace(&mut ticket.queued, true) {
            (ticket.had, self.arrivals) = (ticket.had.max(self.floor), self.arrivals + 1);
            self.ready.push(Reverse((ticket.had, self.arrivals, partition.clone())));
        }
    }

    pub fn first(&self) -> Option<&Partition> {
        self.ready.peek().map(|Reverse((.., partition))| partition)
    }

    /// Removes the first. It has no ticket if it was given up while it waited.
    pub fn advance(&mut self, ticket: Option<&mut Ticket>) {
        self.floor = self.ready.pop().map_or(self.floor, |Reverse((had, ..))| had.max(self.floor));
        ticket.into_iter().for_each(|ticket| ticket.queued = false);
    }

    pub fn set_alarm(&mut self, partition: &Partition, ticket: &mut Ticket, at: Instant, now: Instant) {
        // One that rings earlier will do, and keeps a long window from gathering thousands.
        if ticket.alarm.is_none_or(|set| set <= now || at < set) {
            ticket.alarm = Some(at);
            self.alarms.push(Reverse((at, partition.clone())));
        }
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.alarms.peek().map(|Reverse((at, _))| *at)
    }

    pub fn take_rung(&mut self, now: Instant) -> Option<Partition> {
        self.next_alarm().filter(|&at| at <= now).and_then(|_| self.alarms.pop()).map(|Reverse((_, it))| it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_get_equal_time_and_a_late_one_has_saved_none_up() {
        let (mut turns, mut tickets) = (Turns::default(), [(); 3].map(|()| Ticket::default()));
        let mut serve = |ready: usize, rounds: usize| {
            let mut millis = [0_u64; 3];
            for _ in 0..rounds {
                (0..ready).for_each(|index| turns.join(&Partition::new("t", index as i32), &mut tickets[index]));
                let index = turns.first().unwrap().index as usize;
                turns.advance(Some(&mut tickets[index]));
                tickets[index].charge(Duration::from_millis([100, 1, 1][index]));
                millis[index] += [100, 1, 1][index];
            }
            millis
        };
        assert_eq!(serve(2, 1010), [1000, 1000, 0]);
        assert!(serve(3, 2010).iter().all(|millis| millis.abs_diff(1000) <= 2));
    }
}
