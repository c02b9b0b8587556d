//! What a partition's machine hears, and what it asks for.

use std::time::{Duration, Instant};

use crate::offsets::checkpoint::{Checkpoint, ClaimId, Jump};
use crate::offsets::order::Order;
use crate::offsets::start::{Brief, Decision, Finding, Halt};
use crate::record::Position;

#[derive(Clone, Debug)]
pub enum Event {
    /// Time has passed.
    Tick,
    /// Save what can be saved by the deadline, then give the partition up.
    Revoked { deadline: Instant },
    /// It may have another owner already: commit nothing more.
    Lost,
    /// A batch went to a worker.
    Dispatched,
    /// Reading cannot go on from where it is.
    Interrupted(Interruption),
    /// Another plugin has taken over.
    NewPlugin,
    /// Heard only while [`Machine::open_to_orders`](super::Machine::open_to_orders) names the revision that it follows.
    Ordered(Order),
    /// The outcome of work that was started under a claim.
    Report(ClaimId, Report),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interruption {
    pub cause: String,
    pub finding: Option<Finding>,
}

#[derive(Clone, Debug)]
pub enum Report {
    /// The sink will take units. It gives its own row, if it keeps one.
    Opened(Option<Checkpoint>),
    Decided(Decision),
    /// The plugin is done with everything below `next`.
    Processed {
        next: Position,
        end: BatchEnd,
    },
    Durable(Position),
    Stored(Position),
    Committed(Position),
    /// The sink will say no more about this claim.
    Released,
    /// What the sink had not yet reported durable is lost, or its fate is unknown.
    Voided(String),
    /// Like `Voided`, because the sink will never take some output. It may be this claim's, of a record below `below`.
    Refused {
        reason: String,
        below: i64,
        /// The source of the last output that it was given.
        source: i64,
        /// Whether that was a dead letter.
        letter: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BatchEnd {
    /// Whatever is left of the batch is to be dispatched again.
    GoOn,
    RetryLater {
        reason: String,
        after: Duration,
    },
    /// The record at `next` cannot be processed.
    Fault(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Begin this claim with the sink.
    Open(ClaimId),
    /// Gather the facts, beside the sink's row, and choose the start.
    Survey(Option<Checkpoint>, Brief),
    /// Give the sink the outputs in hand, if any, as a unit that ends here.
    Deliver(Checkpoint),
    Store {
        checkpoint: Checkpoint,
        jump: Option<Jump>,
        urgent: bool,
    },
    Commit {
        checkpoint: Checkpoint,
        urgent: bool,
    },
    Fetch(Position),
    /// Also drop what was fetched and not dispatched.
    StopFetch,
    /// Ask the sink to settle what it holds.
    Release,
    /// Drop all that is left of the claim.
    Cancel,
    Warn(String),
    Halt(Halt),
}
