//! Puts together what this replica, the other replicas and the cluster know about partitions.

use std::collections::{BTreeSet, HashMap};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::handle::{Handle, Inspection};
use crate::kafka::{self, Peeker};
use crate::offsets::checkpoint::Jump;
use crate::record::Partition;
use crate::steer::board::Incident;
use crate::steer::request::Scope;
use crate::steer::view::{Owner, View};

/// How long a list may spend on reading timestamps.
const PEEK_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct History {
    pub jumps: Vec<(Partition, Jump)>,
    pub incidents: Vec<Incident>,
    /// Why it may be incomplete.
    pub notice: Option<String>,
}

impl Handle {
    /// The pipeline's partitions in `scope`, and whatever holds up the pipeline or this answer.
    pub fn offsets(&self, scope: &Scope) -> (Vec<View>, Vec<String>) {
        let inspection = match self.inspect() {
            Ok(inspection) => inspection,
            Err(why) => return (Vec::new(), vec![why]),
        };
        let all = inspection.layout.partitions().chain(inspection.owned.keys().cloned());
        let (mut views, failure) = self.views(all.filter(|partition| scope.includes(partition)).collect(), &inspection);
        self.measure_lag(&mut views);
        let failure = failure.map(|error| format!("some offsets could not be read from Kafka: {error}"));
        let refusal = self.plugin_status().and_then(|status| status.refusal);
        (views, inspection.waiting.into_iter().chain(failure).chain(refusal).collect())
    }

    /// Why a partition is halted, held up or paused.
    pub fn reason(&self, view: &View) -> Option<String> {
        let paused =
            || self.control.read(|board| Some(board.pause_of(&view.partition).filter(|_| view.is_paused())?.explain()));
        view.current_status().and_then(|status| status.reason.clone()).or_else(paused)
    }

    pub fn history(&self, scope: &Scope) -> History {
        let Ok(Inspection { layout, .. }) = self.inspect() else { return History::default() };
        let notice = self.control.catch_up().unwrap_or_else(Some);
        History {
            jumps: self.jumps(layout.partitions().filter(|partition| scope.includes(partition))),
            incidents: self
                .control
                .read(|board| if scope.topics.is_empty() { board.incidents().to_vec() } else { Vec::new() }),
            notice: notice.map(|why| format!("the jumps of other replicas may be missing: {why}")),
        }
    }

    /// From the control topic and the ledger, each once.
    pub(super) fn jumps(&self, partitions: impl Iterator<Item = Partition>) -> Vec<(Partition, Jump)> {
        let of_partition = |partition: Partition| {
            let mut jumps = self.ledger.history(&self.group, &partition);
            let shared = self.control.read(|board| board.jumps(&partition).to_vec());
            jumps.retain(|own| shared.iter().all(|jump| jump.id != own.id));
            jumps.into_iter().chain(shared).map(move |jump| (partition.clone(), jump))
        };
        partitions.flat_map(of_partition).collect()
    }

    /// Also returns the first failure to read.
    pub(super) fn views(
        &self,
        wanted: BTreeSet<Partition>,
        inspection: &Inspection,
    ) -> (Vec<View>, Option<kafka::Error>) {
        let partitions = Vec::from_iter(wanted);
        let commits = self.cluster.commits(&partitions);
        // If that failed Kafka is probably away, and three more timeouts would tell nothing new.
        let answering = partitions.iter().any(|partition| commits.get(partition).is_ok());
        let asked = if answering { &partitions[..] } else { &[] };
        let (log_starts, log_ends) = (self.cluster.log_starts(asked), self.cluster.log_ends(asked));
        let members = answering.then(|| self.cluster.members().ok()).flatten();
        let assignments =
            members.iter().flatten().flat_map(|member| member.partitions.iter().map(|it| (it, &member.owner)));
        let owners: HashMap<&Partition, &Owner> = assignments.collect();

        let mut failure: Option<kafka::Error> = None;
        let views = partitions.into_iter().map(|partition| {
            let (commit, log_start, log_end) =
                (commits.get(&partition), log_starts.get(&partition), log_ends.get(&partition));
            let error = commit.as_ref().err().or(log_start.as_ref().err()).or(log_end.as_ref().err());
            failure = failure.take().or(error.cloned());
            let (owned, owner) = (inspection.owned.get(&partition), owners.get(&partition).copied());
            let posted = || self.control.read(|board| board.status(&partition, &owner?.id).cloned());
            View {
                topic_id: inspection.layout.0.get(&partition.topic).and_then(|shape| shape.id),
                answered: commit.is_ok(),
                commit: commit.ok().flatten(),
                durable: owned.and_then(|owned| owned.durable),
                log_start: log_start.ok(),
                log_end: log_end.ok(),
                lag_ms: None,
                owner: owner.cloned(),
                unassigned: members.is_some() && owner.is_none(),
                local: owned.is_some(),
                status: owned.map(|owned| owned.status.clone()).or_else(posted),
                partition,
            }
        });
        (views.collect(), failure)
    }

    fn measure_lag(&self, views: &mut [View]) {
        let next = |view: &View| Some((view.partition.clone(), view.offset()?.max(view.log_start?)));
        let behind: HashMap<Partition, i64> =
            views.iter().filter(|view| view.lag() > Some(0)).filter_map(next).collect();
        let deadline = Instant::now() + PEEK_TIME;
        let mut peeker = self.peeker.lock().unwrap_or_else(PoisonError::into_inner);
        if peeker.is_none() && !behind.is_empty() {
            *peeker = Peeker::new(&self.settings).ok();
        }
        let timestamps = peeker.as_mut().map(|peeker| peeker.timestamps(behind, deadline));
        let now_ms = jiff::Timestamp::now().as_millisecond();
        for view in views {
            view.lag_ms = match timestamps.zip(next(view)).and_then(|(timestamps, next)| timestamps.get(&next)) {
                Some(Some(written)) => (*written >= 0).then(|| (now_ms - written).max(0)),
                Some(None) => Some(0),
                None => view.lag().filter(|&lag| lag == 0),
            };
        }
    }
}
