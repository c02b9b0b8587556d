//! Cuts a batch into calls of the plugin, and finds the record behind one that fails.
//!
//! A call that fails has no effects, and does not say which record was at fault. Its records are then offered
//! one at a time, and one is bad only if it fails twice by itself: the first time may be the instance's fault.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pillion_sdk::memory::MemoryState;
use tracing::warn;

use crate::config::PluginConfig;
use crate::flow::batcher::BatchLimits;
use crate::flow::pace::{Aim, Pace};
use crate::letter::{Cause, Kind};
use crate::logging::Seldom;
use crate::plugin::{Call, Current, Effects, Runner, Stop};
use crate::record::{Batch, Outputs, Partition};
use crate::sink::Rules;

pub fn aim(plugin: Option<&PluginConfig>, batch: &BatchLimits) -> Aim {
    let (deadline, output_bytes) =
        plugin.map_or((Duration::MAX, usize::MAX), |plugin| (plugin.timeout, plugin.max_output / 2));
    Aim { deadline, output_bytes, whole: !batch.max_wait.is_zero() }
}

/// What one partition's calls have shown.
#[derive(Clone, Default)]
pub struct Calls {
    pub pace: Pace,
    /// The hash of the plugin that they went to.
    plugin: Option<Arc<str>>,
    /// A call failed on some record below this offset.
    suspect_below: i64,
    failed_alone: Option<i64>,
}

impl Calls {
    pub fn paced(pace: Pace) -> Self {
        Self { pace, ..Self::default() }
    }

    /// The records for the next call, from index `from` on.
    pub fn next_part<'a>(&self, partition: &'a Partition, batch: &'a Batch, from: usize) -> Part<'a> {
        if batch.offsets.get(from) < self.suspect_below {
            return Part::single(partition, batch, from);
        }
        let left = batch.len() - from;
        let count = left.min(self.pace.records());
        Part { cut: count < left, ..Part::new(partition, batch, from, count) }
    }

    /// Has its records offered one at a time.
    pub fn suspect(&mut self, part: &Part<'_>) {
        self.suspect_below = self.suspect_below.max(part.next);
    }

    /// Whatever ended a claim may be what a call failed of.
    pub fn forget_failures(&mut self) {
        (self.suspect_below, self.failed_alone) = (0, None);
    }
}

/// The records of one call.
pub struct Part<'a> {
    /// The partition that the plugin is told of. In a replay it is not the one that was read.
    pub partition: Cow<'a, Partition>,
    pub batch: Cow<'a, Batch>,
    /// Where it begins and ends in the partition that was read.
    pub first: i64,
    pub next: i64,
    /// The pace has cut it short.
    cut: bool,
}

impl<'a> Part<'a> {
    pub fn single(partition: &'a Partition, batch: &'a Batch, index: usize) -> Self {
        Self::new(partition, batch, index, 1)
    }

    fn new(partition: &'a Partition, batch: &'a Batch, from: usize, count: usize) -> Self {
        let batch =
            if count == batch.len() { Cow::Borrowed(batch) } else { Cow::Owned(batch.slice(from..from + count)) };
        let (first, next) = (batch.offsets.get(0), batch.next.offset);
        Self { partition: Cow::Borrowed(partition), batch, first, next, cut: false }
    }
}

pub struct Caller {
    runner: Option<Runner>,
    rules: Rules,
    log: Seldom,
}

impl Caller {
    /// Without a plugin, records are forwarded.
    pub fn new(plugin: Option<Current>, rules: Rules) -> Self {
        Self { runner: plugin.map(Runner::new), rules, log: Seldom::default() }
    }

    /// Goes over to the plugin that is current. What was learnt of another says nothing about it.
    /// Returns whether the `calls` so far went to another.
    pub fn follow(&mut self, calls: &mut Calls) -> bool {
        let Some(plugin) = self.runner.as_mut().map(Runner::follow) else { return false };
        let changed = calls.plugin.get_or_insert_with(|| plugin.clone()) != plugin;
        if changed {
            *calls = Calls { plugin: Some(plugin.clone()), ..Calls::default() };
        }
        changed
    }

    /// `None` if the same records are to be offered again, in other calls. The error is why they must wait, and how long.
    pub fn attempt(
        &mut self,
        part: &Part<'_>,
        calls: &mut Calls,
        aim: Aim,
        state: Option<&mut MemoryState>,
    ) -> Result<Option<Effects>, (String, Duration)> {
        let (count, began) = (part.batch.len(), Instant::now());
        let last_chance = count == 1 && calls.failed_alone == Some(part.first);
        self.runner.iter_mut().filter(|_| last_chance).for_each(Runner::renew);
        match self.call(Call::Handle(&part.partition, &part.batch), state) {
            Ok(effects) => {
                calls.pace.learn(count, began.elapsed(), effects.outputs.weight(), aim);
                // Of a window, the plugin sees a part only to find out whether it can take the whole.
                let rehearsal = aim.whole && part.cut && calls.pace.is_growing();
                return Ok((!rehearsal).then_some(effects));
            }
            Err(Stop::RetryLater { reason, after }) => return Err((reason, after)),
            Err(Stop::Fault(cause)) if last_chance => return Ok(Some(Effects::rejecting(cause))),
            Err(Stop::Fault(_)) if count == 1 => calls.failed_alone = Some(part.first),
            // Its records may all pass alone, and then nothing else would tell of it.
            Err(Stop::Fault(Cause { text, .. })) if self.log.is_due() => {
                let (partition, first) = (&part.partition, part.first);
                warn!("{partition}: trying {count} records from offset {first} one at a time, because {text}");
            }
            Err(Stop::Fault(_)) => {}
        }
        calls.suspect(part);
        Ok(None)
    }

    pub fn call(&mut self, call: Call<'_>, state: Option<&mut MemoryState>) -> Result<Effects, Stop> {
        let effects = match (&mut self.runner, call) {
            (Some(runner), _) => runner.call(call, state)?,
            (None, Call::Handle(_, batch)) => Effects { outputs: Outputs::forwarding(batch), ..Effects::default() },
            (None, Call::Tick(..)) => Effects::default(),
        };
        self.rules.check(&effects.outputs).map_err(|text| Stop::Fault(Cause::new(Kind::OutputRefused, text)))?;
        Ok(effects)
    }
}
