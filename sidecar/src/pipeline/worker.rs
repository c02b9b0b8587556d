//! The threads that turn batches into outputs.
//!
//! A call that fails has no effects, and does not say which record was at fault. Its batch is then
//! offered one record at a time, so that what comes before the bad record is delivered.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tracing::warn;

use super::Message;
use crate::lease::Lease;
use crate::partition::BatchEnd;
use crate::plugin::{Plugin, Runner, Stop};
use crate::record::{Batch, Outputs, Position};
use crate::sink::Rules;
use crate::threads;

/// Going record by record, a job gives other partitions a turn after this long, or this much output.
const TURN: Duration = Duration::from_millis(100);
const TURN_BYTES: usize = 1 << 20;
const MENTION_INTERVAL: Duration = Duration::from_secs(10);

pub struct Job {
    pub lease: Lease,
    pub batch: Batch,
    /// Go record by record, from this index.
    pub singly_from: Option<usize>,
}

pub struct Processed {
    pub lease: Lease,
    pub outputs: Outputs,
    pub next: Position,
    pub end: BatchEnd,
    /// What is left after [`BatchEnd::Part`].
    pub rest: Option<Job>,
}

pub fn start(count: usize, plugin: Option<Plugin>, rules: Rules, messages: Sender<Message>) -> Sender<Job> {
    let (jobs, queue) = crossbeam_channel::unbounded();
    for _ in 0..count {
        let (plugin, rules, queue, messages) = (plugin.clone(), rules.clone(), queue.clone(), messages.clone());
        threads::spawn("worker", move || {
            let mut worker = Worker { runner: plugin.map(Runner::new), rules, mentioned: None };
            for job in queue {
                let _ = messages.send(Message::Processed(Box::new(worker.process(job))));
            }
        });
    }
    jobs
}

struct Worker {
    runner: Option<Runner>,
    rules: Rules,
    mentioned: Option<Instant>,
}

impl Worker {
    fn process(&mut self, job: Job) -> Processed {
        let (outputs, done, end) = match job.singly_from {
            _ if job.lease.is_cancelled() => (Outputs::default(), 0, BatchEnd::Part),
            Some(from) => self.one_by_one(&job, from),
            None => match self.call(&job.lease, &job.batch) {
                Ok(outputs) => (outputs, job.batch.len(), BatchEnd::Whole),
                Err(Stop::Fault(cause)) => {
                    self.mention(&job, &cause);
                    (Outputs::default(), 0, BatchEnd::Part)
                }
                Err(stop) => (Outputs::default(), 0, batch_end(stop)),
            },
        };
        let (lease, next) = (job.lease.clone(), job.batch.position_after(done));
        let rest = (end == BatchEnd::Part).then_some(Job { singly_from: Some(done), ..job });
        Processed { lease, outputs, next, end, rest }
    }

    /// Its records may all pass alone, and then nothing else would tell of it.
    fn mention(&mut self, Job { lease, batch, .. }: &Job, cause: &str) {
        if batch.len() > 1 && self.mentioned.is_none_or(|last| last.elapsed() >= MENTION_INTERVAL) {
            self.mentioned = Some(Instant::now());
            let (partition, count, first) = (&lease.partition, batch.len(), batch.offsets.get(0));
            warn!("{partition}: trying {count} records from offset {first} one at a time, because {cause}");
        }
    }

    fn one_by_one(&mut self, job: &Job, from: usize) -> (Outputs, usize, BatchEnd) {
        let (mut outputs, began) = (Outputs::default(), Instant::now());
        for index in from..job.batch.len() {
            if index > from && (began.elapsed() >= TURN || outputs.weight() >= TURN_BYTES) {
                return (outputs, index, BatchEnd::Part);
            }
            match self.call(&job.lease, &job.batch.single(index)) {
                Ok(more) => outputs.append(more),
                Err(stop) => return (outputs, index, batch_end(stop)),
            }
        }
        (outputs, job.batch.len(), BatchEnd::Whole)
    }

    fn call(&mut self, lease: &Lease, batch: &Batch) -> Result<Outputs, Stop> {
        let outputs = match &mut self.runner {
            Some(runner) if !batch.is_empty() => runner.call(&lease.partition, batch)?,
            _ => Outputs::forwarding(batch),
        };
        self.rules.check(&outputs).map_err(Stop::Fault)?;
        Ok(outputs)
    }
}

fn batch_end(stop: Stop) -> BatchEnd {
    match stop {
        Stop::RetryLater { reason, after } => BatchEnd::RetryLater { reason, after },
        Stop::Fault(cause) => BatchEnd::Fault(cause),
    }
}
