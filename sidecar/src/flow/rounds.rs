//! Sizes a sink's rounds by what its last ones took, so that on a slow link a transaction still ends in time.

use std::time::{Duration, Instant};

const FIRST_BYTES: usize = 128 << 10;
const MIN_BYTES: usize = 4 << 10;
const SHORT_ROUND: Duration = Duration::from_millis(100);

pub struct Rounds {
    /// What gathering a round, and flushing it, may each take.
    patience: Duration,
    bytes: usize,
    /// What the link has shown that it can carry in time.
    fitting: usize,
    /// When the last commit ended, and what it took once the output was acknowledged.
    last: Option<(Instant, Duration)>,
}

impl Rounds {
    /// A round that outlasts `timeout` fails.
    pub fn new(timeout: Duration) -> Self {
        Self { patience: timeout / 4, bytes: FIRST_BYTES, fitting: usize::MAX, last: None }
    }

    /// How much output a round may hold.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much may wait for the sink. A round cannot be smaller than one unit, so this must size units too.
    pub fn room(&self) -> usize {
        self.fitting
    }

    /// When a round that begins now may end if input runs dry, and when it must. Where commits are slow, as with
    /// a far broker, they take half of the time at most.
    pub fn ends(&self, now: Instant) -> (Instant, Instant) {
        let (ended, took) = self.last.unwrap_or((now, Duration::ZERO));
        let took = took.min(self.patience);
        (if took > SHORT_ROUND { ended + took } else { now }, now + took.max(SHORT_ROUND))
    }

    /// `sending` runs from the round's start until all of it was acknowledged, and `committing` from there to `now`.
    pub fn succeeded(&mut self, bytes: usize, sending: Duration, committing: Duration, now: Instant) {
        // A small round is slow for other reasons than its size.
        if bytes >= self.bytes / 4 {
            self.fitting = ((bytes as f64 * (self.patience * 2).div_duration_f64(sending)) as usize).max(MIN_BYTES);
            self.bytes = self.fitting.min(self.bytes.max(bytes.saturating_mul(4)));
        }
        self.last = Some((now, committing));
    }

    pub fn failed(&mut self, bytes: usize, took: Duration) {
        if took > self.patience && bytes >= 4 * MIN_BYTES {
            self.fitting = (bytes / 4).min(FIRST_BYTES);
            self.bytes = self.fitting;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_fit_the_timeout_soon_after_the_link_changes() {
        for seed in 0..200 {
            let (mut rng, timeout) = (fastrand::Rng::with_seed(seed), Duration::from_secs(8));
            let mut rounds = Rounds::new(timeout);
            for _ in 0..3 {
                let bytes_per_second = 10_f64.powf(4.0 + rng.f64() * 4.0);
                let round = || {
                    let bytes = rounds.bytes();
                    let took = Duration::from_secs_f64(0.4 + bytes as f64 / bytes_per_second);
                    if took < timeout {
                        rounds.succeeded(bytes, took, Duration::ZERO, Instant::now());
                    } else {
                        rounds.failed(bytes, timeout);
                    }
                    took
                };
                let times = Vec::from_iter(std::iter::repeat_with(round).take(12));
                assert!(times[2..].iter().all(|&took| took < timeout), "seed {seed}: {times:?}");
                assert!(times[11] > timeout / 4, "seed {seed}: {times:?}");
            }
        }
    }
}
