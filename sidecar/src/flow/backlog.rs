//! Decides how much of what was fetched a partition may keep.
//!
//! Most backlogs are gone in moments, and share one small budget. One that will take long is cut down and set
//! aside, so that it keeps nothing else from being fetched. What is cut off is fetched again later.

use std::time::Duration;

/// What a partition holds that no worker has had yet.
#[derive(Clone, Copy, Debug)]
pub struct Backlog {
    pub records: usize,
    pub bytes: usize,
    /// By its oldest record.
    pub waited: Duration,
    /// How many records the plugin and the rates let through within [`Allowance::patience`].
    pub work: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// What each partition may hold outside the shared budget.
    pub bytes: usize,
    /// Work that lasts this long leaves time to fetch again.
    pub patience: Duration,
}

impl Allowance {
    /// `bytes` are for all of the `partitions` together.
    pub fn new(bytes: usize, partitions: usize, batch_bytes: usize, round_trip: Duration) -> Self {
        let bytes = (bytes / partitions.max(1)).min(2 * batch_bytes.max(1 << 20));
        Self { bytes, patience: Duration::from_secs(1) + 8 * round_trip }
    }

    /// How many records to keep at most, if the backlog is a slow one.
    pub fn limit(&self, backlog: Backlog) -> Option<usize> {
        let fitting = (self.bytes / backlog.bytes.div_ceil(backlog.records.max(1)).max(1)).max(1);
        if backlog.waited > 2 * self.patience {
            return Some(fitting);
        }
        (backlog.records > backlog.work).then_some(fitting.max(backlog.work))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_backlog_that_will_take_long_or_has_is_cut_and_never_to_nothing() {
        let allowance = Allowance::new(500_000, 500, 1 << 20, Duration::ZERO);
        let quick = Backlog { records: 1000, bytes: 100_000, waited: Duration::from_secs(1), work: 5000 };
        assert_eq!(allowance.limit(quick), None);
        assert_eq!(allowance.limit(Backlog { work: 300, ..quick }), Some(300));
        assert_eq!(allowance.limit(Backlog { work: 3, ..quick }), Some(10));
        assert_eq!(allowance.limit(Backlog { waited: Duration::from_secs(3), ..quick }), Some(10));
        assert_eq!(allowance.limit(Backlog { bytes: 1 << 30, work: 0, ..quick }), Some(1));
    }
}
