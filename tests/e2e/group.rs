//! Joining, sharing and leaving a group.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::broker::signal;
use crate::support::{Broker, GROUPS_TOOL, Load, Setup, Sidecar, kafka, until};

/// Returns the replica that is left.
fn join_and_leave(load: &Load, setup: &Setup) -> Sidecar {
    let mut elder = setup.start();
    load.wait_for_progress();
    for _ in 0..3 {
        let newcomer = setup.start();
        until("they share the partitions", || elder.running_partitions() == 3 && newcomer.running_partitions() == 3);
        load.wait_for_progress();
        elder.stop();
        load.wait_for_progress();
        elder = newcomer;
    }
    elder
}

#[test]
fn replicas_join_and_leave_under_load_cooperatively_by_default() {
    let load = Load::start();
    let _last = join_and_leave(&load, &load.setup);
    assert_eq!(kafka().members(&load.setup.group), (1, "cooperative-sticky".into()));
    load.audit_exactly_once();
}

#[test]
fn replicas_join_and_leave_under_load_with_kip_848() {
    let load = Load::start();
    let _last = join_and_leave(&load, &load.setup.clone().property("group.protocol", "consumer"));
    let listed = kafka().tool(GROUPS_TOOL, &["--list", "--type", "consumer"], "");
    assert!(listed.split_whitespace().any(|word| word == load.setup.group), "{listed}");
    load.audit_exactly_once();
}

#[test]
fn replicas_join_and_leave_under_load_with_an_eager_assignor() {
    let load = Load::start();
    let _last = join_and_leave(&load, &load.setup.clone().property("partition.assignment.strategy", "range"));
    load.audit_exactly_once();
}

#[test]
fn a_slow_batch_that_outlives_its_assignment_moves_no_offset_back() {
    let (input, output) = (kafka().topic("in", 2), kafka().topic("out", 1));
    (0..2).for_each(|partition| input.write(partition, ["before the start"]));
    let setup = Setup::reading(&input).misbehave().to(&output).with("start = 'latest'\nbatch.max_records = 30");
    let setup = setup.property("partition.assignment.strategy", "range").property("heartbeat.interval.ms", "100");
    let (elder, mut highest) = (setup.start(), vec![1, 1]);
    input.wait_until_consumed(&setup.group);
    (0..2).for_each(|partition| input.write(partition, ["wasi nap"; 150]));
    let mut rising = || {
        let committed = input.committed(&setup.group);
        assert!(committed.iter().zip(&highest).all(|(now, before)| now >= before), "{highest:?} to {committed:?}");
        highest = committed;
        highest == [151, 151]
    };
    for _ in 0..4 {
        let mut visitor = setup.start();
        until("the visitor works", || (rising(), visitor.running_partitions()).1 == 1);
        visitor.stop();
    }
    until("all is consumed", rising);
    assert_eq!(output.read().len(), 300);
    assert_eq!(elder.jumps(), [""; 0]);
}

#[test]
fn at_least_once_repeats_nothing_when_replicas_stop_cleanly() {
    let load = Load::start();
    let setup = load.setup.clone().at_least_once();
    for _ in 0..3 {
        let mut sidecar = setup.start();
        load.wait_for_progress();
        sidecar.stop();
    }
    let _last = setup.start();
    load.audit_exactly_once();
}

#[test]
fn sigterm_commits_what_was_written_and_leaves_the_group() {
    let load = Load::start();
    let mut sidecar = load.setup.start();
    load.wait_for_progress();
    sidecar.stop();
    assert_eq!(kafka().members(&load.setup.group).0, 0);

    let committed = load.input.committed(&load.setup.group);
    let mut expected = 0;
    for (partition, count) in (0..).zip(committed) {
        let consumed =
            load.input.read().into_iter().filter(|record| record.partition == partition).take(count as usize);
        expected += consumed.filter(|record| record.text().contains("paid")).count();
    }
    assert_eq!(load.output.read().len(), expected);
}

#[test]
fn sigterm_does_not_wait_for_a_plugin_or_count_against_its_record() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).misbehave().with("plugin.timeout = '1h'").printing();
    input.write(0, ["log about to loop", "loop"]);
    let mut sidecar = setup.start();
    sidecar.wait_for_log("about to loop");
    sidecar.stop();
    assert!(input.committed(&setup.group)[0] <= 1);
    assert!(!sidecar.log().contains("halted"));
    assert_eq!(kafka().members(&setup.group).0, 0);
}

#[test]
fn sigterm_ends_the_process_though_the_broker_is_frozen() {
    let broker = Broker::start(&[], &[]);
    let (input, output) = (broker.topic("in", 2), broker.topic("out", 1));
    let setup = Setup::reading(&input).to(&output).top("shutdown_timeout = '2s'");
    let mut sidecar = setup.start();
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    signal(broker.pid, "STOP");
    sidecar.stop();
    signal(broker.pid, "CONT");
    assert!(sidecar.log().contains("stopped without leaving the group"));
    assert_eq!(output.values(), ["a"]);
}

#[test]
fn a_group_with_another_kind_of_member_is_joined_only_after_it_has_left() {
    let input = kafka().topic("in", 2);
    let setup = Setup::reading(&input).printing();
    input.write(0, ["a"]);
    let stranger: BaseConsumer =
        kafka().client(&[("group.id", &setup.group), ("client.id", "billing")]).create().unwrap();
    stranger.subscribe(&[&input.name]).unwrap();
    until("the stranger is in", || {
        stranger.poll(Duration::ZERO).is_none() && stranger.assignment().unwrap().count() == 2
    });

    let sidecar = setup.start();
    sidecar.wait_for_log("a member that is not Pillion, `billing`");
    assert_eq!(kafka().members(&setup.group).0, 1);
    drop(stranger);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["a"]);
}

#[test]
fn the_stock_tool_sees_true_offsets_and_can_rewind_a_stopped_group() {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = Setup::reading(&input).to(&output);
    input.write(0, ["a", "b", "c"]);
    let mut sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    let described = kafka().tool(GROUPS_TOOL, &["--describe", "--group", &setup.group], "");
    let row: Vec<&str> =
        described.lines().find(|line| line.contains(&input.name)).unwrap().split_whitespace().collect();
    assert_eq!((&row[2..6], row[8]), (&["0", "3", "3", "0"][..], "pillion"));
    sidecar.stop();

    let rewind = ["--group", &setup.group, "--topic", &input.name, "--reset-offsets", "--to-offset", "1", "--execute"];
    kafka().tool(GROUPS_TOOL, &rewind, "");
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a", "b", "c", "b", "c"]);
    sidecar.wait_for_log("going on at offset 1, because something other than Pillion committed an offset");
}
