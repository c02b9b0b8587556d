//! Which partitions existed when the group first started. `start` applies to those alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::checkpoint::TopicId;
use super::tag::Commit;
use crate::record::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicShape {
    pub id: Option<TopicId>,
    pub partitions: i32,
}

/// A pipeline's topics as they exist at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout(pub BTreeMap<Arc<str>, TopicShape>);

impl Layout {
    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.0.iter().flat_map(|(topic, shape)| (0..shape.partitions).map(|index| Partition::new(topic.clone(), index)))
    }

    /// Stored in tags, so it must never change.
    fn fingerprint(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for (topic, shape) in &self.0 {
            hasher.update(topic.as_bytes());
            hasher.update(shape.id.unwrap_or_default().as_bytes());
            hasher.update(&shape.partitions.to_be_bytes());
        }
        hasher.finalize()
    }
}

/// The group's first start, as one topic saw it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub started_ms: i64,
    /// How many partitions the topic had then.
    pub partitions: i32,
    /// The fingerprint of all the topics then. It lets a replica tell a topic that was there,
    /// though nobody has committed for it yet, from one that came later.
    pub layout: u32,
}

/// The origin of each topic in `current`, given all of the group's commits and the first layout
/// that this process saw.
pub fn origins(
    commits: &BTreeMap<Partition, Commit>,
    first_seen: &Layout,
    current: &Layout,
    now_ms: i64,
) -> BTreeMap<Arc<str>, Origin> {
    let tagged: BTreeMap<&str, Origin> =
        commits.iter().filter_map(|(partition, commit)| Some((&*partition.topic, commit.tagged()?.origin))).collect();
    let nothing = Layout::default();
    let (group, at_first_start) = match tagged.values().next() {
        Some(&origin) if origin.layout == current.fingerprint() => (origin, current),
        Some(&origin) => (origin, &nothing),
        None => {
            // An adopted group started before Pillion could see it.
            let layout = if commits.is_empty() { first_seen } else { &nothing };
            (Origin { started_ms: now_ms, partitions: 0, layout: layout.fingerprint() }, layout)
        }
    };
    let origin_of = |topic: &Arc<str>, shape: &TopicShape| {
        let then = at_first_start.0.get(topic).filter(|then| then.id == shape.id);
        let derived = Origin { partitions: then.map_or(0, |then| then.partitions), ..group };
        tagged.get(&**topic).copied().unwrap_or(derived)
    };
    current.0.iter().map(|(topic, shape)| (topic.clone(), origin_of(topic, shape))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::checkpoint::Checkpoint;
    use crate::record::Position;

    fn layout(topics: &[(&str, u128, i32)]) -> Layout {
        let shape = |id, partitions| TopicShape { id: Some(TopicId::from_u128(id)), partitions };
        Layout(topics.iter().map(|&(name, id, count)| (name.into(), shape(id, count))).collect())
    }

    fn counts(commits: &[(&str, Commit)], first_seen: &Layout, current: &Layout) -> Vec<i32> {
        let commits = commits.iter().map(|(topic, commit)| (Partition::new(*topic, 0), commit.clone())).collect();
        origins(&commits, first_seen, current, 5).values().map(|origin| origin.partitions).collect()
    }

    fn first_commit(layout: &Layout) -> (&'static str, Commit) {
        let origin = origins(&BTreeMap::new(), layout, layout, 1)["a"];
        ("a", Commit::Tagged(Checkpoint { origin, ..Checkpoint::default() }))
    }

    #[test]
    fn a_new_group_counts_what_the_process_first_saw() {
        let first = layout(&[("a", 1, 2), ("b", 2, 3)]);
        let grown_replaced_added = layout(&[("a", 1, 4), ("b", 9, 3), ("c", 3, 1)]);
        assert_eq!(counts(&[], &first, &grown_replaced_added), [2, 0, 0]);
    }

    #[test]
    fn a_second_replica_knows_a_topic_that_has_no_commit_yet() {
        let both = layout(&[("a", 1, 2), ("b", 2, 3)]);
        assert_eq!(counts(&[first_commit(&both)], &both, &both), [2, 3]);
    }

    #[test]
    fn a_restart_does_not_count_what_came_since() {
        let later = layout(&[("a", 1, 4), ("b", 2, 3)]);
        assert_eq!(counts(&[first_commit(&layout(&[("a", 1, 2)]))], &later, &later), [2, 0]);
    }

    #[test]
    fn an_adopted_group_counts_nothing() {
        let only = layout(&[("a", 1, 2)]);
        assert_eq!(counts(&[("a", Commit::Untagged(Position::at(3)))], &only, &only), [0]);
    }
}
