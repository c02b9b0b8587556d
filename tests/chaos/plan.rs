//! Which faults come when. The seed decides all of it.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use crate::system::{BROKERS, REPLICAS};

/// The faults of a wave begin within this time, so most of them overlap.
const SPREAD_MS: u64 = 4000;
/// About half of them outlast a session and a transaction.
const LONGEST_MS: u64 = 7000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillReplica,
    WipeReplica,
    FreezeReplica,
    KillBroker,
    FreezeBroker,
    CutLinks,
    StallLinks,
}

const KINDS: [Kind; 7] = {
    use Kind::*;
    [KillReplica, WipeReplica, FreezeReplica, KillBroker, FreezeBroker, CutLinks, StallLinks]
};

#[derive(PartialEq)]
enum Victim {
    Replica,
    Broker,
    Links,
}

impl Kind {
    fn victim(self) -> Victim {
        match self {
            Self::KillReplica | Self::WipeReplica | Self::FreezeReplica => Victim::Replica,
            Self::KillBroker | Self::FreezeBroker => Victim::Broker,
            Self::CutLinks | Self::StallLinks => Victim::Links,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::KillReplica => "kill replica",
            Self::WipeReplica => "kill and wipe replica",
            Self::FreezeReplica => "freeze replica",
            Self::KillBroker => "kill broker",
            Self::FreezeBroker => "freeze broker",
            Self::CutLinks => "cut links of replica",
            Self::StallLinks => "stall links of replica",
        })
    }
}

pub struct Fault {
    pub kind: Kind,
    /// The index of a replica or a broker.
    pub target: usize,
    /// Narrows a fault of links to the one that leads to this broker.
    pub towards: Option<usize>,
    /// From the start of its wave.
    pub after: Duration,
    pub lasts: Duration,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let towards = self.towards.map(|broker| format!(" to broker {broker}")).unwrap_or_default();
        write!(formatter, "{} {}{towards} for {:.1} s", self.kind, self.target, self.lasts.as_secs_f64())
    }
}

/// No two faults of a wave have the same victim, and each wave starts from a system that works.
pub fn waves(seed: u64, faults: usize) -> Vec<Vec<Fault>> {
    let mut rng = Rng::with_seed(seed);
    // Dealt like cards, so that even a short run has every kind.
    let mut kinds = Vec::new();
    while kinds.len() < faults {
        let mut deck = KINDS;
        rng.shuffle(&mut deck);
        kinds.extend(deck);
    }

    let (mut waves, mut room) = (Vec::<Vec<Fault>>::new(), 0);
    for &kind in &kinds[..faults] {
        let candidates = 0..if kind.victim() == Victim::Broker { BROKERS } else { REPLICAS };
        let is_free = |target: &usize| {
            waves.last().into_iter().flatten().all(|it| (it.kind.victim(), it.target) != (kind.victim(), *target))
        };
        let free = rng.choice(Vec::from_iter(candidates.clone().filter(is_free))).filter(|_| room > 0);
        if free.is_none() {
            waves.push(Vec::new());
            room = rng.usize(3..=7);
        }
        room -= 1;
        waves.last_mut().unwrap().push(Fault {
            kind,
            target: free.unwrap_or_else(|| rng.usize(candidates)),
            towards: (kind.victim() == Victim::Links && rng.bool()).then(|| rng.usize(..BROKERS)),
            after: Duration::from_millis(rng.u64(..SPREAD_MS)),
            lasts: Duration::from_millis(rng.u64(..LONGEST_MS)),
        });
    }
    waves
}
