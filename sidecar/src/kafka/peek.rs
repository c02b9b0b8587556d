//! Looks up when the records at given offsets were written.

use std::collections::HashMap;
use std::time::Instant;

use crossbeam_channel::Receiver;

use super::{Fetched, Fetcher, Result, Settings};
use crate::record::{Partition, Position};
use crate::threads::Bell;

/// One fetch then covers many partitions.
const SMALL_FETCHES: &[(&str, &str)] = &[("max.partition.fetch.bytes", "8192"), ("fetch.wait.max.ms", "10")];

/// By partition and offset. `None` where nothing is left to read.
pub type Timestamps = HashMap<(Partition, i64), Option<i64>>;

pub struct Peeker {
    fetcher: Fetcher,
    arrived: Receiver<()>,
    /// The last answer. A partition that stands still is not fetched again.
    known: Timestamps,
}

impl Peeker {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (bell, arrived) = Bell::new();
        Ok(Self { fetcher: Fetcher::small(&settings.overridden(SMALL_FETCHES), bell)?, arrived, known: HashMap::new() })
    }

    /// The timestamp of the first record at or after each offset. What has not come by the deadline is left out.
    pub fn timestamps(&mut self, mut wanted: HashMap<Partition, i64>, deadline: Instant) -> &Timestamps {
        let Self { fetcher, arrived, known } = self;
        known.retain(|(partition, offset), timestamp| {
            timestamp.is_some() && wanted.get(partition) == Some(offset) && wanted.remove(partition).is_some()
        });
        wanted.retain(|partition, &mut offset| fetcher.start(partition, Position::at(offset)).is_ok());
        let mut answered = Vec::new();
        while !wanted.is_empty() && Instant::now() < deadline {
            let more = fetcher.drain(|partition, fetched| {
                let Some(offset) = wanted.remove(partition) else { return };
                answered.push(partition.clone());
                match fetched {
                    Fetched::Records(run) => known.insert((partition.clone(), offset), Some(run.stamp(0).timestamp)),
                    Fetched::End(_) => known.insert((partition.clone(), offset), None),
                    Fetched::Failed { .. } => None,
                };
            });
            // Not before: what a stop throws away would not count towards the size of the next fetch.
            if !more {
                answered.drain(..).for_each(|partition| fetcher.stop(&partition));
            }
            if !more && !wanted.is_empty() {
                fetcher.wait(arrived, deadline);
            }
        }
        wanted.keys().chain(&answered).for_each(|partition| fetcher.stop(partition));
        while fetcher.drain(|_, _| ()) {}
        fetcher.admit(true, false, Instant::now());
        fetcher.serve_events();
        known
    }
}
