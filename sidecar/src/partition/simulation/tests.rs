use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::dice::{Case, Fault, GENTLE, ROUGH};
use super::world::World;
use super::{SinkKind, operator};
use crate::offsets::order::Change;
use crate::offsets::start::Finding;
use crate::partition::Phase;
use crate::seeded::{assert_reached, each_seed};

const SEEDS: u64 = 1000;

const WITH_ANY_SINK: [Case; 12] = [
    Case::KeptVolume,
    Case::ZombieFenced,
    Case::Seek,
    Case::Pause,
    Case::Resume,
    Case::ConditionFailed,
    Case::Narrowing,
    Case::DeadLetter,
    Case::BareLetter,
    Case::HaltAtPoison,
    Case::HaltAtRefusal,
    Case::HaltWithoutStart,
];

/// The model and the world assert the guarantees. This asserts that the seeds put them to the test.
fn simulate(sink: SinkKind, special: &[Case]) {
    let (all, mut counts) = ([&GENTLE[..], &ROUGH].concat(), BTreeMap::new());
    each_seed(SEEDS, |rng| {
        let (replicas, faults) = (rng.usize(2..=3), if rng.u8(..6) == 0 { &GENTLE[..] } else { &all });
        let mut world = World::new(rng, sink, replicas, faults);
        world.storm(200);
        world.finish();
        world.assert_back_to_normal();
        world.cluster.dice.met.into_iter().for_each(|case| *counts.entry(case).or_default() += 1);
    });
    let plain_commit = |fault| matches!(fault, Fault::RefusedCommit | Fault::UnansweredCommit);
    let faults = all.iter().filter(|&&(fault, _)| sink != SinkKind::Transactional || !plain_commit(fault));
    for case in faults.map(|&(fault, _)| Case::Struck(fault)).chain(WITH_ANY_SINK).chain(special.iter().copied()) {
        assert_reached(&format!("{case:?}"), counts.get(&case).copied().unwrap_or(0));
    }
}

#[test]
fn transactions_lose_and_repeat_nothing() {
    simulate(SinkKind::Transactional, &[Case::UnstableRead, Case::ZombieWrote, Case::InnocentRefused]);
}

#[test]
fn at_least_once_loses_nothing_and_repeats_only_what_was_not_committed() {
    simulate(SinkKind::AtLeastOnce, &[Case::Repeat, Case::LedgerAhead, Case::ZombieWrote, Case::InnocentRefused]);
}

#[test]
fn a_sink_with_its_own_row_loses_and_repeats_nothing() {
    simulate(SinkKind::OwnRow, &[Case::RowChanged]);
}

/// One replica that has met no fault, and has done all there is.
fn caught_up(rng: &mut Rng) -> World {
    let sink = rng.choice([SinkKind::Transactional, SinkKind::AtLeastOnce, SinkKind::OwnRow]).unwrap();
    let mut world = World::new(rng, sink, 1, &[]);
    world.finish();
    world
}

#[test]
fn a_restart_repeats_only_what_came_after_the_ledgers_last_flush() {
    each_seed(200, |rng| {
        let mut world = World::new(rng, SinkKind::AtLeastOnce, 1, &[]);
        world.storm(rng.usize(..60));
        let flushed = world.replicas[0].volume[0].as_ref().map_or(0, |entry| entry.position.offset);
        world.crash(0);
        for log in &mut world.cluster.logs {
            log.model.excuse_repeats();
            log.model.output.clear();
        }
        world.finish();
        let log = &world.cluster.logs[0];
        assert_eq!(log.model.output, Vec::from_iter(flushed..log.end));
    });
}

#[test]
fn a_revocation_ends_at_its_deadline_though_nothing_answers() {
    each_seed(10, |rng| {
        let World { mut replicas, mut cluster, .. } = caught_up(rng);
        let (replica, patience) = (&mut replicas[0], Duration::from_secs(5));
        replica.revoke(0, patience, &mut cluster);
        for (wait, phase) in [(patience / 2, Some(Phase::Draining)), (patience / 2, None)] {
            cluster.now += wait;
            replica.tick(&mut cluster);
            assert_eq!(replica.slots[0].as_ref().map(|slot| slot.machine.phase()), phase);
        }
    });
}

#[test]
fn a_diverged_log_is_read_again_from_there_once() {
    each_seed(10, |rng| {
        let mut world = caught_up(rng);
        let read = world.cluster.logs[0].end;
        world.cluster.logs[0].model.diverged(7);
        world.replicas[0].interrupt(0, Some(Finding::Truncated(Some(7))), &mut world.cluster);
        world.storm(200);
        operator::give(0, Change::Stay, None, None, &mut world.cluster);
        world.finish();
        let log = &world.cluster.logs[0];
        assert_eq!(log.model.output, Vec::from_iter((0..read).chain(7..log.end)));
    });
}
