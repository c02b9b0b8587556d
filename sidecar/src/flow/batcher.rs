//! Packs one partition's fetched records into batches.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use pillion_sdk::packed::Records;

use crate::record::{Batch, Position, Stamp};

/// What a batch takes however little it holds.
const BATCH_OVERHEAD: usize = 400;

#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub max_records: usize,
    /// A single record may be larger.
    pub max_bytes: usize,
    pub max_wait: Duration,
}

pub struct Batcher {
    limits: BatchLimits,
    /// Those that take no more records, each with the time that it was opened.
    full: VecDeque<(Batch, Instant)>,
    full_weight: usize,
    full_len: usize,
    open: Batch,
    /// When the open batch got its first record, or first moved the position.
    opened: Option<Instant>,
}

impl Batcher {
    pub fn new(limits: BatchLimits, start: Position) -> Self {
        let open = Batch { next: start, ..Batch::default() };
        Self { limits, full: VecDeque::new(), full_weight: 0, full_len: 0, open, opened: None }
    }

    pub fn weight(&self) -> usize {
        self.full_weight + self.full.len() * BATCH_OVERHEAD + self.open.weight()
    }

    pub fn len(&self) -> usize {
        self.full_len + self.open.len()
    }

    /// Where fetching goes on after all that it holds.
    pub fn next(&self) -> Position {
        self.open.next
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

    /// Since when the oldest batch has been waiting, not counting its window.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.full.front().map(|&(_, opened)| opened).or(self.opened).map(|opened| opened + self.limits.max_wait)
    }

    /// The oldest batch, full or not, or its first `most` records. It comes with the time that it was opened.
    pub fn take(&mut self, most: usize) -> Option<(Batch, Instant)> {
        if self.full.is_empty() {
            self.close();
        }
        let (mut batch, opened) = self.full.pop_front()?;
        (self.full_weight, self.full_len) = (self.full_weight - batch.weight(), self.full_len - batch.len());
        while batch.len() > most {
            // By halves, or taking a few at a time would copy all the rest each time.
            let cut = most.max(batch.len() / 2);
            self.put_back(batch.slice(cut..batch.len()), opened);
            batch = batch.slice(0..cut);
        }
        Some((batch, opened))
    }

    /// The batch must end where the oldest one begins.
    pub fn put_back(&mut self, batch: Batch, opened: Instant) {
        (self.full_weight, self.full_len) = (self.full_weight + batch.weight(), self.full_len + batch.len());
        self.full.push_front((batch, opened));
    }

    /// Keeps the oldest `count` records: at least one, and fewer than it holds. The rest are to be fetched again.
    /// Returns their weight. Its own may even rise, since the open batch is closed.
    pub fn truncate(&mut self, count: usize) -> usize {
        self.close();
        let before = self.full_weight;
        while let Some((batch, opened)) = self.full.pop_back() {
            (self.full_weight, self.full_len) = (self.full_weight - batch.weight(), self.full_len - batch.len());
            if self.full_len < count {
                (self.open, self.opened) = (batch.slice(0..count - self.full_len), Some(opened));
                self.close();
                break;
            }
        }
        before - self.full_weight
    }

    fn close(&mut self) {
        let Some(opened) = self.opened.take() else { return };
        let fresh = Batch { next: self.open.next, ..Batch::default() };
        (self.full_weight, self.full_len) = (self.full_weight + self.open.weight(), self.len());
        self.full.push_back((mem::replace(&mut self.open, fresh), opened));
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
            let log = Vec::from_iter((0..200).filter(|_| rng.bool()));
            let mut batches = Vec::new();
            while let Some(&offset) = log.iter().find(|&&offset| offset >= batcher.next().offset) {
                push(&mut batcher, offset, rng.usize(..120), now);
                push(&mut batcher, offset - rng.i64(0..2), 1, now);
                match rng.u8(..12) {
                    0 if batcher.len() > 1 => _ = batcher.truncate(rng.usize(1..batcher.len())),
                    1 => batcher.take(3).into_iter().for_each(|(batch, opened)| batcher.put_back(batch, opened)),
                    2..5 => {
                        let most = rng.usize(1..9);
                        batches.extend(
                            batcher.take(most).map(|(batch, _)| batch).inspect(|batch| assert!(batch.len() <= most)),
                        );
                    }
                    _ => {}
                }
            }
            batches.extend(std::iter::from_fn(|| batcher.take(usize::MAX)).map(|(batch, _)| batch));

            assert_eq!(batches.iter().flat_map(|batch| batch.offsets.iter()).collect::<Vec<_>>(), log);
            assert_eq!((batcher.weight(), batcher.len()), (0, 0));
            for batch in batches {
                let done = log.partition_point(|&offset| offset < batch.next.offset);
                assert_eq!(log[done - 1], batch.offsets.get(batch.len() - 1), "seed {seed}");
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
    fn dropping_a_small_record_of_the_open_batch_reports_that_records_weight() {
        let mut batcher =
            Batcher::new(BatchLimits { max_records: 9, max_bytes: 999, max_wait: WINDOW }, Position::at(0));
        (0..3).for_each(|offset| push(&mut batcher, offset, 5, Instant::now()));
        assert_eq!(batcher.truncate(2), 5 + Batch::RECORD_OVERHEAD);
    }

    #[test]
    fn markers_move_the_position_forwards_only() {
        let mut batcher = Batcher::new(BatchLimits { max_records: 2, max_bytes: 9, max_wait: WINDOW }, Position::at(5));
        batcher.skip_to(Position::at(5), Instant::now());
        assert!(batcher.take(1).is_none());
        batcher.skip_to(Position::at(7), Instant::now());
        assert_eq!(batcher.take(1).map(|(batch, _)| (batch.len(), batch.next.offset)), Some((0, 7)));
    }
}
