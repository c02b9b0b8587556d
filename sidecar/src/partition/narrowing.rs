//! Finds the record whose output a sink refuses. A sink writes many partitions' outputs together and cannot
//! say which is at fault, so each suspect goes over its records again alone, in ever smaller batches.

use std::ops::Range;

use crate::record::Position;

#[derive(Clone, Debug)]
pub struct Narrowing {
    /// The suspect records lie below this offset.
    below: i64,
    pub records: usize,
    /// There is one once the record is found.
    pub verdict: Option<Verdict>,
}

/// What to send in place of that which the sink refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub offset: i64,
    /// Why its outputs were refused, if they were. It is then a dead letter, whatever the plugin makes of it.
    pub refusal: Option<String>,
    /// Its dead letter was refused, and must leave the record's bytes out.
    pub bare: bool,
}

impl Narrowing {
    /// The next attempt after these offsets were refused, or `None` if they were one record by itself.
    pub fn after_refusal(last: Option<&Self>, refused: Range<i64>) -> Option<Self> {
        let span = usize::try_from(refused.end - refused.start).unwrap_or(usize::MAX);
        let records = match last.map(|last| last.records.min(span)) {
            None => span.max(1),
            Some(0 | 1) => return None,
            Some(records) => records.div_ceil(8),
        };
        Some(Self { below: refused.end, records, verdict: None })
    }

    /// The next attempt at a record that was refused by itself, or `None` if not even a bare letter was taken.
    pub fn with_dead_letter(last: Option<Self>, offset: i64, letter: bool, reason: &str) -> Option<Self> {
        let verdict = match last.and_then(|last| last.verdict).filter(|verdict| verdict.offset == offset) {
            _ if !letter => Verdict { offset, refusal: Some(reason.to_owned()), bare: false },
            Some(Verdict { bare: true, .. }) => return None,
            earlier => Verdict { offset, refusal: earlier.and_then(|earlier| earlier.refusal), bare: true },
        };
        Some(Self { below: offset + 1, records: 1, verdict: Some(verdict) })
    }

    pub fn is_over(&self, durable: Position) -> bool {
        durable.offset >= self.below
    }
}
