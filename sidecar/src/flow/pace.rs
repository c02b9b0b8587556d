//! Sizes one partition's calls to the plugin by what the last ones took.

use std::time::Duration;

/// Each call may hold this many times the records of one that went well.
const GROWTH: usize = 8;
/// Short, since other partitions wait for the worker.
const SHORT_CALL: Duration = Duration::from_millis(100);

/// What one call should stay within.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    pub deadline: Duration,
    pub output_bytes: usize,
    /// The batch is a window, and is split only to meet the deadline.
    pub whole: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    records: usize,
    /// How many the last call suggests. It is more than `records` while that is still being tried out.
    fitting: usize,
    /// By the last call that was long enough to tell.
    seconds_per_record: Option<f64>,
    quickest: Duration,
}

impl Default for Pace {
    /// Nothing is known about a plugin until it has run, so it starts with one record.
    fn default() -> Self {
        Self { records: 1, fitting: usize::MAX, seconds_per_record: None, quickest: Duration::MAX }
    }
}

impl Pace {
    /// For calls that take whole batches from the first on.
    pub fn unbounded() -> Self {
        Self { records: usize::MAX, ..Self::default() }
    }

    /// How many records the next call may hold.
    pub fn records(&self) -> usize {
        self.records
    }

    /// Whether a larger call may well fit.
    pub fn is_growing(&self) -> bool {
        self.records < self.fitting
    }

    pub fn records_within(&self, span: Duration) -> usize {
        self.seconds_per_record.map_or(usize::MAX, |each| (span.as_secs_f64() / each) as usize)
    }

    pub fn learn(&mut self, records: usize, took: Duration, output_bytes: usize, aim: Aim) {
        self.quickest = self.quickest.min(took);
        // A plugin whose every call is slow to begin needs long calls to get anything done.
        let wanted = if aim.whole { Duration::MAX } else { SHORT_CALL.max(self.quickest * GROWTH as u32) };
        let by_time = wanted.min(aim.deadline / 4).div_duration_f64(took);
        let by_output = aim.output_bytes as f64 / output_bytes as f64;
        self.fitting = ((records as f64 * by_time.min(by_output)) as usize).max(1);
        self.records = self.fitting.min(self.records.max(records * GROWTH));
        if records * GROWTH >= self.fitting || took >= Duration::from_millis(1) {
            self.seconds_per_record = Some(took.as_secs_f64() / records as f64);
        } else if self.records_within(SHORT_CALL) < records * GROWTH {
            self.seconds_per_record = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AIM: Aim = Aim { deadline: Duration::from_secs(10), output_bytes: 1 << 20, whole: false };

    /// The sizes of the first calls on an endless backlog.
    fn calls(aim: Aim, start_ms: f64, each_ms: f64, each_bytes: usize) -> Vec<(usize, f64)> {
        let mut pace = Pace::default();
        let call = || {
            let (records, took_ms) = (pace.records(), start_ms + each_ms * pace.records() as f64);
            pace.learn(records, Duration::from_secs_f64(took_ms / 1000.0), records * each_bytes, aim);
            (records, took_ms)
        };
        std::iter::repeat_with(call).take(12).collect()
    }

    #[test]
    fn no_call_nears_the_deadline_and_few_are_needed_to_reach_a_useful_size() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut millis = || 10_f64.powf(rng.f64() * 6.0 - 3.5);
            let (start, each, aim) = (millis(), millis(), Aim { whole: seed % 2 == 0, ..AIM });
            let calls = calls(aim, start, each, 0);
            assert!(calls.iter().all(|&(_, took)| took <= 2500.1), "seed {seed}: {calls:?}");
            assert!(calls[11].1 >= (4.0 * start).max(50.0), "seed {seed}: {calls:?}");
        }
    }

    #[test]
    fn a_plugin_that_multiplies_its_input_gets_fewer_records() {
        let sizes = calls(AIM, 0.01, 0.001, 10_000).into_iter().map(|(records, _)| records);
        assert_eq!(Vec::from_iter(sizes.take(5)), [1, 8, 64, 104, 104]);
    }
}
