//! The ledger's keys and values, format 1. `docs/architecture.md` describes it.

use serde::Serialize;
use serde::de::Error;

use crate::offsets::checkpoint::{Checkpoint, Jump, MAX_HISTORY};
use crate::record::Partition;

pub const FORMAT: &str = "1";
pub const FORMAT_KEY: &str = "format";
pub const REPLICA_KEY: &str = "replica";

// A topic's name holds no slash, so the group, which may, goes last.
pub fn offset_key(group: &str, partition: &Partition) -> String {
    format!("offset/{}/{}/{group}", partition.topic, partition.index)
}

pub fn history_key(group: &str, partition: &Partition) -> String {
    format!("history/{}/{}/{group}", partition.topic, partition.index)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("ledger values hold only numbers and text")
}

pub fn checkpoint(bytes: &[u8]) -> serde_json::Result<Checkpoint> {
    let checkpoint: Checkpoint = serde_json::from_slice(bytes)?;
    // The choice of a start subtracts offsets, which a negative one can overflow.
    if checkpoint.position.offset < 0 { Err(Error::custom("its offset is negative")) } else { Ok(checkpoint) }
}

/// Oldest first. One that cannot be read counts as lost.
pub fn history(stored: Option<&[u8]>) -> Vec<Jump> {
    let mut jumps: Vec<Jump> = stored.and_then(|bytes| serde_json::from_slice(bytes).ok()).unwrap_or_default();
    jumps.retain(|jump| jump.from.is_none_or(|from| from >= 0) && jump.to >= 0);
    jumps
}

/// The stored history with one more jump. The oldest make room.
pub fn extend_history(stored: Option<&[u8]>, latest: Jump) -> Vec<u8> {
    let mut history = history(stored);
    history.push(latest);
    encode(&&history[history.len().saturating_sub(MAX_HISTORY)..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::checkpoint::{ClaimId, LogId, TopicId};
    use crate::offsets::order::{Revision, Steering};
    use crate::offsets::origin::Origin;
    use crate::offsets::tag::Commit;
    use crate::record::Position;
    use crate::seeded::{assert_reached, damage, each_seed, random};

    #[test]
    fn format_1_is_read_and_written() {
        let stored = r#"{"position":{"offset":42,"epoch":3},"claim":7,"log":{"cluster":"home","topic":"00000000-0000-0000-0000-000000000009"},"origin":{"started_ms":5,"partitions":12,"layout":99},"steering":{"revision":8,"paused":true}}"#;
        let expected = Checkpoint {
            position: Position { offset: 42, epoch: Some(3) },
            claim: ClaimId(7),
            log: LogId { cluster: Some("home".into()), topic: Some(TopicId::from_u128(9)) },
            origin: Origin { started_ms: 5, partitions: 12, layout: 99 },
            steering: Steering { revision: Revision(8), paused: true },
        };
        assert_eq!(checkpoint(stored.as_bytes()).unwrap(), expected);
        assert_eq!(encode(&expected), stored.as_bytes());
        assert_eq!(offset_key("a/b", &Partition::new("orders", 3)), "offset/orders/3/a/b");
    }

    #[test]
    fn history_keeps_the_latest_jumps() {
        let jump = |to| Jump { id: 2, at_ms: 1, to, cause: "why".into(), ..Jump::default() };
        let first = extend_history(None, jump(0));
        assert_eq!(first, br#"[{"id":2,"at_ms":1,"topic":null,"from":null,"to":0,"cause":"why","by":null}]"#);
        let stored = (1..100).fold(first, |stored, to| extend_history(Some(&stored), jump(to)));
        assert_eq!(history(Some(&stored)), (68..100).map(jump).collect::<Vec<_>>());
    }

    #[test]
    fn any_checkpoint_and_any_jumps_read_back() {
        each_seed(1000, |rng| {
            let (entry, jumps) = (random::checkpoint(rng), [random::jump(rng), random::jump(rng)]);
            assert_eq!(checkpoint(&encode(&entry)).unwrap(), entry);
            let stored = jumps
                .iter()
                .fold(None::<Vec<u8>>, |stored, jump| Some(extend_history(stored.as_deref(), jump.clone())));
            assert_eq!(history(stored.as_deref()), jumps);
        });
    }

    #[test]
    fn a_damaged_checkpoint_is_refused_or_leads_to_a_start_in_the_log() {
        let mut read = 0;
        each_seed(6000, |rng| {
            let intact = random::checkpoint(rng);
            let Ok(entry) = checkpoint(&damage::apply(rng, &encode(&intact))) else { return };
            read += 1;
            for group in [None, Some(Commit::Untagged(intact.position)), Some(Commit::Tagged(intact))] {
                random::assert_starts_in_the_log(rng, group, Some(entry.clone()));
            }
        });
        assert_reached("a damaged checkpoint that is read", read);
    }

    #[test]
    fn a_damaged_history_gives_no_negative_offset_and_takes_the_next_jump() {
        let mut read = 0;
        each_seed(2000, |rng| {
            let (intact, latest) = (encode(&[random::jump(rng), random::jump(rng)]), random::jump(rng));
            let mut jumps = history(Some(&extend_history(Some(&damage::apply(rng, &intact)), latest.clone())));
            assert_eq!(jumps.pop(), Some(latest));
            assert!(jumps.iter().all(|jump| jump.from.unwrap_or(0).min(jump.to) >= 0), "{jumps:?}");
            read += jumps.len();
        });
        assert_reached("a damaged history that is read", read);
    }
}
