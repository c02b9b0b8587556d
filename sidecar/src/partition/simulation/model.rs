//! Judges one partition by `docs/guarantees.md`, from what the sink, the group and the ledgers are given and what
//! operators ask for. It calls nothing in the core.

use std::collections::BTreeMap;

use super::SinkKind;
use super::dice::{Case, Dice};
use crate::offsets::checkpoint::{Checkpoint, ClaimId};
use crate::offsets::order::{Change, Order, Revision, Steering};

/// What one claim has done.
struct Run {
    start: i64,
    /// The sink holds its records from `start` up to here.
    written: i64,
    committed: Option<i64>,
    stored: Option<i64>,
    steering: Steering,
    /// An order chose its start.
    sought: bool,
}

pub struct Model {
    sink: SinkKind,
    may_repeat: bool,
    runs: BTreeMap<u64, Run>,
    /// The claim that last wrote to where starts are decided, unless a tool has since.
    current: Option<ClaimId>,
    /// Where the next claim must start, if not where the last one left off.
    next_start: Option<i64>,
    /// A tool's commit that no claim has replaced yet.
    tool_commit: Option<i64>,
    asked: Vec<Order>,
    revisions: Vec<Revision>,
    /// Every record that the sink holds, in its order.
    pub output: Vec<i64>,
}

impl Model {
    pub fn new(sink: SinkKind) -> Self {
        Self {
            sink,
            may_repeat: false,
            runs: BTreeMap::new(),
            current: None,
            next_start: Some(0),
            tool_commit: None,
            asked: Vec::new(),
            revisions: Vec::new(),
            output: Vec::new(),
        }
    }

    /// Until a fault calls for this, even an at-least-once sink gets nothing twice.
    pub fn excuse_repeats(&mut self) {
        self.may_repeat = self.sink == SinkKind::AtLeastOnce;
    }

    pub fn ordered(&mut self, order: &Order) {
        self.asked.push(order.clone());
    }

    pub fn reset_by_tool(&mut self, offset: i64) {
        self.tool_commit = Some(offset);
        // A sink's row outranks the group.
        if self.sink != SinkKind::OwnRow {
            (self.current, self.next_start) = (None, Some(offset));
        }
    }

    pub fn diverged(&mut self, offset: i64) {
        self.next_start = Some(offset);
    }

    pub fn written(&mut self, claim: ClaimId, offset: i64, dice: &mut Dice) {
        let superseded = self.current != Some(claim);
        assert!(!superseded || self.may_repeat, "an earlier claim wrote after a later one began");
        dice.note_if(superseded, Case::ZombieWrote);
        let run = self.run(claim);
        assert!(!run.steering.paused, "a paused partition wrote");
        assert_eq!(offset, run.written, "a claim skipped or repeated a record");
        run.written += 1;
        self.output.push(offset);
    }

    pub fn row_set(&mut self, row: &Checkpoint, dice: &mut Dice) {
        self.take_over(row, dice);
        assert_eq!(row.position.offset, self.run(row.claim).written, "the row and the outputs disagree");
    }

    pub fn committed(&mut self, commit: &Checkpoint, dice: &mut Dice) {
        if self.sink != SinkKind::OwnRow {
            self.take_over(commit, dice);
        }
        let (offset, sink, tool_commit) = (commit.position.offset, self.sink, self.tool_commit.take());
        let run = self.run(commit.claim);
        assert!(run.sought || tool_commit.is_none_or(|it| it == offset), "a tool's reset was passed over");
        assert!(offset <= run.written, "the group ran ahead of the sink");
        assert!(Some(offset) >= run.committed, "the group's offset fell within a claim");
        assert_eq!(commit.steering, run.steering, "the steering changed within a claim");
        if sink == SinkKind::Transactional {
            assert_eq!(offset, run.written, "a transaction's offset and outputs disagree");
        } else {
            assert!(offset <= run.stored.unwrap_or(run.start), "the group ran ahead of the ledger");
        }
        run.committed = Some(offset);
    }

    pub fn stored(&mut self, entry: &Checkpoint) {
        let run = self.run(entry.claim);
        assert!(run.committed.is_some(), "the ledger had a claim before the group did");
        assert!(entry.position.offset <= run.written, "the ledger ran ahead of the sink");
        run.stored = Some(entry.position.offset);
    }

