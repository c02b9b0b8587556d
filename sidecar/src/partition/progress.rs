//! Carries a claim's durable position to the ledger and the group, in the order that is safe.
//!
//! The start of a claim goes to the sink, the group, then the ledger. Later positions go to the
//! sink, the ledger, then the group. A transactional sink does the group's part itself.

use super::event::Action;
use crate::offsets::checkpoint::{Checkpoint, ClaimId, Jump};
use crate::offsets::start::Start;
use crate::record::Position;

#[derive(Debug)]
pub struct Progress {
    /// As far as the sink has been given.
    delivered: Checkpoint,
    /// Goes into the history with the first store.
    jump: Option<Jump>,
    durable: Option<Position>,
    stored: Option<Position>,
    committed: Option<Position>,
    /// Someone is waiting, so nothing is held back to be grouped.
    urgent: bool,
}

impl Progress {
    pub fn new(claim: ClaimId, Start { position, log, origin, steering, jump, .. }: Start) -> Self {
        let delivered = Checkpoint { position, claim, log, origin, steering };
        Self { delivered, jump, durable: None, stored: None, committed: None, urgent: false }
    }

    pub fn delivered(&self) -> &Checkpoint {
        &self.delivered
    }

    pub fn durable(&self) -> Option<Position> {
        self.durable
    }

    /// Whether the ledger and the group both hold all that is durable.
    pub fn is_saved(&self) -> bool {
        self.stored == self.durable && self.committed == self.durable
    }

    pub fn deliver(&mut self, next: Position) -> Option<Action> {
        assert!(next.offset >= self.delivered.position.offset, "an offset fell within a claim");
        (next.offset > self.delivered.position.offset).then(|| {
            self.delivered.position = next;
            Action::Deliver(self.delivered.clone())
        })
    }

    pub fn on_durable(&mut self, position: Position, transactional: bool) -> Action {
        assert!(position.offset <= self.delivered.position.offset, "the sink reported what it was never given");
        self.durable = Some(position);
        if transactional {
            self.committed = Some(position);
        }
        if self.committed.is_some() { self.store(position) } else { self.commit(position) }
    }

    pub fn on_stored(&mut self, position: Position) -> Option<Action> {
        self.stored = Some(position);
        self.committed.is_some_and(|committed| committed.offset < position.offset).then(|| self.commit(position))
    }

    pub fn on_committed(&mut self, position: Position) -> Option<Action> {
        self.committed.replace(position).is_none().then(|| self.store(position))
    }

    /// Asks again, urgently, for whichever write is being waited for.
    pub fn hurry(&mut self) -> Option<Action> {
        self.urgent = true;
        let (durable, stored) = self.durable.zip(self.stored)?;
        if stored == durable { self.on_stored(stored) } else { Some(self.store(durable)) }
    }

    fn store(&mut self, position: Position) -> Action {
        Action::Store { checkpoint: self.at(position), jump: self.jump.take(), urgent: self.is_urgent() }
    }

    fn commit(&self, position: Position) -> Action {
        Action::Commit { checkpoint: self.at(position), urgent: self.is_urgent() }
    }

    fn is_urgent(&self) -> bool {
        self.urgent || self.stored.is_none()
    }

    fn at(&self, position: Position) -> Checkpoint {
        Checkpoint { position, ..self.delivered.clone() }
    }
}
