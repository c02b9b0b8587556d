//! Replicas that are killed or frozen under load.

use std::time::Duration;
use std::{env, fs, thread};

use crate::support::{Load, Setup, Sidecar, kafka, until};

/// Kills one of two replicas, over and over, at moments that `PILLION_TEST_SEED` chooses.
fn kill_repeatedly(load: &Load, setup: Setup, keep_volume: bool) -> [Sidecar; 2] {
    let seed = env::var("PILLION_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let setup = setup.impatient();
    let mut replicas = [setup.start(), setup.start()];
    for round in 0..8 {
        // Every other kill comes while the group is still recovering from the last one.
        let longest = if round % 2 == 0 { 200 } else { 3000 };
        if round % 2 == 0 {
            load.wait_for_progress();
        }
        thread::sleep(Duration::from_millis(rng.u64(..longest)));
        let victim = &mut replicas[rng.usize(..2)];
        victim.kill();
        if !keep_volume && victim.data_dir().exists() {
            fs::remove_dir_all(victim.data_dir()).unwrap();
        }
        victim.restart();
    }
    load.wait_for_progress();
    replicas
}

#[test]
fn exactly_once_holds_through_kills_with_the_volume_kept() {
    let load = Load::start();
    let _replicas = kill_repeatedly(&load, load.setup.clone(), true);
    load.audit_exactly_once();
}

#[test]
fn exactly_once_holds_through_kills_with_the_volume_lost() {
    let load = Load::start();
    let _replicas = kill_repeatedly(&load, load.setup.clone(), false);
    load.audit_exactly_once();
}

#[test]
fn at_least_once_loses_nothing_through_kills() {
    let load = Load::start();
    let _replicas = kill_repeatedly(&load, load.setup.clone().at_least_once(), true);
    load.audit_at_least_once();
}

#[test]
fn another_replica_takes_over_from_a_killed_one_on_default_settings() {
    let load = Load::start();
    let (mut killed, survivor) = (load.setup.start(), load.setup.start());
    until("both work", || killed.running_partitions() == 3 && survivor.running_partitions() == 3);
    killed.kill();
    load.wait_for_progress();
    assert_eq!(survivor.running_partitions(), 6);
    load.audit_exactly_once();
}

#[test]
fn a_frozen_replica_that_wakes_repeats_nothing() {
    let load = Load::start();
    // Its transaction outlasts its session, so that only the group's generation can fence it.
    let setup = load.setup.clone().property("session.timeout.ms", "2000").property("heartbeat.interval.ms", "200");
    let (zombie, other) = (setup.start(), setup.start());
    for _ in 0..3 {
        until("both work", || zombie.running_partitions() == 3 && other.running_partitions() == 3);
        zombie.signal("STOP");
        load.wait_for_progress();
        zombie.signal("CONT");
        load.wait_for_progress();
    }
    load.audit_exactly_once();
}

#[test]
fn replicas_on_copies_of_one_volume_both_work() {
    let load = Load::start();
    let (mut first, mut second) = (load.setup.start(), load.setup.start());
    for replica in [&mut first, &mut second] {
        replica.addresses();
        replica.stop();
    }
    fs::remove_dir_all(second.data_dir()).unwrap();
    assert!(
        std::process::Command::new("cp")
            .arg("-R")
            .arg(first.data_dir())
            .arg(second.data_dir())
            .status()
            .unwrap()
            .success()
    );
    first.restart();
    second.restart();
    until("both work", || first.running_partitions() == 3 && second.running_partitions() == 3);
    (0..3).for_each(|_| load.wait_for_progress());
    first.wait_for_history("runs on a copy of another's ledger");
    load.audit_exactly_once();
}

#[test]
fn the_ledger_saves_a_replay_when_the_group_is_behind() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = setup.start();
    input.write(0, ["a", "b", "c"]);
    input.wait_until_consumed(&setup.group);
    sidecar.stop();

    // What a crash between the ledger's flush and the group's commit leaves: an earlier offset of the same claim.
    let tag = input.commit_metadata(&setup.group);
    assert!(tag.contains(r#""o":3"#), "{tag}");
    input.commit(&setup.group, 1, &tag.replace(r#""o":3"#, r#""o":1"#));
    input.write(0, ["d"]);
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["d"]);
}

#[test]
fn a_damaged_ledger_is_set_aside_and_the_group_decides() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = setup.start();
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    sidecar.stop();

    fs::write(sidecar.data_dir().join("ledger/conf"), "not what sled wrote here").unwrap();
    input.write(0, ["b"]);
    sidecar.restart();
    sidecar.wait_for_log("the ledger would not open");
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["b"]);
    let kept = fs::read_dir(sidecar.data_dir()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(kept.filter(|name| name.to_string_lossy().starts_with("ledger-damaged-")).count(), 1);
    sidecar.wait_for_history("the ledger would not open");
    sidecar.wait_for_history("being new or lost");
}
