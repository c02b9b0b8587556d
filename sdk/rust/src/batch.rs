use serde::Deserialize;

use crate::packed::{Column, Headers, NO_INDEX, Records};
use crate::{Error, Output, Result};

/// Consecutive records of one partition. Where a batch begins and ends is up to the host.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offsets: Column<i64>,
    pub(crate) timestamps: Column<i64>,
    pub(crate) records: Records,
}

impl Batch {
    pub fn topic(&self) -> &str {
        &self.topic
    }

    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The records, in order. What is emitted while walking them belongs to the batch as a whole.
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        (0..self.records.len()).map(|index| Record { batch: self, index })
    }

    /// Calls `handle` for each record, which is then the source of what it emits.
    ///
    /// When it rejects a record, that record's outputs and state writes are taken back and the rest go on.
    /// When it asks for a retry, that error is returned at once.
    pub fn each<'a>(&'a self, out: &mut Output, mut handle: impl FnMut(Record<'a>, &mut Output) -> Result) -> Result {
        let outcome = self.records().try_for_each(|record| {
            let (emitted, written) = (out.records.len(), out.state.writes());
            out.source = record.index as u32;
            match handle(record, out) {
                Err(Error::Reject(reason)) => {
                    out.truncate(emitted);
                    out.state.truncate(written);
                    out.rejections.push((record.index as u32, reason));
                    Ok(())
                }
                other => other,
            }
        });
        out.source = NO_INDEX;
        outcome
    }
}

/// One input record. Everything that it returns borrows from the batch.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) batch: &'a Batch,
    pub(crate) index: usize,
}

impl<'a> Record<'a> {
    pub fn topic(self) -> &'a str {
        self.batch.topic()
    }

    pub fn partition(self) -> i32 {
        self.batch.partition()
    }

    pub fn offset(self) -> i64 {
        self.batch.offsets.get(self.index)
    }

    /// Milliseconds since 1970.
    pub fn timestamp(self) -> Option<i64> {
        Some(self.batch.timestamps.get(self.index)).filter(|&millis| millis >= 0)
    }

    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        self.batch.records.key(self.index)
    }

    /// `None` is a tombstone, which differs from an empty value.
    #[inline]
    pub fn value(self) -> Option<&'a [u8]> {
        self.batch.records.value(self.index)
    }

    pub fn headers(self) -> Headers<'a> {
        self.batch.records.headers(self.index)
    }

    /// The value as text. The error rejects a tombstone, or bytes that are not UTF-8.
    #[inline]
    pub fn text(self) -> Result<&'a str> {
        let value = self.value().ok_or_else(|| Error::reject("the value is null"))?;
        Ok(str::from_utf8(value)?)
    }

    /// The value parsed as JSON. `T` may borrow from the record.
    pub fn json<T: Deserialize<'a>>(self) -> Result<T> {
        Ok(serde_json::from_str(self.text()?)?)
    }
}
