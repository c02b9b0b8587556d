//! The tag that Pillion keeps in the metadata of each group commit.

use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoint, ClaimId, LogId, TopicId};
use super::order::{Revision, Steering};
use super::origin::Origin;
use crate::record::Position;

/// Fields may be added within a version. Any other change needs a new prefix.
const PREFIX: &str = "pillion1";

#[derive(Serialize, Deserialize)]
struct Tag {
    #[serde(rename = "c")]
    claim: ClaimId,
    #[serde(rename = "o")]
    offset: i64,
    #[serde(rename = "t")]
    topic: Option<TopicId>,
    #[serde(rename = "s")]
    started_ms: i64,
    #[serde(rename = "n")]
    partitions: i32,
    #[serde(rename = "l")]
    layout: u32,
    #[serde(rename = "r")]
    revision: Revision,
    #[serde(rename = "p")]
    paused: bool,
}

/// What the group has committed for a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    Tagged(Checkpoint),
    /// Made by another consumer, or by a tool.
    Untagged(Position),
}

impl Commit {
    /// Some tools keep the metadata when they move an offset, so a tag counts only beside its own.
    pub fn read(position: Position, metadata: &[u8]) -> Self {
        let tag = metadata.strip_prefix(PREFIX.as_bytes()).and_then(|json| serde_json::from_slice::<Tag>(json).ok());
        match tag {
            Some(tag) if tag.offset == position.offset => Self::Tagged(Checkpoint {
                position,
                claim: tag.claim,
                log: LogId { cluster: None, topic: tag.topic },
                origin: Origin { started_ms: tag.started_ms, partitions: tag.partitions, layout: tag.layout },
                steering: Steering { revision: tag.revision, paused: tag.paused },
            }),
            _ => Self::Untagged(position),
        }
    }

    pub fn tagged(&self) -> Option<&Checkpoint> {
        match self {
            Self::Tagged(checkpoint) => Some(checkpoint),
            Self::Untagged(_) => None,
        }
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Tagged(checkpoint) => checkpoint.position,
            Self::Untagged(position) => *position,
        }
    }
}

/// The metadata to commit with the checkpoint's offset.
pub fn write(checkpoint: &Checkpoint) -> String {
    let Origin { started_ms, partitions, layout } = checkpoint.origin;
    let (claim, offset, topic) = (checkpoint.claim, checkpoint.position.offset, checkpoint.log.topic);
    let Steering { revision, paused } = checkpoint.steering;
    let json = serde_json::to_string(&Tag { claim, offset, topic, started_ms, partitions, layout, revision, paused });
    format!("{PREFIX}{}", json.expect("a tag holds only numbers, a flag and an id"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded::{assert_reached, damage, each_seed, random};

    const VERSION_1: &str = r#"pillion1{"c":18446744073709551615,"o":42,"t":"00000000-0000-0000-0000-000000000007","s":1700000000000,"n":12,"l":99,"r":5,"p":true}"#;

    #[test]
    fn version_1_is_read_and_written() {
        let checkpoint = Checkpoint {
            position: Position::at(42),
            claim: ClaimId(u64::MAX),
            log: LogId { cluster: None, topic: Some(TopicId::from_u128(7)) },
            origin: Origin { started_ms: 1_700_000_000_000, partitions: 12, layout: 99 },
            steering: Steering { revision: Revision(5), paused: true },
        };
        assert_eq!(write(&checkpoint), VERSION_1);
        assert_eq!(Commit::read(Position::at(42), VERSION_1.as_bytes()), Commit::Tagged(checkpoint));
    }

    #[test]
    fn a_tag_beside_another_offset_is_not_ours() {
        assert_eq!(Commit::read(Position::at(7), VERSION_1.as_bytes()), Commit::Untagged(Position::at(7)));
    }

    #[test]
    fn foreign_or_cut_metadata_leaves_the_offset_alone() {
        let newer = VERSION_1.replace("pillion1", "pillion12");
        let cut = (0..VERSION_1.len()).map(|length| &VERSION_1.as_bytes()[..length]);
        for metadata in cut.chain([&b"\xff\xfe"[..], b"pillion1\xff", &[b'x'; 4096], newer.as_bytes()]) {
            assert_eq!(Commit::read(Position::at(42), metadata), Commit::Untagged(Position::at(42)));
        }
    }

    #[test]
    fn any_checkpoint_reads_back_but_for_its_cluster() {
        each_seed(1000, |rng| {
            let mut checkpoint = random::checkpoint(rng);
            let read = Commit::read(checkpoint.position, write(&checkpoint).as_bytes());
            checkpoint.log.cluster = None;
            assert_eq!(read, Commit::Tagged(checkpoint));
        });
    }

    #[test]
    fn a_damaged_tag_never_moves_the_offset() {
        let mut still_tagged = 0;
        each_seed(4000, |rng| {
            let checkpoint = random::checkpoint(rng);
            let commit = Commit::read(checkpoint.position, &damage::apply(rng, write(&checkpoint).as_bytes()));
            assert_eq!(commit.position(), checkpoint.position);
            still_tagged += usize::from(commit.tagged().is_some());
            let ledger = random::maybe(rng, |rng| Checkpoint { claim: checkpoint.claim, ..random::checkpoint(rng) });
            random::assert_starts_in_the_log(rng, Some(commit), ledger);
        });
        assert_reached("a damaged tag that is read", still_tagged);
    }
}
