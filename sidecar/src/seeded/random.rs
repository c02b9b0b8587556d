//! Values that could really be stored, with more than their share of awkward ones.

use std::sync::Arc;

use fastrand::Rng;

use crate::offsets::checkpoint::{Checkpoint, ClaimId, Jump, LogId, TopicId};
use crate::offsets::order::{Author, Revision, Steering};
use crate::offsets::origin::Origin;
use crate::offsets::start::{Brief, Decision, Facts, Finding, OutOfRange, Policy, choose};
use crate::offsets::tag::Commit;
use crate::record::Position;

pub fn maybe<T>(rng: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| value(rng))
}

/// A stock tool can commit any of these.
pub fn offset(rng: &mut Rng) -> i64 {
    match rng.u8(..8) {
        0 => 0,
        1 => i64::MAX,
        2 => rng.i64(0..),
        _ => rng.i64(0..100),
    }
}

pub fn millis(rng: &mut Rng) -> i64 {
    rng.i64(0..5_000_000_000_000)
}

pub fn text(rng: &mut Rng) -> String {
    let character =
        |rng: &mut Rng| rng.choice(*b"a7 /\"\\\n\0{,").filter(|_| rng.bool()).map_or(rng.char(..), char::from);
    (0..rng.usize(..6)).map(|_| character(rng)).collect()
}

fn topic_id(rng: &mut Rng) -> TopicId {
    TopicId::from_u128(if rng.bool() { 1 } else { rng.u128(..) })
}

pub fn checkpoint(rng: &mut Rng) -> Checkpoint {
    Checkpoint {
        position: Position { offset: offset(rng), epoch: maybe(rng, |rng| rng.i32(0..)) },
        claim: ClaimId(rng.u64(..)),
        log: LogId { cluster: maybe(rng, text), topic: maybe(rng, topic_id) },
        origin: Origin { started_ms: millis(rng), partitions: rng.i32(0..), layout: rng.u32(..) },
        steering: Steering { revision: Revision(rng.u64(..)), paused: rng.bool() },
    }
}

pub fn author(rng: &mut Rng) -> Arc<Author> {
    let [request_id, caller, reason] = [(); 3].map(|()| text(rng));
    Arc::new(Author { request_id, caller, reason, fingerprint: rng.u32(..), partitions: rng.usize(..4) })
}

pub fn jump(rng: &mut Rng) -> Jump {
    let (id, at_ms, topic) = (rng.u64(..), millis(rng), maybe(rng, topic_id));
    Jump { id, at_ms, topic, from: maybe(rng, offset), to: offset(rng), cause: text(rng), by: maybe(rng, author) }
}

/// Chooses a start from what is stored, under any policy. Only a probe may lie past the log's end.
pub fn assert_starts_in_the_log(rng: &mut Rng, group: Option<Commit>, ledger: Option<Checkpoint>) {
    let (log_start, log_end) = (rng.i64(0..50), rng.i64(50..100));
    let diverged = Finding::Truncated(maybe(rng, |rng| rng.i64(0..=log_end)));
    let finding = rng.choice([None, None, Some(Finding::Short), Some(diverged)]).unwrap();
    let (brief, log) = (Brief { finding, ..Brief::default() }, LogId { cluster: None, topic: maybe(rng, topic_id) });
    let facts = Facts { brief, group, ledger, log, log_start, log_end, ..Facts::default() };
    let on_out_of_range = rng.choice([None, Some(OutOfRange::Earliest), Some(OutOfRange::Latest)]).unwrap();
    match choose(Ok(facts), &Policy { on_out_of_range, transactional: rng.bool(), ..Policy::default() }) {
        Decision::Start(start) => {
            let offset = start.position.offset;
            assert!(offset >= log_start && (offset <= log_end || start.probing), "{start:?}");
            assert!(start.jump.as_ref().is_none_or(|jump| jump.from.unwrap_or(0) >= 0), "{start:?}");
        }
        Decision::Halt(halt, ..) => assert!(halt.resets.iter().all(|&(_, offset)| offset >= 0), "{halt:?}"),
        Decision::Retry(cause) => panic!("nothing failed to be read, yet {cause}"),
    }
}
