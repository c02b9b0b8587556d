//! A pipeline's dead letters, as its workers share them: the breaker, the log, and opening them for a replay.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pillion_sdk::packed::Records;
use rdkafka::error::RDKafkaErrorCode as Code;
use tracing::warn;

use crate::config::PipelineConfig;
use crate::flow::breaker::Breaker;
use crate::kafka::{Settings, read_range};
use crate::letter::{Cause, Letter, Pen};
use crate::logging::Seldom;
use crate::record::{Batch, Partition};

/// Who found a record bad. Each has a breaker.
#[derive(Clone, Copy)]
pub enum Judge {
    Worker,
    Sink,
}

pub struct Mailroom {
    /// The group that letters name. A replay runs in a group of its own, under the name of the one it serves.
    group: Arc<str>,
    replaying: bool,
    max_bytes: usize,
    settings: Settings,
    breakers: Option<[Mutex<Breaker>; 2]>,
    /// With the number of letters since the last line.
    log: Mutex<(Seldom, usize)>,
}

impl Mailroom {
    pub fn new(config: &PipelineConfig, settings: &Settings) -> Option<Self> {
        Some(Self {
            breakers: config.dead_letters.as_ref()?.breaker.map(|window| [window; 2].map(Breaker::new).map(Mutex::new)),
            group: config.replay.as_ref().map_or(&config.group, |replay| &replay.group).clone(),
            replaying: config.replay.is_some(),
            max_bytes: settings.max_record_bytes(),
            settings: settings.clone(),
            log: Mutex::default(),
        })
    }

    pub fn is_replaying(&self) -> bool {
        self.replaying
    }

    /// As [`Breaker::admit`]. The error says that the breaker is open.
    pub fn admit(&self, judge: Judge, records: usize, failed: &[usize]) -> Result<(), String> {
        let Some(mut breaker) = self.breakers.as_ref().map(|both| lock(&both[judge as usize])) else { return Ok(()) };
        if breaker.admit(records, failed) {
            return Ok(());
        }
        Err(format!("{breaker}, so the breaker lets no more become dead letters until `pillion resume`"))
    }

    pub fn reset_breaker(&self) {
        self.breakers.iter().flatten().for_each(|breaker| lock(breaker).reset());
    }

    /// With `bare`, the letters leave their records out.
    pub fn write(&self, partition: &Partition, batch: &Batch, failures: &[(usize, Cause)], bare: bool) -> Records {
        let pen =
            Pen { group: &self.group, max_bytes: if bare { 0 } else { self.max_bytes }, replaying: self.replaying };
        let mut letters = Records::default();
        failures.iter().for_each(|(index, cause)| pen.write(partition, batch, *index, cause, &mut letters));
        if let Some((index, Cause { text, .. })) = failures.last() {
            let (seldom, count) = &mut *lock(&self.log);
            *count += failures.len();
            if seldom.is_due() {
                let (offset, count) = (batch.offsets.get(*index), std::mem::take(count));
                warn!(
                    "{partition}: a dead letter at offset {offset}, because {text} ({count} since the last such line)"
                );
            }
        }
        letters
    }

    /// Reads the letter that `single` holds. A record that it left out is fetched from its topic, if it is still there.
    pub fn open(&self, single: &Batch) -> Result<Option<Letter>, String> {
        let Some(mut letter) = Letter::read(&single.records, 0, &self.group) else { return Ok(None) };
        if letter.omitted {
            let (offset, timestamp) = (letter.record.offsets.get(0), letter.record.timestamps.get(0));
            let read = read_range(&self.settings, &letter.partition, offset..offset + 1, |stamp, record| {
                // A topic that was created again has another record there.
                if stamp.timestamp == timestamp {
                    (letter.record.records, letter.omitted) = (record.clone(), false);
                }
                ControlFlow::Break(())
            });
            let gone = |code: Code| {
                matches!(
                    code,
                    Code::AutoOffsetReset | Code::UnknownTopicOrPartition | Code::UnknownPartition | Code::UnknownTopic
                )
            };
            if let Some(error) = read.err().filter(|error| !gone(error.code)) {
                return Err(format!("the record of a dead letter cannot be read from {}: {error}", letter.partition));
            }
        }
        Ok(Some(letter))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
