//! Decides what goes wrong and when, and keeps a record of it.

use std::collections::BTreeSet;
use std::fmt::Arguments;

use fastrand::Rng;

use crate::seeded;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Rebalance,
    Order,
    RefusedCommit,
    /// The commit goes through, and is reported as failed.
    UnansweredCommit,
    FailedRead,
    FailedFetch,
    FullDisk,
    RetryLater,
    PartialBatch,
    Poison,
    Crash,
    CrashWithinStep,
    Freeze,
    ShortDeadline,
    ToolReset,
    LostVolume,
    StaleVolume,
    ClonedVolume,
    Abort,
    UnknownOutcome,
    RefusedOutput,
}

/// These excuse no repeat, whatever the sink. Each strikes once in so many chances.
pub const GENTLE: [(Fault, u32); 10] = [
    (Fault::Rebalance, 60),
    (Fault::Order, 25),
    (Fault::RefusedCommit, 5),
    (Fault::UnansweredCommit, 6),
    (Fault::FailedRead, 6),
    (Fault::FailedFetch, 20),
    (Fault::FullDisk, 6),
    (Fault::RetryLater, 8),
    (Fault::PartialBatch, 4),
    (Fault::Poison, 20),
];

pub const ROUGH: [(Fault, u32); 11] = [
    (Fault::Crash, 100),
    (Fault::CrashWithinStep, 20),
    (Fault::Freeze, 70),
    (Fault::ShortDeadline, 2),
    (Fault::ToolReset, 150),
    (Fault::LostVolume, 3),
    (Fault::StaleVolume, 3),
    (Fault::ClonedVolume, 3),
    (Fault::Abort, 10),
    (Fault::UnknownOutcome, 10),
    (Fault::RefusedOutput, 20),
];

/// What a run has met: a fault, or a situation that takes several to bring about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Case {
    Struck(Fault),
    KeptVolume,
    ZombieFenced,
    ZombieWrote,
    UnstableRead,
    RowChanged,
    LedgerAhead,
    Repeat,
    Seek,
    Pause,
    Resume,
    ConditionFailed,
    Narrowing,
    DeadLetter,
    BareLetter,
    InnocentRefused,
    HaltAtPoison,
    HaltAtRefusal,
    HaltWithoutStart,
}

pub struct Dice {
    pub rng: Rng,
    /// By fault. Zero is never.
    rarities: [u32; GENTLE.len() + ROUGH.len()],
    pub met: BTreeSet<Case>,
    tracing: bool,
}

impl Dice {
    /// Leaves some of `faults` out, because a run with all of them seldom gets far enough for the rarer races.
    pub fn new(mut rng: Rng, faults: &[(Fault, u32)]) -> Self {
        let mut rarities = [0; _];
        for &(fault, rarity) in faults {
            rarities[fault as usize] = if rng.u8(..5) < 3 { rarity } else { 0 };
        }
        Self { rng, rarities, met: BTreeSet::new(), tracing: seeded::is_replay() }
    }

    pub fn calm(&mut self) {
        self.rarities.fill(0);
        self.trace(format_args!("the faults stop"));
    }

    pub fn is_gentle(&self) -> bool {
        ROUGH.iter().all(|&(fault, _)| self.rarities[fault as usize] == 0)
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..).is_multiple_of(chances)
    }

    pub fn strikes(&mut self, fault: Fault) -> bool {
        let rarity = self.rarities[fault as usize];
        let struck = rarity > 0 && self.one_in(rarity);
        self.note_if(struck, Case::Struck(fault));
        struck
    }

    pub fn note(&mut self, case: Case) {
        self.trace(format_args!("* {case:?}"));
        self.met.insert(case);
    }

    pub fn note_if(&mut self, met: bool, case: Case) {
        if met {
            self.note(case);
        }
    }

    pub fn trace(&self, line: Arguments<'_>) {
        if self.tracing {
            println!("{line}");
        }
    }
}
