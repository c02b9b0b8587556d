//! The threads that turn batches into outputs and dead letters.
//!
//! A call that fails has no effects, and does not say which record was at fault. Its records are then offered
//! one at a time, and one is bad only if it fails twice by itself: the first time may be the instance's fault.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use tracing::warn;

use super::Message;
use super::mailroom::{Judge, Mailroom};
use crate::config::PipelineConfig;
use crate::flow::pace::{Aim, Pace};
use crate::lease::Lease;
use crate::letter::{Cause, Kind};
use crate::logging::Seldom;
use crate::partition::{BatchEnd, Verdict};
use crate::plugin::{Effects, Plugin, Runner, Stop};
use crate::record::{Batch, Outputs, Partition, Position};
use crate::sink::Rules;
use crate::threads;

/// A job starts no further call after this long, so that other partitions get a turn.
pub const TURN: Duration = Duration::from_millis(100);

/// What workers have learnt about a partition. It travels with each job.
#[derive(Clone, Copy, Default)]
pub struct Notes {
    pub pace: Pace,
    /// A call failed on some record below this offset.
    suspect_below: i64,
    failed_alone: Option<i64>,
    /// The breaker has counted the records below this offset, and reading them again must not add to that.
    counted_below: i64,
    /// The same for the records that the sink refused. They had counted as good by then, so they are counted apart.
    refused_below: Option<i64>,
}

impl Notes {
    /// Whatever ended a claim may be what a call failed of.
    pub fn forget_failures(&mut self) {
        (self.suspect_below, self.failed_alone) = (0, None);
    }
}

pub struct Job {
    pub lease: Lease,
    pub batch: Batch,
    pub opened: Instant,
    pub notes: Notes,
    pub verdict: Option<Verdict>,
    /// About how much it should give the sink at most.
    pub output_bytes: usize,
}

pub struct Processed {
    pub lease: Lease,
    pub outputs: Outputs,
    pub next: Position,
    pub end: BatchEnd,
    /// What is left of the batch, and when that was opened.
    pub rest: Option<(Batch, Instant)>,
    pub notes: Notes,
    pub took: Duration,
}

#[derive(Clone)]
pub struct Crew {
    pub plugin: Option<Plugin>,
    pub rules: Rules,
    pub mailroom: Option<Arc<Mailroom>>,
}

impl Crew {
    pub fn start(self, count: usize, config: &PipelineConfig, messages: &Sender<Message>) -> Sender<Job> {
        let (deadline, output_bytes) = config
            .plugin
            .as_ref()
            .map_or((Duration::MAX, usize::MAX), |plugin| (plugin.timeout, plugin.max_output / 2));
        let aim = Aim { deadline, output_bytes, whole: !config.batch.max_wait.is_zero() };
        let (jobs, queue) = crossbeam_channel::unbounded();
        for _ in 0..count {
            let (Self { plugin, rules, mailroom }, queue, messages) = (self.clone(), queue.clone(), messages.clone());
            threads::spawn("worker", move || {
                let mut worker =
                    Worker { runner: plugin.map(Runner::new), rules, mailroom, aim, log: Seldom::default() };
                for job in queue {
                    let _ = messages.send(Message::Processed(Box::new(worker.process(job))));
                }
            });
        }
        jobs
    }
}

struct Worker {
    runner: Option<Runner>,
    rules: Rules,
    mailroom: Option<Arc<Mailroom>>,
    aim: Aim,
    log: Seldom,
}

/// The records of one call.
struct Part<'a> {
    /// The partition that the plugin is told of. In a replay it is not the job's.
    partition: Cow<'a, Partition>,
    batch: Cow<'a, Batch>,
    /// Where it begins and ends in the job's partition.
    first: i64,
    next: i64,
}

impl Worker {
    fn process(&mut self, Job { lease, batch, opened, mut notes, verdict, output_bytes }: Job) -> Processed {
        let aim = Aim { output_bytes: output_bytes.min(self.aim.output_bytes), ..self.aim };
        let (began, mut outputs, mut done, mut end) = (Instant::now(), Outputs::default(), 0, BatchEnd::GoOn);
        while done < batch.len() && !lease.is_cancelled() {
            match self.advance(&lease.partition, &batch, done, &mut notes, verdict.as_ref(), aim) {
                Ok((count, mut more)) => {
                    done += count;
                    more.last_source = (!more.is_empty()).then(|| batch.offsets.get(done - 1));
                    outputs.append(more);
                }
                Err(stop) => end = stop,
            }
            if end != BatchEnd::GoOn || began.elapsed() >= TURN || outputs.weight() >= output_bytes {
                break;
            }
        }
        let rest = (done < batch.len()).then(|| (batch.slice(done..batch.len()), opened));
        Processed { next: batch.position_after(done), lease, outputs, end, rest, notes, took: began.elapsed() }
    }

