//! Runs a plugin as a pipeline would, but only prints what it does. State is kept in memory.

pub mod expected;
pub mod input;
mod line;
pub mod shadow;

use std::collections::BTreeMap;
use std::time::Duration;

use pillion_sdk::memory::MemoryState;
use serde_json::json;

use crate::flow::pace::{Aim, Pace};
use crate::pipeline::caller::{Caller, Calls};
use crate::plugin::{Call, Current, Effects, Stop};
use crate::record::{Batch, Partition, Route};
use crate::sink::{self, Rules};
use crate::threads;

pub struct Trial {
    caller: Caller,
    aim: Aim,
    /// What each partition begins with.
    pace: Pace,
    partitions: BTreeMap<Partition, Progress>,
}

struct Progress {
    calls: Calls,
    state: MemoryState,
    last_offset: i64,
}

/// What some calls did.
#[derive(Default)]
pub struct Report {
    /// Outputs as the stdout sink prints them, with rejections and retries in between.
    pub lines: Vec<u8>,
    pub records: usize,
    pub outputs: usize,
    pub rejections: usize,
    /// The CPU time of the calls that counted.
    pub took: Duration,
}

/// The plugin wants the records from this index on again later.
pub struct Retry {
    pub from: usize,
    pub after: Duration,
}

impl Trial {
    pub fn new(plugin: Option<Current>, rules: Rules, aim: Aim, pace: Pace) -> Self {
        Self { caller: Caller::new(plugin, rules), aim, pace, partitions: BTreeMap::new() }
    }

    /// Drops all state. The instance stays, with its globals.
    pub fn start_over(&mut self) {
        self.partitions.clear();
    }

    /// `now` is the time by which state expires.
    pub fn offer(&mut self, partition: &Partition, batch: &Batch, now: i64, report: &mut Report) -> Result<(), Retry> {
        let Progress { calls, state, last_offset } = self.partitions.entry(partition.clone()).or_insert_with(|| {
            Progress { calls: Calls::paced(self.pace), state: MemoryState::default(), last_offset: 0 }
        });
        self.caller.follow(calls);
        // Offsets in a file may go back.
        calls.forget_failures();
        state.advance(now);
        let mut done = 0;
        while done < batch.len() {
            let (part, began) = (calls.next_part(partition, batch, done), threads::cpu_time());
            match self.caller.attempt(&part, calls, self.aim, Some(state)) {
                Ok(Some(effects)) => {
                    report.took += threads::cpu_time() - began;
                    state.apply(&effects.writes);
                    report.add(partition, &effects, |index| part.batch.offsets.get(index));
                    (done, report.records) = (done + part.batch.len(), report.records + part.batch.len());
                    *last_offset = batch.offsets.get(done - 1);
                }
                Ok(None) => {}
                Err((reason, after)) => {
                    report.retry(partition, part.first, &reason, after);
                    return Err(Retry { from: done, after });
                }
            }
        }
        Ok(())
    }

    /// Ticks each partition that has had a record.
    pub fn tick(&mut self, now: i64, report: &mut Report) {
        for (partition, Progress { state, last_offset, .. }) in &mut self.partitions {
            state.advance(now);
            let at = Route { offset: *last_offset, timestamp: now, target: None };
            match self.caller.call(Call::Tick(partition, at), Some(state)) {
                Ok(effects) => {
                    state.apply(&effects.writes);
                    report.add(partition, &effects, |_| at.offset);
                }
                Err(Stop::RetryLater { reason, after }) => report.retry(partition, at.offset, &reason, after),
                Err(Stop::Fault(cause)) => report.reject(partition, at.offset, &format!("on a tick, {}", cause.text)),
            }
        }
    }
}

impl Report {
    /// In the order of their sources.
    fn add(&mut self, partition: &Partition, effects: &Effects, offset_of: impl Fn(usize) -> i64) {
        let mut rejections = effects.rejections.iter().map(|(index, cause)| (offset_of(*index), cause)).peekable();
        let outputs = &effects.outputs;
        for index in 0..=outputs.routes.len() {
            let route = outputs.routes.get(index);
            while let Some((offset, cause)) =
                rejections.next_if(|(offset, _)| route.is_none_or(|it| *offset <= it.offset))
            {
                self.reject(partition, offset, &cause.text);
            }
            if route.is_some() {
                sink::write_line(partition, outputs, index, &mut self.lines);
            }
        }
        self.outputs += outputs.routes.len();
    }

    fn reject(&mut self, partition: &Partition, offset: i64, why: &str) {
        self.rejections += 1;
        self.note(partition, offset, format!(r#""rejected":{}"#, json!(why)));
    }

    fn retry(&mut self, partition: &Partition, offset: i64, why: &str, after: Duration) {
        self.note(partition, offset, format!(r#""retry":{},"after_ms":{}"#, json!(why), after.as_millis()));
    }

    fn note(&mut self, Partition { topic, index }: &Partition, offset: i64, fields: String) {
        self.lines
            .extend(format!(r#"{{"topic":{},"partition":{index},"offset":{offset},{fields}}}"#, json!(topic)).bytes());
        self.lines.push(b'\n');
    }
}
