//! Holds a flow of records to a rate.

use std::time::{Duration, Instant};

/// Records go in batches worth this long, or longer where the caller says so.
const QUANTUM: Duration = Duration::from_millis(50);
/// How much of a delay is made up for.
const CREDIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: f64,
    /// When the records that have gone are paid for.
    paid: Option<Instant>,
}

impl Rate {
    pub fn new(per_second: f64) -> Self {
        Self { per_second, paid: None }
    }

    /// How many records may go now, or else when to ask again.
    pub fn allowance(&self, span: Duration, now: Instant) -> Result<usize, Instant> {
        match self.start(now) {
            start if start > now => Err(start),
            start => Ok(self.records_within(now - start + span.max(QUANTUM)).max(1)),
        }
    }

    pub fn records_within(&self, span: Duration) -> usize {
        (span.as_secs_f64() * self.per_second) as usize
    }

    pub fn spend(&mut self, records: usize, now: Instant) {
        self.paid = Some(self.start(now) + self.price(records));
    }

    /// For records that were paid for, and will be offered again.
    pub fn refund(&mut self, records: usize) {
        self.paid = self.paid.and_then(|paid| paid.checked_sub(self.price(records)));
    }

    fn start(&self, now: Instant) -> Instant {
        self.paid.map_or(now, |paid| paid.max(now.checked_sub(CREDIT).unwrap_or(now)))
    }

    fn price(&self, records: usize) -> Duration {
        Duration::from_secs_f64(records as f64 / self.per_second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_goes_at_the_rate_however_late_and_short_its_turns_are() {
        for seed in 0..200 {
            let (mut rng, start) = (fastrand::Rng::with_seed(seed), Instant::now());
            let per_second = 10_f64.powf(rng.f64() * 5.0);
            let (mut rate, mut now, mut gone) = (Rate::new(per_second), start, 0);
            while now < start + Duration::from_secs(60) {
                match rate.allowance(Duration::ZERO, now) {
                    Ok(allowed) => {
                        let left = rng.usize(..allowed) / 4;
                        rate.spend(allowed, now);
                        rate.refund(left);
                        gone += allowed - left;
                    }
                    Err(later) => now = later + Duration::from_millis(rng.u64(..80)),
                }
            }
            assert!((gone as f64 / 60.0 / per_second - 1.0).abs() < 0.02, "seed {seed}: {gone} at {per_second}");
        }
    }

    #[test]
    fn a_quiet_hour_earns_no_burst() {
        let (mut rate, now) = (Rate::new(1000.0), Instant::now());
        rate.spend(1, now);
        assert_eq!(rate.allowance(Duration::ZERO, now + Duration::from_hours(1)), Ok(150));
    }
}
