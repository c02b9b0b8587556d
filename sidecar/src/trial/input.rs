//! From a file of records to the calls that a pipeline would make.

use std::collections::HashMap;
use std::iter;
use std::time::Instant;

use pillion_sdk::packed::Records;

use super::line::{self, Fields, Line};
use super::{Report, Trial};
use crate::flow::batcher::{BatchLimits, Batcher};
use crate::record::{Batch, Partition, Position, Stamp};

enum Step {
    Batch(Partition, Batch),
    Tick(i64),
}

#[derive(Default)]
pub struct Input {
    steps: Vec<Step>,
    pub records: usize,
    /// How many of them were bare values.
    pub bare: usize,
    first_timestamp: Option<i64>,
}

struct Reader {
    input: Input,
    limits: BatchLimits,
    /// The latest lines, as long as they are of one partition and their offsets rise.
    run: Option<(Partition, Batcher)>,
    next_offsets: HashMap<Partition, i64>,
    opened: Instant,
}

impl Input {
    /// With `all_bare`, each line is a value, JSON or not. The error names the line.
    pub fn read(file: &[u8], limits: BatchLimits, all_bare: bool) -> Result<Self, String> {
        let mut reader =
            Reader { input: Self::default(), limits, run: None, next_offsets: HashMap::new(), opened: Instant::now() };
        let located = |number, problem| format!("line {number}: {problem}; if each line is a value, add --bare");
        let mut near_miss = None;
        for line in line::lines(file, !all_bare) {
            let line = line?;
            reader.take(&line).map_err(|problem| located(line.number, problem))?;
            if near_miss.is_none() && !line.fields.is_record() {
                near_miss = line.fields.near_miss().map(|problem| located(line.number, problem));
            }
        }
        // Among records, it is more likely one with a slip than a bare value.
        if let Some(problem) = near_miss.filter(|_| reader.input.bare < reader.input.records) {
            return Err(problem);
        }
        reader.end_run();
        Ok(reader.input)
    }

    /// The clock starts at the first timestamp, and only ticks move it, so that it does not depend on the batches.
    /// Records for which the plugin wants a retry are left out.
    pub fn play(&self, trial: &mut Trial) -> Report {
        let (mut report, mut now) = (Report::default(), self.first_timestamp.unwrap_or(0));
        trial.start_over();
        for step in &self.steps {
            match step {
                Step::Batch(partition, batch) => _ = trial.offer(partition, batch, now, &mut report),
                Step::Tick(at) => {
                    now = now.max(*at);
                    trial.tick(now, &mut report);
                }
            }
        }
        report
    }
}

impl Reader {
    fn take(&mut self, Line { text, fields, .. }: &Line<'_>) -> Result<(), String> {
        let mut record = Records::default();
        if fields.is_tick() {
            self.end_run();
            self.input.steps.push(Step::Tick(fields.get("tick")?.ok_or("`tick` takes milliseconds since 1970")?));
            Ok(())
        } else if fields.is_record() {
            record.push(fields.bytes("key")?.as_deref(), fields.bytes("value")?.as_deref());
            fields.headers()?.iter().for_each(|(name, value)| record.push_header(name, value.as_deref()));
            self.place(fields, &record)
        } else {
            self.input.bare += 1;
            record.push(None, Some(text.as_bytes()));
            self.place(&Fields::default(), &record)
        }
    }

    fn place(&mut self, fields: &Fields<'_>, record: &Records) -> Result<(), String> {
        let topic = fields.get::<String>("topic")?.unwrap_or_else(|| "test".into());
        let partition = Partition::new(topic, fields.get("partition")?.unwrap_or(0));
        let next = self.next_offsets.entry(partition.clone()).or_default();
        let offset = fields.get("offset")?.unwrap_or(*next);
        if partition.index < 0 || !(0..i64::MAX).contains(&offset) {
            return Err("`partition` or `offset` is out of range".into());
        }
        *next = offset + 1;
        if self.run.as_ref().is_some_and(|(of, batcher)| *of != partition || offset < batcher.next().offset) {
            self.end_run();
        }
        let (_, batcher) = self.run.get_or_insert_with(|| (partition, Batcher::new(self.limits, Position::at(offset))));
        let stamp = Stamp { offset, epoch: None, timestamp: fields.get("timestamp")?.unwrap_or(-1_i64).max(-1) };
        batcher.push(stamp, record.size(), self.opened, |records| records.push_from(record, 0));
        self.input.first_timestamp = self.input.first_timestamp.or((stamp.timestamp >= 0).then_some(stamp.timestamp));
        self.input.records += 1;
        Ok(())
    }

    fn end_run(&mut self) {
        let Some((partition, mut batcher)) = self.run.take() else { return };
        let batches = iter::from_fn(|| batcher.take(usize::MAX));
        self.input.steps.extend(batches.map(|(batch, _)| Step::Batch(partition.clone(), batch)));
    }
}
