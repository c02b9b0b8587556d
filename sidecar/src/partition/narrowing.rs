//! Finds the record whose output a sink refuses. A sink writes many partitions' outputs together and cannot
//! say which is at fault, so each suspect goes over its records again alone, in ever smaller batches.

use std::ops::Range;

use crate::record::Position;

#[derive(Clone, Copy, Debug)]
pub struct Narrowing {
    /// The suspect records lie below this offset.
    below: i64,
    pub records: usize,
}

impl Narrowing {
    /// The next attempt after these offsets were refused, or `None` if they were one record by itself.
    pub fn after_refusal(last: Option<Self>, refused: Range<i64>) -> Option<Self> {
        let span = usize::try_from(refused.end - refused.start).unwrap_or(usize::MAX);
        let records = match last.map(|last| last.records.min(span)) {
            None => span.max(1),
            Some(0 | 1) => return None,
            Some(records) => records.div_ceil(8),
        };
        Some(Self { below: refused.end, records })
    }

    pub fn is_over(&self, durable: Position) -> bool {
        durable.offset >= self.below
    }
}
