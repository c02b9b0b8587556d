//! Packs one partition's fetched records into batches.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use pillion_sdk::packed::Records;

use crate::record::{Batch, Position, Stamp};

#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub max_records: usize,
    /// A single record may be larger.
    pub max_bytes: usize,
    pub max_wait: Duration,
}

pub struct Batcher {
    limits: BatchLimits,
    /// Each with the time that it was opened.
    full: VecDeque<(Batch, Option<Instant>)>,
    full_weight: usize,
    open: Batch,
    /// When the open batch got its first record, or first moved the position.
    opened: Option<Instant>,
}

impl Batcher {
    pub fn new(limits: BatchLimits, start: Position) -> Self {
        let open = Batch { next: start, ..Batch::default() };
        Self { limits, full: VecDeque::new(), full_weight: 0, open, opened: None }
    }

    pub fn weight(&self) -> usize {
        self.full_weight + self.open.weight()
    }

    /// Adds a record of about `size` bytes, which `pack` writes. Repeats of earlier offsets are dropped.
    #[inline]
    pub fn push(&mut self, at: Stamp, size: usize, now: Instant, pack: impl FnOnce(&mut Records)) {
        if at.offset < self.open.next.offset {
            return;
        }
        if !self.open.is_empty() && self.open.weight() + size > self.limits.max_bytes {
            self.close();
        }
        self.opened.get_or_insert(now);
        self.open.offsets.push(at.offset);
        self.open.timestamps.push(at.timestamp);
        self.open.next = Position::after(at.offset, at.epoch);
        pack(&mut self.open.records);
        if self.open.len() >= self.limits.max_records {
            self.close();
        }
    }

    /// The log holds nothing more to read below `end`: only transaction markers and aborted records.
    pub fn skip_to(&mut self, end: Position, now: Instant) {
        if end.offset > self.open.next.offset {
            self.opened.get_or_insert(now);
            self.open.next = end;
        }
    }

    /// When [`Batcher::take`] is next due, if it holds anything.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        if self.full.is_empty() { self.opened.map(|opened| opened + self.limits.max_wait) } else { Some(now) }
    }

    /// Since when the oldest full batch has been waiting.
    pub fn full_since(&self) -> Option<Instant> {
        self.full.front()?.1
    }

    /// The oldest batch, full or not.
    pub fn take(&mut self) -> Option<Batch> {
        if self.full.is_empty() && self.opened.is_some() {
            self.close();
        }
        self.full.pop_front().map(|(batch, _)| batch).inspect(|batch| self.full_weight -= batch.weight())
    }

    fn close(&mut self) {
        let fresh = Batch { next: self.open.next, ..Batch::default() };
        self.full_weight += self.open.weight();
        self.full.push_back((mem::replace(&mut self.open, fresh), self.opened.take()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(3);

    fn push(batcher: &mut Batcher, offset: i64, size: usize, now: Instant) {
        let stamp = Stamp { offset, epoch: Some(0), timestamp: 0 };
        batcher.push(stamp, size, now, |records| records.push(None, Some(&vec![0; size])));
    }

    #[test]
    fn every_offset_comes_out_once_in_order_within_the_limits() {
        for seed in 0..300 {
            let (mut rng, now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let limits = BatchLimits { max_records: rng.usize(1..9), max_bytes: rng.usize(50..500), max_wait: WINDOW };
            let mut batcher = Batcher::new(limits, Position::at(0));
            let (mut pushed, mut batches, mut offset) = (Vec::new(), Vec::new(), 0);
            for _ in 0..60 {
                offset += rng.i64(1..4);
                push(&mut batcher, offset, rng.usize(..120), now);
                push(&mut batcher, offset - rng.i64(0..2), 1, now);
                pushed.push(offset);
                batches.extend(rng.bool().then(|| batcher.take()).flatten());
            }
            batches.extend(std::iter::from_fn(|| batcher.take()));

            assert_eq!(batches.iter().flat_map(|batch| batch.offsets.iter()).collect::<Vec<_>>(), pushed);
            assert_eq!(batcher.weight(), 0);
            for batch in batches {
                assert_eq!(batch.next.offset, batch.offsets.get(batch.len() - 1) + 1);
                assert!(batch.len() <= limits.max_records);
                assert!(batch.len() == 1 || batch.records.size() <= limits.max_bytes, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_batch_is_due_when_full_or_when_its_window_ends() {
        let (start, later) = (Instant::now(), Instant::now() + Duration::from_secs(1));
        let mut batcher =
            Batcher::new(BatchLimits { max_records: 2, max_bytes: 999, max_wait: WINDOW }, Position::at(0));
        assert_eq!(batcher.due(start), None);
        push(&mut batcher, 0, 1, start);
        assert_eq!(batcher.due(later), Some(start + WINDOW));
        push(&mut batcher, 1, 1, later);
        assert_eq!(batcher.due(later), Some(later));
    }

    #[test]
    fn markers_move_the_position_forwards_only() {
        let mut batcher = Batcher::new(BatchLimits { max_records: 2, max_bytes: 9, max_wait: WINDOW }, Position::at(5));
        batcher.skip_to(Position::at(5), Instant::now());
        assert!(batcher.take().is_none());
        batcher.skip_to(Position::at(7), Instant::now());
        assert_eq!(batcher.take().map(|batch| (batch.len(), batch.next.offset)), Some((0, 7)));
    }
}
