//! Refuses dead letters while nearly everything fails, as after a bad deploy.

use std::collections::VecDeque;
use std::fmt;

const PERCENT: usize = 90;

#[derive(Clone, Debug)]
pub struct Breaker {
    window: usize,
    /// How many records have been counted, and which of the latest failed.
    counted: usize,
    failures: VecDeque<usize>,
}

impl Breaker {
    pub fn new(window: usize) -> Self {
        Self { window, counted: 0, failures: VecDeque::new() }
    }

    /// Counts `records`, of which those at the rising indexes `failed` did. If a failure comes on top of nearly a
    /// window of them, it counts nothing and returns false.
    pub fn admit(&mut self, records: usize, failed: &[usize]) -> bool {
        let (before, limit) = (self.failures.len(), self.limit());
        for place in failed.iter().map(|index| self.counted + index) {
            let oldest = self.failures.len().checked_sub(limit).map(|index| self.failures[index]);
            if oldest.is_some_and(|oldest| place - oldest <= self.window) {
                self.failures.truncate(before);
                return false;
            }
            self.failures.push_back(place);
        }
        self.failures.drain(..self.failures.len().saturating_sub(limit));
        self.counted += records;
        true
    }

    pub fn reset(&mut self) {
        self.failures.clear();
    }

    fn limit(&self) -> usize {
        (self.window * PERCENT).div_ceil(100)
    }
}

impl fmt::Display for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of the last {} records failed", self.limit(), self.window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_refuses_what_a_plain_count_refuses_however_records_are_batched() {
        let mut refusals = 0;
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut breaker, mut admitted, share) = (Breaker::new(20), Vec::new(), rng.u8(50..=100));
            for _ in 0..40 {
                let batch = Vec::from_iter((0..rng.usize(1..12)).map(|_| rng.u8(..100) < share));
                let all = [&admitted[..], &batch].concat();
                let before = |place: usize| all[place.saturating_sub(20)..place].iter().filter(|&&it| it).count();
                let refused = (admitted.len()..all.len()).any(|place| all[place] && before(place) >= 18);
                let failed = Vec::from_iter((0..batch.len()).filter(|&index| batch[index]));
                assert_eq!(breaker.admit(batch.len(), &failed), !refused, "seed {seed}");
                if refused { refusals += 1 } else { admitted = all }
            }
        }
        assert!(refusals > 1000, "{refusals}");
    }
}
