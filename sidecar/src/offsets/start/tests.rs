use super::*;
use crate::offsets::checkpoint::{ClaimId, TopicId};

const DEFAULT: Policy = Policy { first_start: FirstStart::Earliest, on_out_of_range: None, transactional: false };
const TRANSACTIONAL: Policy = Policy { transactional: true, ..DEFAULT };

fn log(cluster: &str, topic: u128) -> LogId {
    LogId { cluster: Some(cluster.into()), topic: Some(TopicId::from_u128(topic)) }
}

/// Nothing stored, for a partition of the group's first start whose log holds 10 to 100.
fn nothing() -> Facts {
    let origin = Origin { partitions: 2, ..Origin::default() };
    Facts { log: log("home", 1), log_start: 10, log_end: 100, index: 1, origin, ..Facts::default() }
}

fn stored(claim: u64, offset: i64) -> Option<Checkpoint> {
    let (position, claim) = (Position::at(offset), ClaimId(claim));
    Some(Checkpoint { position, claim, log: log("home", 1), ..Checkpoint::default() })
}

fn tagged(claim: u64, offset: i64) -> Option<Commit> {
    stored(claim, offset).map(Commit::Tagged)
}

fn untagged(offset: i64) -> Option<Commit> {
    Some(Commit::Untagged(Position::at(offset)))
}

