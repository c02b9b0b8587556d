//! All that outlives a replica, apart from its volume. The model hears of every write here.

use std::array;
use std::ops::Range;
use std::time::Instant;

use super::dice::{Case, Dice, Fault};
use super::group::{Group, MemberId, Ticket};
use super::model::Model;
use super::sink::Unit;
use super::{PARTITIONS, SinkKind};
use crate::offsets::checkpoint::{Checkpoint, ClaimId};
use crate::offsets::order::Order;
use crate::offsets::tag::{self, Commit};
use crate::record::Position;

/// One partition of the input, and what is kept about it.
pub struct Log {
    pub end: i64,
    /// Records on which the plugin fails.
    pub poison: Vec<i64>,
    /// Records whose output the sink never takes.
    pub unwritable: Vec<i64>,
    committed: Option<Position>,
    /// What the commit's metadata was written from. Only a read pays for encoding it.
    metadata: Option<Checkpoint>,
    pub row: Option<Checkpoint>,
    /// The control topic. An order stays until another follows the same revision.
    pub orders: Vec<Order>,
    pub model: Model,
}

impl Log {
    /// The commit, unless a tool made it.
    pub fn tag(&self) -> Option<&Checkpoint> {
        self.metadata.as_ref().filter(|tag| Some(tag.position) == self.committed)
    }
}

/// One whose offsets the group has accepted. Ending it needs no ticket.
struct Transaction {
    id: u64,
    member: MemberId,
    units: Vec<Unit>,
    /// Whether it commits, once its producer has stopped waiting to hear.
    fate: Option<bool>,
}

pub struct Cluster {
    pub dice: Dice,
    pub now: Instant,
    pub sink: SinkKind,
    pub dead_letters: bool,
    pub group: Group,
    pub logs: [Log; PARTITIONS],
    transactions: Vec<Transaction>,
}

impl Cluster {
    pub fn new(sink: SinkKind, mut dice: Dice) -> Self {
        let mut logs = array::from_fn(|_| Log {
            end: 0,
            poison: Vec::new(),
            unwritable: Vec::new(),
            committed: None,
            metadata: None,
            row: None,
            orders: Vec::new(),
            model: Model::new(sink),
        });
        if !dice.is_gentle() {
            logs.iter_mut().for_each(|log| log.model.excuse_repeats());
        }
        Self {
            dead_letters: dice.rng.bool(),
            dice,
            now: Instant::now(),
            sink,
            group: Group::default(),
            logs,
            transactions: Vec::new(),
        }
    }

    pub fn append(&mut self, index: usize, records: usize) {
        let log = &mut self.logs[index];
        for _ in 0..records {
            if self.dice.strikes(Fault::Poison) {
                log.poison.push(log.end);
            } else if self.dice.strikes(Fault::RefusedOutput) {
                log.unwritable.push(log.end);
            }
            log.end += 1;
        }
    }

    pub fn admits(&mut self, ticket: Ticket) -> bool {
        self.dice.note_if(!self.group.members.contains(&ticket.member), Case::ZombieFenced);
        self.group.accepts(ticket)
    }

    pub fn commit(&mut self, index: usize, checkpoint: &Checkpoint) {
        self.dice.trace(format_args!("group, partition {index}: {checkpoint:?}"));
        let log = &mut self.logs[index];
        (log.committed, log.metadata) = (Some(checkpoint.position), Some(checkpoint.clone()));
        log.model.committed(checkpoint, &mut self.dice);
    }

    pub fn commit_by_tool(&mut self, index: usize, offset: i64, keep_metadata: bool) {
        self.dice.trace(format_args!("group, partition {index}: a tool commits {offset}"));
        let log = &mut self.logs[index];
        log.committed = Some(Position::at(offset));
        // Beside its own offset a kept tag is valid, and then nobody could tell that there was a reset.
        log.metadata.take_if(|tag| !keep_metadata || tag.position.offset == offset);
        log.model.reset_by_tool(offset);
    }

    pub fn is_unstable(&self, index: usize) -> bool {
        self.transactions.iter().flat_map(|open| &open.units).any(|unit| unit.index() == index)
    }

    pub fn stable_commit(&mut self, index: usize) -> Result<Option<Commit>, String> {
        if self.is_unstable(index) {
            self.dice.note(Case::UnstableRead);
            return Err("a transaction holds the commit".into());
        }
        if self.dice.strikes(Fault::FailedRead) {
            return Err("timed out".into());
        }
        let log = &self.logs[index];
        let metadata = log.metadata.as_ref().map(tag::write).unwrap_or_default();
        Ok(log.committed.map(|position| Commit::read(position, metadata.as_bytes())))
    }

    pub fn write(&mut self, index: usize, claim: ClaimId, records: Range<i64>) {
        self.dice.trace(format_args!("sink, partition {index}: {records:?} from {claim:?}"));
        records.for_each(|offset| self.logs[index].model.written(claim, offset, &mut self.dice));
    }

    pub fn write_with_row(&mut self, unit: &Unit) {
        self.write(unit.index(), unit.lease.claim, unit.records.clone());
        let log = &mut self.logs[unit.index()];
        log.model.row_set(log.row.insert(unit.checkpoint.clone()), &mut self.dice);
    }

    pub fn open_transaction(&mut self, ticket: Ticket, units: &[Unit]) -> Option<u64> {
        self.admits(ticket).then(|| {
            let id = self.dice.rng.u64(..);
            self.transactions.push(Transaction { id, member: ticket.member, units: units.to_vec(), fate: None });
            id
        })
    }

    /// Returns whether it committed, which it cannot after it has timed out.
    pub fn end_transaction(&mut self, id: u64, commit: bool) -> bool {
        let ended = self.transactions.extract_if(.., |open| open.id == id).next();
        let Some(Transaction { member, units, .. }) = ended.filter(|_| commit) else { return false };
        self.dice.note_if(!self.group.members.contains(&member), Case::ZombieWrote);
        for unit in units {
            self.write(unit.index(), unit.lease.claim, unit.records.clone());
            self.commit(unit.index(), &unit.checkpoint);
        }
        true
    }

    pub fn abandon_transaction(&mut self, id: u64) {
        let commits = self.dice.rng.bool();
        self.transactions.iter_mut().filter(|open| open.id == id).for_each(|open| open.fate = Some(commits));
    }

    /// Ends a transaction that was abandoned, or whose producer has been silent for too long.
    pub fn settle_transaction(&mut self) {
        let silent = |open: &Transaction| !self.group.members.contains(&open.member);
        if let Some(open) = self.transactions.iter().find(|open| open.fate.is_some() || silent(open))
            && self.dice.one_in(12)
        {
            self.end_transaction(open.id, open.fate == Some(true));
        }
    }
}
