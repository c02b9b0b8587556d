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
}

/// A post, or with `None` the removal of one.
pub type Entry = (Key, Option<Post>);

pub fn encode(group: &str, (key, post): &Entry) -> (Vec<u8>, Option<Vec<u8>>) {
    let key = serde_json::to_vec(&(VERSION, group, key)).expect("a key holds only numbers and text");
    (key, post.as_ref().map(|post| serde_json::to_vec(post).expect("so does a post")))
}

/// `None` for a record of another group or version, or one that is not ours at all.
pub fn decode(group: &str, key: &[u8], value: Option<&[u8]>) -> Option<Entry> {
    let (version, owner, key): (String, String, Key) = serde_json::from_slice(key).ok()?;
    let post: Option<Post> = value.map(serde_json::from_slice).transpose().ok()?;
    let sound = version == VERSION && owner == group && post.as_ref().is_none_or(|post| post.key() == key);
    sound.then_some((key, post))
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
mod tests {
    use super::*;
    use crate::offsets::order::{Author, Revision};

    /// One record of each kind, as version 1 stores them.
    const VERSION_1: [(&str, &str); 5] = [
        (
            r#"["pillion1","g",{"status":{"topic":"t","index":0}}]"#,
            r#"{"status":[{"topic":"t","index":0},{"member":"m","replica":"r"},{"phase":"halted","reason":"why","revision":1,"unstarted":false,"bad_record":4}]}"#,
        ),
        (
            r#"["pillion1","g",{"command":"a"}]"#,
            r#"{"command":{"revision":2,"at_ms":4,"cause":"why","author":{"request_id":"a","caller":"b","reason":"c","fingerprint":3,"partitions":1},"time_ms":null,"undoes":null,"moves":[{"partition":{"topic":"t","index":0},"from":4,"change":{"seek":5},"after":1,"expected":4,"outcome":"unknown","note":""}]}}"#,
        ),
        (
            r#"["pillion1","g",{"jump":[{"topic":"t","index":0},2]}]"#,
            r#"{"jump":[{"topic":"t","index":0},{"id":2,"at_ms":6,"topic":null,"from":4,"to":5,"cause":"why","by":{"request_id":"a","caller":"b","reason":"c","fingerprint":3,"partitions":1}}]}"#,
        ),
        (r#"["pillion1","g",{"incident":7}]"#, r#"{"incident":{"at_ms":7,"text":"full"}}"#),
        (
            r#"["pillion1","g",{"replayed":{"topic":"t","index":0}}]"#,
            r#"{"replayed":[{"topic":"t","index":0},{"topic":null,"offset":8}]}"#,
        ),
    ];

    #[test]
    fn version_1_is_read_and_written() {
        let (mut board, partition) = (Board::default(), Partition::new("t", 0));
        for (key, value) in VERSION_1 {
            let entry = decode("g", key.as_bytes(), Some(value.as_bytes())).unwrap();
            assert_eq!(encode("g", &entry), (key.into(), Some(value.into())));
            assert_eq!(decode("other", key.as_bytes(), Some(value.as_bytes())), None);
            board.apply(entry);
        }
        assert_eq!(board.status(&partition, "m").unwrap().bad_record, Some(4));
        assert_eq!(board.status(&partition, "an earlier owner"), None);
        assert_eq!(board.orders().pending[&(partition.clone(), Revision(1))].becomes, Revision(2));
        assert_eq!((board.jumps(&partition)[0].to, board.incidents().len()), (5, 1));

        VERSION_1.iter().for_each(|(key, _)| board.apply(decode("g", key.as_bytes(), None).unwrap()));
        assert!(
            board.orders().pending.is_empty() && board.jumps(&partition).is_empty() && board.incidents().is_empty()
        );
    }

    #[test]
    fn a_damaged_record_is_ignored_or_reads_back_the_same() {
        let mut ignored = 0;
        for seed in 0..4000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (key, value) = VERSION_1[rng.usize(..4)];
            let mut parts = [key.as_bytes().to_vec(), value.as_bytes().to_vec()];
            let part = &mut parts[rng.usize(..2)];
            let at = rng.usize(..part.len());
            part[at] = rng.u8(..);
            match decode("g", &parts[0], Some(&parts[1])) {
                None => ignored += 1,
                Some(entry) => {
                    let (key, value) = encode("g", &entry);
                    assert_eq!(decode("g", &key, value.as_deref()), Some(entry), "seed {seed}");
                }
            }
        }
        assert!(ignored > 3000, "{ignored}");
    }

    #[test]
    fn settled_commands_do_not_push_out_a_pending_one() {
        let (mut board, (key, value)) = (Board::default(), VERSION_1[1]);
        board.apply(decode("g", key.as_bytes(), Some(value.as_bytes())).unwrap());
        for at_ms in 10..43 {
            let author = Arc::new(Author { request_id: at_ms.to_string(), ..Author::default() });
            let post = Post::Command(Arc::new(Command { at_ms, author, ..Command::default() }));
            board.apply((post.key(), Some(post)));
        }
        assert_eq!(board.surplus(), [Key::Command("10".into())]);
    }

    #[test]
    fn the_oldest_jumps_are_surplus_in_whatever_order_they_came() {
        let (mut board, partition) = (Board::default(), Partition::new("t", 0));
        let mut ids = Vec::from_iter((0..34).chain(0..34));
        fastrand::Rng::with_seed(1).shuffle(&mut ids);
        for id in ids {
            let post = Post::Jump(partition.clone(), Jump { id, at_ms: id as i64, ..Jump::default() });
            board.apply((post.key(), Some(post)));
        }
        assert_eq!(board.surplus(), [0, 1].map(|id| Key::Jump(partition.clone(), id)));
    }
}
