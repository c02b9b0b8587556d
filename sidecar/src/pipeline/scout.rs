//! Asks the cluster what the driver cannot wait for: which topics there are, and where claims start.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tracing::{info, warn};

use super::Message;
use crate::config::{PipelineConfig, Subscription};
use crate::control::Control;
use crate::flow::watchdog::Waiting;
use crate::kafka::{self, CLIENT_ID, Cluster};
use crate::lease::Lease;
use crate::ledger::Ledger;
use crate::logging::one_line;
use crate::offsets::checkpoint::{Checkpoint, LogId};
use crate::offsets::origin::{self, Layout, Origin};
use crate::offsets::start::{self, Brief, Decision, Facts, FirstStart, Policy};
use crate::offsets::tag::Commit;
use crate::record::Partition;
use crate::steer::board::{Incident, Post};
use crate::threads;

const SCAN_INTERVAL: Duration = Duration::from_secs(5);
const SCAN_INTERVAL_WHILE_WAITING: Duration = Duration::from_secs(1);

pub enum Question {
    Starts(Vec<Survey>),
    /// For which of these the broker has records.
    Behind(Waiting),
}

pub struct Survey {
    pub lease: Lease,
    pub sink_row: Option<Checkpoint>,
    pub brief: Brief,
}

pub struct Scout {
    group: Arc<str>,
    subscription: Subscription,
    policy: Policy,
    cluster: Cluster,
    ledger: Ledger,
    control: Control,
    messages: Sender<Message>,
    layout: Layout,
    first_seen: Option<Layout>,
    may_join: bool,
    /// Later claims follow rebalances, after which a ledger is expected to be out of date.
    claimed_before: bool,
}

impl Scout {
    pub fn new(
        config: &PipelineConfig,
        policy: Policy,
        cluster: Cluster,
        ledger: Ledger,
        control: Control,
        messages: Sender<Message>,
    ) -> Self {
        let (group, subscription) = (config.group.clone(), config.subscription.clone());
        Self {
            group,
            subscription,
            policy,
            cluster,
            ledger,
            control,
            messages,
            layout: Layout::default(),
            first_seen: None,
            may_join: false,
            claimed_before: false,
        }
    }

    pub fn start(self) -> Sender<Question> {
        let (questions, inbox) = crossbeam_channel::unbounded();
        threads::spawn("scout", move || self.run(&inbox));
        questions
    }