    pub fn fetched(&mut self, claim: ClaimId) {
        assert!(self.run(claim).stored.is_some(), "fetching before the claim is recorded");
    }

    pub fn halted_at(&mut self, claim: ClaimId, record: i64) {
        assert_eq!(self.run(claim).committed, Some(record), "it halted without committing all before the cause");
    }

    /// Whether a halt without a start has a cause.
    pub fn has_tool_commit(&self) -> bool {
        self.tool_commit.is_some()
    }

    /// Whether the sink has come to `end`, and the group and the ledger with it.
    pub fn is_complete(&self, claim: ClaimId, end: i64) -> bool {
        let saved = self.runs.get(&claim.0).is_some_and(|run| [run.committed, run.stored] == [Some(end); 2]);
        saved && self.current.is_some_and(|current| self.runs[&current.0].written == end)
    }

    fn run(&mut self, claim: ClaimId) -> &mut Run {
        self.runs.get_mut(&claim.0).expect("a claim was used before it was recorded")
    }

    /// Judges a write to where starts are decided. A claim's first one is its start.
    fn take_over(&mut self, first: &Checkpoint, dice: &mut Dice) {
        if self.current == Some(first.claim) {
            return;
        }
        assert!(!self.runs.contains_key(&first.claim.0), "an earlier claim came back");
        let last = self.current.map(|claim| &self.runs[&claim.0]);
        let (lowest, highest) = match (self.next_start.take(), last) {
            (Some(offset), _) => (offset, offset),
            (None, Some(last)) if self.may_repeat => (last.committed.unwrap(), last.written),
            (None, last) => (last.unwrap().written, last.unwrap().written),
        };
        let (start, steering, before) = (first.position.offset, first.steering, last.map(|last| last.steering));

        let change = self.new_order(before, steering.revision).and_then(|order| {
            let applied = steering.revision == order.becomes;
            let may_hold = order.expected.is_none_or(|offset| (lowest..=highest).contains(&offset));
            let may_fail = order.expected.is_some_and(|offset| (offset, offset) != (lowest, highest));
            assert!(if applied { may_hold } else { may_fail }, "an order's condition was misjudged");
            dice.note_if(!applied, Case::ConditionFailed);
            applied.then_some(order.change)
        });
        if let Some(Change::Seek(target)) = change {
            assert_eq!(start, target, "a reset went elsewhere");
            dice.note(Case::Seek);
        } else {
            assert!(start <= highest, "records were lost: it starts at {start}, past {highest}");
            assert!(start >= lowest, "records are repeated: it starts at {start}, below {lowest}");
            dice.note_if(start < highest, Case::Repeat);
            dice.note_if(start > lowest, Case::LedgerAhead);
        }
        match change {
            Some(change @ (Change::Pause | Change::Resume)) => {
                assert_eq!(steering.paused, change == Change::Pause, "a pause or a resume did nothing");
                dice.note(if steering.paused { Case::Pause } else { Case::Resume });
            }
            // A tool's commit wipes the tag, and then a pause depends on which ledger is asked.
            _ => assert!(before.is_none_or(|it| it.paused == steering.paused), "a pause came or went unasked"),
        }

        let sought = matches!(change, Some(Change::Seek(_)));
        self.runs.insert(first.claim.0, Run { start, written: start, committed: None, stored: None, steering, sought });
        self.current = Some(first.claim);
    }

    /// The order that a claim with this revision is the first to answer.
    fn new_order(&mut self, before: Option<Steering>, revision: Revision) -> Option<&Order> {
        let before = before.map(|steering| steering.revision);
        if before == Some(revision) {
            return None;
        }
        assert!(!self.revisions.contains(&revision), "a revision came back, so an order could apply twice");
        let order = self.asked.iter().find(|order| [order.becomes.0, !order.becomes.0].contains(&revision.0));
        match (order, before) {
            (Some(order), Some(before)) => assert_eq!(order.after, before, "an order applied out of turn"),
            (Some(order), None) => assert!(!self.revisions.contains(&order.after), "an order outlived a tool's reset"),
            (None, _) => assert_eq!(before, None, "the revision changed without an order"),
        }
        self.revisions.push(revision);
        order
    }
}
