//! Partitions that change hands while work on them is held up or under way.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use crate::support::{Load, Record, Setup, Sidecar, Topic, api, kafka, proxy, until};

/// Gives every partition these numbers, padded to `bytes`, under a key of its own.
fn write_to_all(input: &Topic<'_>, numbers: Range<i64>, bytes: usize) {
    let record = |partition: i32, number| Record {
        partition,
        key: Some(partition.to_string().into()),
        value: Some(format!("{number:bytes$}").into()),
        ..Record::default()
    };
    let records = (0..input.partitions).flat_map(|index| numbers.clone().map(move |number| record(index, number)));
    input.write_records(&kafka().writer(&[]), &Vec::from_iter(records));
}

/// The numbers in an output of one partition, for each partition of the input.
fn numbers_by_source(output: &Topic<'_>) -> Vec<Vec<i64>> {
    let mut by_key = BTreeMap::<_, Vec<i64>>::new();
    for record in output.read() {
        by_key.entry(record.key.clone()).or_default().push(record.text().trim_start().parse().unwrap());
    }
    by_key.into_values().collect()
}

#[test]
fn transactions_that_rebalances_abort_leave_no_gap_and_no_repeat_in_a_backlog() {
    const BACKLOG: i64 = 5000;
    let (input, output, proxy) = (kafka().topic("in", 4), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output).property("heartbeat.interval.ms", "200");
    let elder = setup.start_behind(&proxy);
    let mut visitor = None::<Sidecar>;
    for round in 0..4 {
        until("the group is settled", || elder.running_partitions() == if visitor.is_some() { 2 } else { 4 });
        input.wait_until_consumed(&setup.group);
        // The offsets reach the broker under a generation that has passed, so it refuses them.
        let offsets = proxy.delay_next(api::TXN_OFFSET_COMMIT);
        write_to_all(&input, round * BACKLOG..(round + 1) * BACKLOG, 10);
        offsets.wait_until_caught();
        let generations = proxy.count(api::SYNC_GROUP);
        match visitor.take() {
            Some(mut leaving) => leaving.stop(),
            None => visitor = Some(setup.start()),
        }
        until("a new generation begins", || proxy.count(api::SYNC_GROUP) > generations);
        offsets.release();
    }
    input.wait_until_consumed(&setup.group);
    assert!(numbers_by_source(&output) == vec![Vec::from_iter(0..4 * BACKLOG); 4], "the output differs");
    elder.wait_for_log("read again");
    elder.assert_never_expelled();
}

#[test]
fn a_rolling_restart_of_three_replicas_expels_none_and_repeats_nothing_under_either_guarantee() {
    let proxy = proxy();
    // Keeps commits on their way for long enough that rebalances overtake them.
    proxy.set_round_trip(Duration::from_millis(30));
    let loads = [(); 2].map(|()| Load::on(kafka(), &proxy.address));
    let setup = loads[0].setup.clone().and(&loads[1].setup.clone().at_least_once());
    let mut replicas = [(); 3].map(|()| setup.start());
    let settle = |replicas: &[Sidecar]| {
        for load in &loads {
            until("they share", || replicas.iter().all(|it| it.running_partitions_of(&load.setup.group) == 2));
            load.wait_for_progress();
        }
        replicas.iter().for_each(Sidecar::assert_never_expelled);
    };
    for index in 0..3 {
        settle(&replicas);
        replicas[index].stop();
        replicas[index].restart();
    }
    settle(&replicas);
    loads.into_iter().for_each(Load::audit_exactly_once);
}

/// Returns the output.
fn overtake_a_frozen_replica(commit_api: i16, guarantee: impl Fn(Setup) -> Setup) -> Vec<String> {
    let (input, output, proxy) = (kafka().topic("in", 1), kafka().topic("out", 1), proxy());
    // Its transaction outlasts its session, so that only the group's generation can fence it.
    let setup = guarantee(Setup::reading(&input).to(&output)).property("transaction.timeout.ms", "600000");
    let setup = setup.property("session.timeout.ms", "3000").property("heartbeat.interval.ms", "200");
    let zombie = setup.start_behind(&proxy);
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    let late = proxy.delay_next(commit_api);
    input.write(0, ["b"]);
    late.wait_until_caught();
    zombie.signal("STOP");

    let mut heir = setup.start();
    input.write(0, ["c"]);
    input.wait_until_consumed(&setup.group);
    heir.stop();
    late.release();
    assert_eq!(input.committed(&setup.group), [3]);
    zombie.signal("CONT");
    zombie.wait_for_log("no longer counts this replica");
    input.write(0, ["d"]);
    input.wait_until_consumed(&setup.group);
    zombie.assert_unharmed();
    output.values()
}

#[test]
fn the_late_transaction_of_a_replica_that_was_overtaken_commits_nothing() {
    assert_eq!(overtake_a_frozen_replica(api::TXN_OFFSET_COMMIT, |setup| setup), ["a", "b", "c", "d"]);
}

#[test]
fn the_late_commit_of_a_replica_that_was_overtaken_moves_no_offset_back() {
    let mut output = overtake_a_frozen_replica(api::OFFSET_COMMIT, Setup::at_least_once);
    // The heir repeats what was not committed. The one that woke may copy more before it hears that it is out.
    output.dedup();
    assert_eq!(output, ["a", "b", "c", "d"]);
}

