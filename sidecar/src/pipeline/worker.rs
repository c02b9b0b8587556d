//! The threads that turn batches into outputs and dead letters.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use super::Message;
use super::caller::{self, Caller, Calls, Part};
use super::mailroom::{Judge, Mailroom};
use crate::config::PipelineConfig;
use crate::flow::pace::Aim;
use crate::lease::Lease;
use crate::letter::{Cause, Kind};
use crate::partition::{BatchEnd, Verdict};
use crate::plugin::{Current, Effects};
use crate::record::{Batch, Outputs, Partition, Position};
use crate::sink::Rules;
use crate::threads;

/// A job starts no further call after this long, so that other partitions get a turn.
pub const TURN: Duration = Duration::from_millis(100);

/// What workers have learnt about a partition. It travels with each job.
#[derive(Clone, Default)]
pub struct Notes {
    pub calls: Calls,
    /// The breaker has counted the records below this offset, and reading them again must not add to that.
    counted_below: i64,
    /// The same for the records that the sink refused. They had counted as good by then, so they are counted apart.
    refused_below: Option<i64>,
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
    pub plugin: Option<Current>,
    pub rules: Rules,
    pub mailroom: Option<Arc<Mailroom>>,
}

impl Crew {
    pub fn start(self, count: usize, config: &PipelineConfig, messages: &Sender<Message>) -> Sender<Job> {
        let aim = caller::aim(config.plugin.as_ref(), &config.batch);
        let (jobs, queue) = crossbeam_channel::unbounded();
        for _ in 0..count {
            let (Self { plugin, rules, mailroom }, queue, messages) = (self.clone(), queue.clone(), messages.clone());
            threads::spawn("worker", move || {
                let mut worker = Worker { caller: Caller::new(plugin, rules), mailroom, aim };
                for job in queue {
                    let _ = messages.send(Message::Processed(Box::new(worker.process(job))));
                }
            });
        }
        jobs
    }
}

struct Worker {
    caller: Caller,
    mailroom: Option<Arc<Mailroom>>,
    aim: Aim,
}

impl Worker {
    fn process(&mut self, Job { lease, batch, opened, mut notes, verdict, output_bytes }: Job) -> Processed {
        let aim = Aim { output_bytes: output_bytes.min(self.aim.output_bytes), ..self.aim };
        let (began, mut outputs, mut done, mut end) = (Instant::now(), Outputs::default(), 0, BatchEnd::GoOn);
        self.caller.follow(&mut notes.calls);
        while done < batch.len() && !lease.is_cancelled() {
            match self.advance(&lease.partition, &batch, done, &mut notes, verdict.as_ref(), aim) {
                Ok((count, mut more)) => {
                    done += count;
                    more.last_source = (!more.is_empty()).then(|| batch.offsets.get(done - 1));
                    outputs.append(more);
                }
                // A plugin that has been replaced meanwhile holds nothing up.
                Err(_) if self.caller.follow(&mut notes.calls) => {}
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
        let replaying = self.mailroom.clone().filter(|mailroom| mailroom.is_replaying());
        let mut part = if replaying.is_some() {
            Part::single(partition, batch, from)
        } else {
            notes.calls.next_part(partition, batch, from)
        };
        let (first, count) = (part.first, part.batch.len());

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
            None => self
                .caller
                .attempt(&part, &mut notes.calls, aim, None)
                .map_err(|(reason, after)| BatchEnd::RetryLater { reason, after })?,
        };
        let Some(Effects { mut outputs, rejections, .. }) = effects else { return Ok((0, Outputs::default())) };
        match (self.admit(&part, &rejections, refused, notes), &self.mailroom) {
            (Ok(()), Some(mailroom)) => {
                outputs.letters = mailroom.write(&part.partition, &part.batch, &rejections, bare)
            }
            (Ok(()), None) => {}
            (Err(cause), _) if count == 1 => return Err(BatchEnd::Fault(cause)),
            // The records before the one that halts the partition are to be delivered.
            (Err(_), _) => {
                notes.calls.suspect(&part);
                return Ok((0, Outputs::default()));
            }
        }
        if replaying.is_some() {
            outputs.origins = vec![part.partition.into_owned(); outputs.routes.len()];
        }
        Ok((count, outputs))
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