    fn run(mut self, inbox: &Receiver<Question>) {
        let mut next_scan = Instant::now();
        loop {
            if Instant::now() >= next_scan {
                let waiting = self.scan().err();
                next_scan =
                    Instant::now() + if waiting.is_some() { SCAN_INTERVAL_WHILE_WAITING } else { SCAN_INTERVAL };
                let layout = if self.may_join { self.layout.clone() } else { Layout::default() };
                let _ = self.messages.send(Message::Scanned { layout, waiting });
            }
            match inbox.recv_deadline(next_scan) {
                Ok(first) => self.answer(iter::once(first).chain(inbox.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn answer(&mut self, questions: impl Iterator<Item = Question>) {
        let mut surveys = Vec::new();
        for question in questions {
            match question {
                Question::Starts(more) => surveys.extend(more),
                Question::Behind(mut waiting) => {
                    let ends = self.cluster.readable_ends(&Vec::from_iter(waiting.keys().cloned()));
                    waiting.retain(|partition, offset| ends.get(partition).is_ok_and(|end| end > *offset));
                    let _ = self.messages.send(Message::Behind(waiting));
                }
            }
        }
        if !surveys.is_empty() {
            self.survey(surveys);
        }
    }

    /// Brings the layout up to date. The error is what the pipeline is waiting for.
    fn scan(&mut self) -> Result<(), String> {
        let unanswered = |error: kafka::Error| format!("waiting for Kafka: {error}");
        let names = match &self.subscription {
            Subscription::Topics(names) => names.clone(),
            Subscription::Pattern { .. } => {
                let mut names = self.cluster.topic_names().map_err(unanswered)?;
                names.retain(|name| self.subscription.includes(name));
                names
            }
        };
        let described = self.describe(&names);
        if described.is_ok() || !self.layout.0.is_empty() {
            self.first_seen.get_or_insert_with(|| self.layout.clone());
        }
        if !self.may_join && self.first_seen.is_some() {
            let members = self.cluster.members().map_err(unanswered)?;
            if let Some(other) = members.iter().find(|member| !member.client_id.starts_with(CLIENT_ID)) {
                return Err(format!(
                    "waiting to join: the group has a member that is not Pillion, `{}`; stop it",
                    one_line(&other.client_id)
                ));
            }
            self.may_join = true;
        }
        described.map_err(unanswered)?;
        match names.iter().find(|name| !self.layout.0.contains_key(name.as_str())) {
            Some(missing) => Err(format!("waiting for the topic {missing}, which does not exist")),
            None if names.is_empty() => Err("waiting for a topic that matches `topic_pattern`".into()),
            None => Ok(()),
        }
    }

    /// Makes the layout that of these topics. One that cannot be asked about stays as it was.
    fn describe(&mut self, names: &[String]) -> kafka::Result<()> {
        let answers = self.cluster.topics(&Vec::from_iter(names.iter().map(String::as_str)));
        let mut outcome = Ok(());
        let shapes = names.iter().filter_map(|name| {
            let shape = answers.get(name).unwrap_or_else(|error| {
                outcome = Err(kafka::Error::new(error.code, format!("topic {name}: {error}")));
                self.layout.0.get(name.as_str()).copied()
            });
            Some((name.as_str().into(), shape?))
        });
        self.layout = Layout(shapes.collect());
        outcome
    }

    fn survey(&mut self, mut surveys: Vec<Survey>) {
        surveys.retain(|survey| !survey.lease.is_cancelled());
        let wanted: BTreeSet<&Partition> = surveys.iter().map(|survey| &survey.lease.partition).collect();
        let mut partitions: Vec<Partition> = wanted.into_iter().cloned().collect();

        // The commits come before the log's bounds, so that a commit is never past an end that has moved on.
        let commits = self.cluster.stable_commits(&partitions);
        let names: BTreeSet<&str> = partitions.iter().map(|partition| &*partition.topic).collect();
        let topics = self.cluster.topics(&Vec::from_iter(names));
        partitions.retain(|partition| {
            let shape = topics.get(&*partition.topic).ok().flatten();
            self.layout.0.extend(shape.map(|shape| (partition.topic.clone(), shape)));
            shape.is_some_and(|shape| partition.index < shape.partitions)
        });
        let log_starts = self.cluster.log_starts(&partitions);
        let log_ends = self.cluster.log_ends(&partitions);
        let at_time = match self.policy.first_start {
            FirstStart::Time(millis) => Some(self.cluster.offsets_at(&partitions, millis)),
            _ => None,
        };
        let (cluster_id, caught_up) = (self.cluster.id(), LazyCell::new(|| self.control.catch_up().is_ok()));
        let (mut origins, now_ms) = (None, jiff::Timestamp::now().as_millisecond());

        let mut facts = |partition: &Partition, sink: Option<Checkpoint>, mut brief: Brief| -> kafka::Result<Facts> {
            let shape =
                topics.get(&*partition.topic)?.ok_or_else(|| kafka::Error::other("the topic does not exist"))?;
            let group = commits.get(partition)?;
            // A stock tool's commit has no tag to keep a pause in.
            if matches!(group, Some(Commit::Untagged(_))) && *caught_up {
                brief.hold |= self.control.read(|board| board.pause_of(partition).is_some());
            }
            let origin = match &group {
                Some(Commit::Tagged(checkpoint)) => checkpoint.origin,
                _ => origins.get_or_insert_with(|| self.origins()).as_ref().map_err(Clone::clone)?[&partition.topic],
            };
            let offset_at_time = at_time.as_ref().map(|answers| answers.get(partition)).transpose()?;
            Ok(Facts {
                brief,
                now_ms,
                sink,
                group,
                ledger: self.ledger.read(&self.group, partition),
                log: LogId { cluster: cluster_id.clone(), topic: shape.id },
                log_start: log_starts.get(partition)?,
                log_end: log_ends.get(partition)?,
                offset_at_time: offset_at_time.filter(|&offset| offset >= 0),
                index: partition.index,
                origin,
            })
        };
        let mut flaw = None;
        let decisions = surveys.into_iter().map(|Survey { lease, sink_row, brief }| {
            let facts = facts(&lease.partition, sink_row, brief)
                .map_err(|error| format!("waiting to read its offsets: {error}"));
            flaw = flaw.or(facts.as_ref().ok().and_then(start::ledger_flaw));
            (lease, start::choose(facts, &self.policy))
        });
        let decisions: Vec<(Lease, Decision)> = decisions.collect();
        let incident = flaw.filter(|_| !self.claimed_before).map(|flaw| {
            let text = format!("a replica started with a ledger that {flaw}, so the group's commits decide");
            info!("{text}");
            Incident { at_ms: now_ms, text }
        });
        self.claimed_before |= incident.is_some() || decisions.iter().all(|(_, it)| !matches!(it, Decision::Retry(_)));
        self.post_history(&decisions, incident);
        let _ = self.messages.send(Message::Decided(decisions));
    }

    /// Before the jumps are committed, or a crash could leave a reset that cannot be undone.
    fn post_history(&self, decisions: &[(Lease, Decision)], incident: Option<Incident>) {
        let jumps = decisions.iter().filter_map(|(lease, decision)| match decision {
            Decision::Start(start) => Some(Post::Jump(lease.partition.clone(), start.jump.clone()?)),
            Decision::Retry(_) | Decision::Halt(..) => None,
        });
        if let Err(error) = self.control.post(jumps.chain(incident.map(Post::Incident)).collect()) {
            warn!("some jumps may be kept in this replica's ledger only: {error}");
        }
    }

    fn origins(&self) -> kafka::Result<BTreeMap<Arc<str>, Origin>> {
        let partitions: Vec<Partition> = self.layout.partitions().collect();
        let answers = self.cluster.commits(&partitions);
        let mut commits = BTreeMap::new();
        for partition in partitions {
            // A group whose commits have expired is not new if the ledger remembers it.
            let commit =
                answers.get(&partition)?.or_else(|| self.ledger.read(&self.group, &partition).map(Commit::Tagged));
            commits.extend(commit.map(|commit| (partition, commit)));
        }
        let first_seen = self.first_seen.as_ref().unwrap_or(&self.layout);
        Ok(origin::origins(&commits, first_seen, &self.layout, jiff::Timestamp::now().as_millisecond()))
    }
}
