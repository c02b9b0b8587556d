//! What the replicas of a group share, and its form in the control topic. `docs/architecture.md` describes that.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::command::{Command, Outcome};
use super::view::Status;
use crate::offsets::checkpoint::{Jump, MAX_HISTORY, TopicId};
use crate::offsets::order::{Change, Orders};
use crate::record::Partition;

/// Fields and kinds may be added within a version. Any other change needs a new one.
const VERSION: &str = "pillion1";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Speaker {
    /// Its id in the group.
    pub member: String,
    /// Its ledger's id.
    pub replica: String,
}

/// Trouble with a replica's ledger, which moved no offset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub at_ms: i64,
    pub text: String,
}

/// How far a partition of the dead-letter topic has been replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub topic: Option<TopicId>,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Status(Partition, Speaker, Status),
    Command(Arc<Command>),
    Jump(Partition, Jump),
    Incident(Incident),
    Replayed(Partition, Mark),
}

/// A later post replaces an earlier one with the same key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Status(Partition),
    Command(String),
    Jump(Partition, u64),
    Incident(i64),
    Replayed(Partition),
}

impl Post {
    pub fn key(&self) -> Key {
        match self {
            Self::Status(partition, ..) => Key::Status(partition.clone()),
            Self::Command(command) => Key::Command(command.author.request_id.clone()),
            Self::Jump(partition, jump) => Key::Jump(partition.clone(), jump.id),
            Self::Incident(incident) => Key::Incident(incident.at_ms),
            Self::Replayed(partition, _) => Key::Replayed(partition.clone()),
        }
    }

    /// A skip adds to an offset and an answer subtracts two, and neither may overflow.
    fn has_real_offsets(&self) -> bool {
        let real = |offsets: [Option<i64>; 2]| offsets.into_iter().flatten().all(|offset| offset >= 0);
        match self {
            Self::Status(.., status) => status.bad_record.is_none_or(|offset| (0..i64::MAX).contains(&offset)),
            Self::Command(command) => command.moves.iter().all(|step| real([step.from, step.to()])),
            Self::Jump(_, jump) => real([jump.from, Some(jump.to)]),
            Self::Replayed(_, mark) => mark.offset >= 0,
            Self::Incident(_) => true,
        }
    }
}

/// A post, or with `None` the removal of one.
pub type Entry = (Key, Option<Post>);

pub fn encode(group: &str, (key, post): &Entry) -> (Vec<u8>, Option<Vec<u8>>) {
    let key = serde_json::to_vec(&(VERSION, group, key)).expect("a key holds only numbers and text");
    (key, post.as_ref().map(|post| serde_json::to_vec(post).expect("so does a post")))
}

/// `None` for a record of another group or version, or one that is damaged or not ours at all.
pub fn decode(group: &str, key: &[u8], value: Option<&[u8]>) -> Option<Entry> {
    let (version, owner, key): (String, String, Key) = serde_json::from_slice(key).ok()?;
    let post: Option<Post> = value.map(serde_json::from_slice).transpose().ok()?;
    let sound = post.as_ref().is_none_or(|post| post.key() == key && post.has_real_offsets());
    (version == VERSION && owner == group && sound).then_some((key, post))
}

/// Lists are oldest first.
#[derive(Default)]
pub struct Board {
    statuses: HashMap<Partition, (Speaker, Status)>,
    commands: Vec<Arc<Command>>,
    jumps: HashMap<Partition, Vec<Jump>>,
    incidents: Vec<Incident>,
    marks: HashMap<Partition, Mark>,
}