/// The start, and the cause of the jump to it or "".
#[track_caller]
fn start(facts: Facts, policy: Policy) -> (i64, String) {
    match choose(Ok(facts), &policy) {
        Decision::Start(start) => (start.position.offset, start.jump.map(|jump| jump.cause).unwrap_or_default()),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn offered_resets(facts: Facts, policy: Policy) -> Vec<i64> {
    match choose(Ok(facts), &policy) {
        Decision::Halt(halt, ..) => halt.resets.iter().map(|&(_, offset)| offset).collect(),
        other => panic!("{other:?}"),
    }
}

fn plainly(offset: i64) -> (i64, String) {
    (offset, String::new())
}

#[test]
fn a_failed_read_is_retried() {
    assert_eq!(choose(Err("timed out".into()), &DEFAULT), Decision::Retry("timed out".into()));
}

#[test]
fn a_sink_row_and_a_different_untagged_commit_halt() {
    assert_eq!(offered_resets(Facts { sink: stored(1, 50), group: untagged(20), ..nothing() }, DEFAULT), [50, 20]);
}

#[test]
fn a_sink_row_wins() {
    for group in [None, tagged(2, 70), untagged(50)] {
        assert_eq!(
            start(Facts { sink: stored(1, 50), group, ledger: stored(2, 80), ..nothing() }, DEFAULT),
            plainly(50)
        );
    }
}

#[test]
fn within_one_claim_the_higher_of_group_and_ledger_wins() {
    assert_eq!(start(Facts { group: tagged(1, 40), ledger: stored(1, 60), ..nothing() }, DEFAULT), plainly(60));
    assert_eq!(start(Facts { group: tagged(1, 60), ledger: stored(1, 40), ..nothing() }, DEFAULT), plainly(60));
}

#[test]
fn any_other_commit_beats_the_ledger() {
    assert_eq!(start(Facts { group: tagged(2, 40), ledger: stored(1, 60), ..nothing() }, DEFAULT), plainly(40));
    assert_eq!(start(Facts { group: untagged(40), ledger: stored(1, 40), ..nothing() }, DEFAULT), plainly(40));
    for ledger in [None, stored(1, 60)] {
        let moved = start(Facts { group: untagged(40), ledger, ..nothing() }, DEFAULT);
        assert_eq!(moved, (40, "something other than Pillion committed an offset".into()));
    }
}

#[test]
fn the_ledger_alone_is_a_jump_and_under_transactions_a_halt() {
    let facts = Facts { ledger: stored(1, 60), ..nothing() };
    let cause = "the group's commit has expired or was deleted; the ledger had one";
    assert_eq!(start(facts.clone(), DEFAULT), (60, cause.into()));
    assert_eq!(offered_resets(facts, TRANSACTIONAL), [60, 100]);
}

#[test]
fn a_first_run_follows_the_start_setting() {
    let from = |first_start| Policy { first_start, ..DEFAULT };
    assert_eq!(start(nothing(), from(FirstStart::Earliest)), plainly(10));
    assert_eq!(start(nothing(), from(FirstStart::Latest)), plainly(100));
    assert_eq!(start(Facts { offset_at_time: Some(33), ..nothing() }, from(FirstStart::Time(5))), plainly(33));
    assert_eq!(start(nothing(), from(FirstStart::Time(5))), plainly(100));
    assert_eq!(offered_resets(nothing(), from(FirstStart::Committed)), [10, 100]);
}

#[test]
fn a_partition_added_later_starts_at_the_logs_start() {
    assert_eq!(
        start(Facts { index: 2, ..nothing() }, Policy { first_start: FirstStart::Latest, ..DEFAULT }),
        (10, "the partition is new to the group".into())
    );
}

#[test]
fn an_offset_of_another_log_gives_way_to_the_new_logs_start() {
    let recreated = (10, "the topic was deleted and created again".into());
    assert_eq!(start(Facts { group: tagged(1, 50), log: log("home", 2), ..nothing() }, DEFAULT), recreated);
    assert_eq!(start(Facts { ledger: stored(1, 50), log: log("home", 2), ..nothing() }, TRANSACTIONAL), recreated);
    let moved = Facts { ledger: stored(1, 50), log: log("away", 1), ..nothing() };
    assert_eq!(start(moved, DEFAULT), (10, "the cluster was replaced".into()));
    assert_eq!(start(Facts { group: tagged(1, 50), log: LogId::default(), ..nothing() }, DEFAULT), plainly(50));
}

#[test]
fn an_offset_below_the_log_moves_up_and_counts_the_loss() {
    let cause = "6 offsets from 4 on were deleted before they were read";
    assert_eq!(start(Facts { group: untagged(4), ..nothing() }, DEFAULT), (10, cause.into()));
}

#[test]
fn an_offset_past_the_log_halts() {
    assert_eq!(start(Facts { group: tagged(1, 100), ..nothing() }, DEFAULT), plainly(100));
    assert_eq!(offered_resets(Facts { group: untagged(101), ..nothing() }, DEFAULT), [10, 100]);
}

#[test]
fn on_out_of_range_replaces_both_defaults() {
    let with = |choice| Policy { on_out_of_range: Some(choice), ..DEFAULT };
    for offset in [4, 101] {
        let facts = Facts { group: untagged(offset), ..nothing() };
        assert_eq!(start(facts.clone(), with(OutOfRange::Earliest)).0, 10);
        assert_eq!(start(facts.clone(), with(OutOfRange::Latest)).0, 100);
        assert_eq!(offered_resets(facts, with(OutOfRange::Halt)), [10, 100]);
    }
}

#[track_caller]
fn started(facts: Facts) -> Start {
    match choose(Ok(facts), &TRANSACTIONAL) {
        Decision::Start(start) => start,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_truncated_log_is_read_from_where_it_diverged() {
    let at = |offset, finding| {
        let position = Position { offset, epoch: Some(1) };
        let group = stored(1, 0).map(|stored| Commit::Tagged(Checkpoint { position, ..stored }));
        Facts { group, brief: Brief { finding, ..Brief::default() }, ..nothing() }
    };
    let diverged = Some(Finding::Truncated(Some(40)));
    let cause = "the log was truncated, and lost 10 offsets that had been processed";
    assert_eq!(start(at(50, diverged), DEFAULT), (40, cause.into()));
    assert_eq!(start(at(40, diverged), DEFAULT), plainly(40));
    assert_eq!(offered_resets(at(50, Some(Finding::Truncated(None))), DEFAULT), [10, 100]);

    assert!(started(at(150, None)).probing);
    assert_eq!(start(at(150, diverged), DEFAULT).0, 40);
    assert_eq!(offered_resets(at(150, Some(Finding::Short)), DEFAULT), [10, 100]);
}

/// At offset 50 and revision 0, with an order that would lead to revision 7. The fresh revision is 9.
fn ordered(after: u64, change: Change, expected: Option<i64>) -> Facts {
    let (after, becomes, author) = (Revision(after), Revision(7), Default::default());
    let order = Some(Order { after, becomes, change, expected, at_ms: 0, cause: "asked".into(), author });
    Facts { group: tagged(1, 50), brief: Brief { fresh: Revision(9), order, ..Brief::default() }, ..nothing() }
}

fn outcome(facts: Facts) -> (i64, Revision, bool) {
    let Start { position, steering, .. } = started(facts);
    (position.offset, steering.revision, steering.paused)
}

#[test]
fn an_order_applies_only_after_its_revision_and_within_the_log() {
    assert_eq!(outcome(ordered(0, Change::Seek(20), None)), (20, Revision(7), false));
    assert_eq!(outcome(ordered(0, Change::Seek(3), None)), (10, Revision(7), false));
    assert_eq!(outcome(ordered(0, Change::Pause, None)), (50, Revision(7), true));
    assert_eq!(outcome(ordered(1, Change::Seek(20), None)), (50, Revision(0), false));
    let jump = started(ordered(0, Change::Seek(20), None)).jump.unwrap();
    assert_eq!((jump.id, jump.from, jump.to, jump.by.is_some()), (7, Some(50), 20, true));
}

#[test]
fn an_order_whose_condition_fails_is_used_up() {
    assert_eq!(outcome(ordered(0, Change::Seek(20), Some(50))), (20, Revision(7), false));
    assert_eq!(outcome(ordered(0, Change::Seek(20), Some(49))), (50, Revision(7).refused(), false));
}

#[test]
fn an_old_order_does_not_come_back_with_a_foreign_commit_a_new_log_or_a_stale_ledger() {
    let old = || ordered(0, Change::Seek(20), None);
    assert_eq!(outcome(Facts { group: untagged(30), ledger: stored(1, 50), ..old() }), (30, Revision(9), false));
    assert_eq!(outcome(Facts { log: log("home", 2), ..old() }), (10, Revision(9), false));
    let expired = Facts { group: None, ledger: stored(1, 50), ..old() };
    assert!(matches!(choose(Ok(expired), &TRANSACTIONAL), Decision::Halt(_, Revision(9), _)));
    let mended = Facts { group: None, ledger: stored(1, 50), ..ordered(9, Change::Seek(50), None) };
    assert_eq!(outcome(mended), (50, Revision(7), false));
}
