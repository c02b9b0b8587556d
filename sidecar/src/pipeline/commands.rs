//! Carries out an operator's request for the whole group: plan it, post it, and watch the group's commits.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use std::{iter, thread};

use tracing::{info, warn};

use super::handle::Handle;
use crate::offsets::order::Revision;
use crate::record::{Partition, summary};
use crate::steer::board::Post;
use crate::steer::command::{Command, Outcome};
use crate::steer::plan::{self, Ground};
use crate::steer::request::{Intent, Refusal, Request};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const REPLAN_INTERVAL: Duration = Duration::from_millis(250);

impl Handle {
    /// Returns when every move is settled, or the request's time is up. A request id that is known gets the
    /// command that it got before.
    pub fn steer(&self, request: &Request) -> Result<Command, Refusal> {
        let deadline = Instant::now() + request.timeout;
        let posted = loop {
            match self.plan_and_post(request) {
                Err(Refusal::NotReady(_)) if Instant::now() + REPLAN_INTERVAL < deadline => {
                    thread::sleep(REPLAN_INTERVAL)
                }
                planned => break planned?,
            }
        };
        let mut command = Command::clone(&posted);
        while self.settle(&mut command) && request.execute && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        if command != *posted {
            self.note_actual_origins(&mut command);
            if let Err(error) = self.control.post(vec![Post::Command(Arc::new(command.clone()))]) {
                warn!("the outcome of request {} is not kept: {error}", request.author.request_id);
            }
        }
        Ok(command)
    }

    fn plan_and_post(&self, request: &Request) -> Result<Arc<Command>, Refusal> {
        let _planning = self.planning.lock().unwrap_or_else(PoisonError::into_inner);
        let inspection = self.inspect().map_err(Refusal::Precondition)?;
        if inspection.layout.0.is_empty() {
            return Err(Refusal::NotReady(format!(
                "the pipeline has no topics yet: {}",
                inspection.waiting.join("; ")
            )));
        }
        let selected = request.select(&inspection.layout)?;
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let at_time = request.time_ms(now_ms).map(|millis| self.offsets_at(selected.iter().cloned().collect(), millis));
        let (views, _) = self.views(selected, &inspection);

        // After the commits were read: if they show this request, so does the board.
        let isolated = self.control.catch_up().map_err(Refusal::NotReady)?;
        let id = &request.author.request_id;
        let (kept, orders) = self.control.read(|board| (board.command(id), board.orders()));
        let jumps = !matches!(request.intent, Intent::Pause | Intent::Resume);
        let history = if jumps { self.jumps(inspection.layout.partitions()) } else { Vec::new() };
        if let Some(recalled) = plan::recall(request, kept, &history)? {
            return Ok(recalled);
        }

        let ground = Ground {
            views: &views,
            at_time: &at_time.unwrap_or_default(),
            history: &history,
            orders: &orders,
            isolated: isolated.as_deref(),
            revision: Revision(uuid::Uuid::new_v4().as_u64_pair().1),
            now_ms,
        };
        let command = Arc::new(plan::plan(request, &ground)?);
        if request.execute {
            // Asking again is safe: should this post arrive after all, the two have one id and follow one revision.
            self.control.post(vec![Post::Command(command.clone())]).map_err(Refusal::NotReady)?;
            let partitions = summary(command.moves.iter().map(|step| &step.partition));
            info!(group = %self.group, "request {id} for {partitions}: {}", command.explain());
        }
        Ok(command)
    }

    fn offsets_at(&self, partitions: Vec<Partition>, millis: i64) -> BTreeMap<Partition, i64> {
        let answers = self.cluster.offsets_at(&partitions, millis);
        partitions.iter().filter_map(|partition| Some((partition.clone(), answers.get(partition).ok()?))).collect()
    }

    /// Returns whether any move is still pending.
    fn settle(&self, command: &mut Command) -> bool {
        let mut pending: Vec<_> = command.moves.iter_mut().filter(|step| step.is_pending()).collect();
        let commits = self.cluster.commits(&Vec::from_iter(pending.iter().map(|step| step.partition.clone())));
        let caught_up = LazyCell::new(|| self.control.catch_up());
        let in_history = |partition: &Partition| {
            LazyCell::force(&caught_up);
            self.jumps(iter::once(partition.clone())).iter().any(|(_, jump)| jump.id == command.revision.0)
        };
        for step in &mut pending {
            step.settle(command.revision, commits.get(&step.partition).ok().flatten().as_ref(), in_history);
        }
        pending.iter().any(|step| step.is_pending())
    }

    /// A running partition went on between the plan and its jump.
    fn note_actual_origins(&self, command: &mut Command) {
        let _ = self.control.catch_up();
        let origins: HashMap<Partition, Option<i64>> = self.control.read(|board| {
            let jumps = command.partitions(Outcome::Applied).into_iter().filter_map(|partition| {
                let jump = board.jumps(partition).iter().find(|jump| jump.id == command.revision.0)?;
                Some((partition.clone(), jump.from))
            });
            jumps.collect()
        });
        for step in &mut command.moves {
            step.from = origins.get(&step.partition).copied().unwrap_or(step.from);
        }
    }
}