    /// Makes one call on the records from index `from` on. Returns how many are done with, which may be none.
    fn advance(
        &mut self,
        partition: &Partition,
        batch: &Batch,
        from: usize,
        notes: &mut Notes,
        verdict: Option<&Verdict>,
        aim: Aim,
    ) -> Result<(usize, Outputs), BatchEnd> {
        let (first, left) = (batch.offsets.get(from), batch.len() - from);
        let replaying = self.mailroom.clone().filter(|mailroom| mailroom.is_replaying());
        let count = if first < notes.suspect_below || replaying.is_some() { 1 } else { left.min(notes.pace.records()) };
        let records =
            if count == batch.len() { Cow::Borrowed(batch) } else { Cow::Owned(batch.slice(from..from + count)) };
        let mut part = Part { partition: Cow::Borrowed(partition), first, next: records.next.offset, batch: records };

        let verdict = verdict.filter(|verdict| verdict.offset == first);
        let mut bare = verdict.is_some_and(|verdict| verdict.bare);
        let mut doom = verdict.and_then(|verdict| Some(Cause::new(Kind::OutputRefused, verdict.refusal.clone()?)));
        let refused = doom.is_some();
        if let Some(mailroom) = &replaying {
            let opened =
                mailroom.open(&part.batch).map_err(|reason| BatchEnd::RetryLater { reason, after: Duration::ZERO });
            let Some(letter) = opened? else { return Ok((1, Outputs::default())) };
            if letter.omitted {
                (bare, doom) = (true, Some(Cause::new(Kind::Failed, "the record is no longer in its topic")));
            }
            (part.partition, part.batch) = (Cow::Owned(letter.partition), Cow::Owned(letter.record));
        }

        let effects = match doom {
            Some(cause) => Some(Effects::rejecting(cause)),
            None => self.attempt(&part, notes, aim)?,
        };
        // Of a window, the plugin sees a part only to find out whether it can take the whole.
        let rehearsal =
            aim.whole && count < left && notes.pace.is_growing() && first >= notes.suspect_below && replaying.is_none();
        let Some(Effects { mut outputs, rejections }) = effects.filter(|_| !rehearsal) else {
            return Ok((0, Outputs::default()));
        };
        match (self.admit(&part, &rejections, refused, notes), &self.mailroom) {
            (Ok(()), Some(mailroom)) => {
                outputs.letters = mailroom.write(&part.partition, &part.batch, &rejections, bare)
            }
            (Ok(()), None) => {}
            (Err(cause), _) if count == 1 => return Err(BatchEnd::Fault(cause)),
            // The records before the one that halts the partition are to be delivered.
            (Err(_), _) => {
                notes.suspect_below = part.next;
                return Ok((0, Outputs::default()));
            }
        }
        if replaying.is_some() {
            outputs.origins = vec![part.partition.into_owned(); outputs.routes.len()];
        }
        Ok((count, outputs))
    }

    /// `None` if the call failed, and it is not yet known which record is to blame.
    fn attempt(&mut self, part: &Part<'_>, notes: &mut Notes, aim: Aim) -> Result<Option<Effects>, BatchEnd> {
        let (count, began) = (part.batch.len(), Instant::now());
        let last_chance = count == 1 && notes.failed_alone == Some(part.first);
        self.runner.iter_mut().filter(|_| last_chance).for_each(Runner::renew);
        match self.call(&part.partition, &part.batch) {
            Ok(effects) => {
                notes.pace.learn(count, began.elapsed(), effects.outputs.weight(), aim);
                return Ok(Some(effects));
            }
            Err(Stop::RetryLater { reason, after }) => return Err(BatchEnd::RetryLater { reason, after }),
            Err(Stop::Fault(cause)) if last_chance => {
                return Ok(Some(Effects::rejecting(cause)));
            }
            Err(Stop::Fault(_)) if count == 1 => notes.failed_alone = Some(part.first),
            // Its records may all pass alone, and then nothing else would tell of it.
            Err(Stop::Fault(Cause { text, .. })) if self.log.is_due() => {
                let (partition, first) = (&part.partition, part.first);
                warn!("{partition}: trying {count} records from offset {first} one at a time, because {text}");
            }
            Err(Stop::Fault(_)) => {}
        }
        notes.suspect_below = notes.suspect_below.max(part.next);
        Ok(None)
    }

    fn call(&mut self, partition: &Partition, batch: &Batch) -> Result<Effects, Stop> {
        let effects = match &mut self.runner {
            Some(runner) => runner.call(partition, batch)?,
            None => Effects { outputs: Outputs::forwarding(batch), rejections: Vec::new() },
        };
        self.rules.check(&effects.outputs).map_err(|text| Stop::Fault(Cause::new(Kind::OutputRefused, text)))?;
        Ok(effects)
    }

    /// Fails, with the reason to halt, unless the records that were rejected may become dead letters.
    fn admit(
        &self,
        part: &Part<'_>,
        rejections: &[(usize, Cause)],
        refused: bool,
        notes: &mut Notes,
    ) -> Result<(), String> {
        let why = rejections.first().map(|(_, cause)| &*cause.text);
        let Some(mailroom) = &self.mailroom else { return why.map_or(Ok(()), |why| Err(why.to_owned())) };
        let open = |breaker: String| format!("{}; {breaker}", why.unwrap_or_default());
        if refused && notes.refused_below <= Some(part.first) {
            let passed = (part.first - notes.refused_below.unwrap_or(0)).min(i32::MAX.into()) as usize;
            mailroom.admit(Judge::Sink, passed + 1, &[passed]).map_err(open)?;
            notes.refused_below = Some(part.next);
        }
        let counted = part.batch.offsets.iter().take_while(|&offset| offset < notes.counted_below).count();
        let failed = Vec::from_iter(rejections.iter().filter_map(|(index, _)| index.checked_sub(counted)));
        mailroom.admit(Judge::Worker, part.batch.len() - counted, &failed).map_err(open)?;
        notes.counted_below = notes.counted_below.max(part.next);
        Ok(())
    }
}