impl Board {
    pub fn apply(&mut self, (key, post): Entry) {
        match key {
            Key::Status(partition) => _ = self.statuses.remove(&partition),
            Key::Command(id) => self.commands.retain(|command| command.author.request_id != id),
            Key::Jump(partition, id) => self.jumps.entry(partition).or_default().retain(|jump| jump.id != id),
            Key::Incident(at_ms) => self.incidents.retain(|incident| incident.at_ms != at_ms),
            Key::Replayed(partition) => _ = self.marks.remove(&partition),
        }
        match post {
            Some(Post::Status(partition, speaker, status)) => _ = self.statuses.insert(partition, (speaker, status)),
            Some(Post::Command(command)) => insert(&mut self.commands, command, |command| command.at_ms),
            Some(Post::Jump(partition, jump)) => insert(self.jumps.entry(partition).or_default(), jump, |it| it.at_ms),
            Some(Post::Incident(incident)) => insert(&mut self.incidents, incident, |incident| incident.at_ms),
            Some(Post::Replayed(partition, mark)) => _ = self.marks.insert(partition, mark),
            None => {}
        }
    }

    /// The oldest entries of each list that has grown too long.
    pub fn surplus(&self) -> Vec<Key> {
        fn oldest<T>(list: &[T]) -> std::slice::Iter<'_, T> {
            list[..list.len().saturating_sub(MAX_HISTORY)].iter()
        }
        let jumps = self
            .jumps
            .iter()
            .flat_map(|(partition, jumps)| oldest(jumps).map(|jump| Key::Jump(partition.clone(), jump.id)));
        // Apart, so that a run of small commands cannot push out one whose orders stand.
        let (pending, settled): (Vec<_>, Vec<_>) = self.commands.iter().partition(|command| command.is_pending());
        let commands =
            oldest(&pending).chain(oldest(&settled)).map(|command| Key::Command(command.author.request_id.clone()));
        jumps.chain(commands).chain(oldest(&self.incidents).map(|incident| Key::Incident(incident.at_ms))).collect()
    }

    /// So that each owner posts its own again.
    pub fn forget_statuses(&mut self) {
        self.statuses.clear();
    }

    pub fn status(&self, partition: &Partition, member: &str) -> Option<&Status> {
        self.statuses.get(partition).filter(|(speaker, _)| speaker.member == member).map(|(_, status)| status)
    }

    /// The members that have spoken with this ledger's id.
    pub fn members_of(&self, replica: &str) -> impl Iterator<Item = &String> {
        self.statuses
            .values()
            .filter(move |(speaker, _)| speaker.replica == replica)
            .map(|(speaker, _)| &speaker.member)
    }

    pub fn command(&self, request_id: &str) -> Option<Arc<Command>> {
        self.commands.iter().find(|command| command.author.request_id == request_id).cloned()
    }

    /// The command that paused a partition, if none has resumed it since.
    pub fn pause_of(&self, partition: &Partition) -> Option<&Command> {
        let mut switches = self.commands.iter().filter_map(|command| {
            let step = command.step(partition).filter(|step| step.outcome != Outcome::Refused)?;
            matches!(step.change, Change::Pause | Change::Resume).then_some((step.change, &**command))
        });
        switches.next_back().filter(|(change, _)| *change == Change::Pause).map(|(_, command)| command)
    }

    /// Of two orders that follow the same revision, the later stands.
    pub fn orders(&self) -> Orders {
        let orders = self.commands.iter().flat_map(|command| command.orders());
        let resume =
            self.commands.iter().rfind(|command| command.moves.first().is_some_and(|it| it.change == Change::Resume));
        Orders {
            pending: orders.map(|(partition, order)| ((partition.clone(), order.after), order)).collect(),
            resumed_ms: resume.map(|command| command.at_ms),
        }
    }

    pub fn jumps(&self, partition: &Partition) -> &[Jump] {
        self.jumps.get(partition).map_or(&[], Vec::as_slice)
    }

    pub fn mark(&self, partition: &Partition) -> Option<Mark> {
        self.marks.get(partition).copied()
    }

    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }
}

fn insert<T>(list: &mut Vec<T>, item: T, at_ms: impl Fn(&T) -> i64) {
    list.insert(list.partition_point(|earlier| at_ms(earlier) <= at_ms(&item)), item);
}

#[cfg(test)]
mod tests;