#[test]
fn a_partition_that_leaves_and_returns_under_back_pressure_is_fetched_again() {
    // Each partition's share is more than a pipeline holds in memory.
    const BACKLOG: i64 = 4000;
    let (input, output, proxy) = (kafka().topic("in", 2), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output).at_least_once().with("control_topic = false");
    let blockage = proxy.delay_next(api::PRODUCE);
    let blocked = setup.start_behind(&proxy);
    write_to_all(&input, 0..BACKLOG, 10_000);
    blockage.wait_until_caught();

    let mut visitor = setup.start();
    until("the visitor has done its share", || input.committed(&setup.group).contains(&BACKLOG));
    visitor.stop();
    write_to_all(&input, BACKLOG..BACKLOG + 1, 1);
    until("the partition is back", || blocked.offsets().iter().all(|row| row["local"] == true));
    blockage.release();
    input.wait_until_consumed(&setup.group);
    let distinct = numbers_by_source(&output).into_iter().map(|numbers| BTreeSet::from_iter(numbers).len() as i64);
    assert_eq!(Vec::from_iter(distinct), [BACKLOG + 1; 2]);
}

#[test]
fn offsets_only_rise_while_a_backlog_changes_hands() {
    const BACKLOG: i64 = 2000;
    let (input, proxy) = (kafka().topic("in", 4), proxy());
    // Fetches are on their way whenever the partitions move.
    proxy.set_bandwidth(None, Some(2_000_000));
    let setup = Setup::reading(&input).printing().property("partition.assignment.strategy", "range");
    let setup = setup.property("heartbeat.interval.ms", "100");
    let mut replicas = vec![setup.start_behind(&proxy)];
    for round in 0..3 {
        write_to_all(&input, round * BACKLOG..(round + 1) * BACKLOG, 1000);
        let mut visitor = setup.start_behind(&proxy);
        until("the visitor prints", || !visitor.stdout().is_empty() || input.committed(&setup.group) == input.ends());
        visitor.addresses();
        visitor.stop();
        replicas.push(visitor);
    }
    proxy.set_bandwidth(None, None);
    input.wait_until_consumed(&setup.group);

    let printed = Vec::from_iter(replicas.iter().map(Sidecar::printed));
    for partition in 0..input.partitions {
        let mut all = Vec::new();
        for lines in &printed {
            let own = lines.iter().filter(|line| line["partition"] == partition);
            let offsets = Vec::from_iter(own.map(|line| line["offset"].as_i64().unwrap()));
            assert!(offsets.is_sorted(), "partition {partition} went back");
            all.extend(offsets);
        }
        all.sort();
        assert!(all.into_iter().eq(0..3 * BACKLOG), "partition {partition} has a gap or a repeat");
    }
}

#[test]
fn each_of_500_partitions_is_fetched_after_every_restart() {
    let input = kafka().topic("in", 500);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = setup.start();
    for round in 0..5 {
        if round > 0 {
            sidecar.restart();
        }
        write_to_all(&input, round..round + 1, 1);
        input.wait_until_committed(&setup.group, &[round + 1; 500]);
        sidecar.stop();
        assert_eq!(sidecar.printed_values(), vec![round.to_string(); 500]);
    }
    input.delete();
}

#[test]
fn a_plugin_call_that_outlasts_the_poll_interval_costs_no_membership() {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = Setup::reading(&input).misbehave().to(&output).with("plugin.timeout = '7s'");
    let setup = setup.property("session.timeout.ms", "3000").property("heartbeat.interval.ms", "200");
    let setup = setup.property("max.poll.interval.ms", "3000").with("batch = { max_records = 150, max_wait = '1s' }");
    // One batch that takes 4.5 s, and then a record that never ends.
    input.write(0, ["wasi nap"; 150].into_iter().chain(["wasi sleep"]));
    let sidecar = setup.start();
    sidecar.wait_for_log("halted: at offset 150");
    input.wait_until_committed(&setup.group, &[150]);
    assert_eq!(output.read().len(), 150);
    assert_eq!(sidecar.log().matches("assigned").count(), 1);
    sidecar.wait_for_states(&["halted"]);
}

fn start_two_with_one_instance_id(protocol: &str) {
    let load = Load::start();
    let setup = load.setup.clone().property("group.protocol", protocol).property("group.instance.id", "pod-7");
    let elder = setup.start();
    load.wait_for_progress();
    // The classic protocol fences the elder, and the newer one refuses the newcomer.
    let mut pair = [elder, setup.start()];
    until("one exits", || pair.iter().any(Sidecar::has_exited));
    pair.sort_by_key(Sidecar::has_exited);
    let [survivor, fenced] = &mut pair;
    assert_eq!(fenced.exit_code(), Some(1));
    load.wait_for_progress();
    load.audit_exactly_once();
    survivor.assert_unharmed();
    let log = fenced.log();
    let last_words = log.lines().last().unwrap();
    assert!(last_words.contains("group.instance.id") && last_words.contains("pod-7"), "{last_words}");
}

#[test]
fn one_of_two_replicas_with_the_same_instance_id_exits_and_names_it() {
    start_two_with_one_instance_id("classic");
}

#[test]
fn one_of_two_replicas_with_the_same_instance_id_exits_and_names_it_with_kip_848() {
    start_two_with_one_instance_id("consumer");
}
