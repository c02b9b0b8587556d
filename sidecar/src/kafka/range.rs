//! Reads a range of one partition, outside any group.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use pillion_sdk::packed::Records;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::{Error, Fetched, Fetcher, Result, Settings};
use crate::record::{Partition, Position, Stamp};
use crate::threads::{self, Bell};

/// How long it waits for each fetch.
const PATIENCE: Duration = Duration::from_secs(20);
/// Replies that hold only aborted records ring no bell.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// Visits each committed record by itself, until the range or the log ends, or `visit` breaks.
pub fn read_range(
    settings: &Settings,
    partition: &Partition,
    offsets: Range<i64>,
    mut visit: impl FnMut(Stamp, &Records) -> ControlFlow<()>,
) -> Result<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    let (bell, arrived) = Bell::new();
    let mut fetcher = Fetcher::small(settings, bell)?;
    fetcher.start(partition, Position::at(offsets.start))?;
    let (mut record, mut outcome, mut heard) = (Records::default(), None, Instant::now());
    while outcome.is_none() {
        let more = fetcher.drain(|_, fetched| match fetched {
            _ if outcome.is_some() => {}
            Fetched::Records(run) => {
                let mut ends_it = |index: usize| {
                    let stamp = run.stamp(index);
                    record.truncate(0);
                    run.copy(index, &mut record);
                    stamp.offset >= offsets.end || visit(stamp, &record).is_break() || stamp.offset + 1 == offsets.end
                };
                outcome = (0..run.len()).any(&mut ends_it).then_some(Ok(()));
                heard = Instant::now();
            }
            Fetched::End(_) => outcome = Some(Ok(())),
            Fetched::Failed { code, cause, .. } => outcome = Some(Err(Error::new(code, cause))),
        });
        if !more && outcome.is_none() && !fetcher.wait(&arrived, Instant::now() + LOOK_INTERVAL) {
            heard = if fetcher.take_skipping() { Instant::now() } else { heard };
            outcome = (heard.elapsed() >= PATIENCE)
                .then(|| Err(Error::new(Code::OperationTimedOut, "the broker does not answer")));
        }
    }
    threads::discard(fetcher);
    outcome.unwrap_or(Ok(()))
}
