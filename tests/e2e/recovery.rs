//! Logs, clusters and ledgers that change under the sidecar.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::starts::stopped_after_five;
use crate::support::broker::{free_port, signal};
use crate::support::{Broker, Setup, Sidecar, Topic, kafka, numbers, until};

const ONE_CLUSTER: &str = "CLUSTER_ID=pillion00000000000000A";
const QUICK_HEARTBEAT: &str = "broker.heartbeat.interval.ms=300";

/// One more broker for the cluster of the one on `port`.
fn join(port: u16, id: i32) -> Broker {
    let own = free_port();
    let (listener, voter) = (
        format!("listeners=PLAINTEXT://127.0.0.1:{own}"),
        format!("controller.quorum.voters=1@127.0.0.1:{}", port + 1),
    );
    Broker::start_on(
        own,
        &[ONE_CLUSTER],
        &[&format!("node.id={id}"), "process.roles=broker", &listener, &voter, QUICK_HEARTBEAT],
    )
}

#[test]
fn a_log_emptied_under_a_paused_partition_is_stepped_over_once() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    sidecar.tell("pause", &[]);
    input.write(0, numbers(0..7));
    input.delete_records_below(7);
    sidecar.tell("resume", &[]);
    input.wait_until_committed(&setup.group, &[7]);
    input.write(0, ["new"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["new"]);
    assert_eq!(sidecar.jumps(), ["0 0 7 7 offsets from 0 on were deleted before they were read"]);
    assert_eq!(sidecar.log().matches("were deleted before").count(), 1);
}

#[test]
fn after_an_unclean_election_reading_goes_on_where_the_logs_diverged() {
    let port = free_port();
    let quick = ["broker.session.timeout.ms=3000", QUICK_HEARTBEAT, "unclean.leader.election.interval.ms=500"];
    let controller = Broker::start_on(port, &[ONE_CLUSTER], &quick);
    let reading = || Setup::on(&controller.address).with("topics = 'in'").printing();
    let (running, stopped) = (reading(), reading());
    // The topics that must outlive the other brokers are made while there is only this one.
    let (sidecar, mut earlier) = (running.start(), stopped.start());
    controller.topic("first", 1).commit("first", 0, "");
    until("the control topics exist", || {
        [&sidecar, &earlier].iter().all(|it| it.ask("offsets history", &[]).stderr.is_empty())
    });
    let [leader, follower] = [2, 3].map(|id| join(port, id));
    let unclean = "unclean.leader.election.enable=true";
    controller.tool(
        "TopicCommand",
        &["--create", "--topic", "in", "--replica-assignment", "2:3,2:3", "--config", unclean],
        "",
    );
    let input = Topic { broker: &controller, name: "in".into(), partitions: 2 };
    until("both replicas are in sync", || controller.leadership("in") == Some((2, 2)));
    (0..2).for_each(|partition| input.write(partition, numbers(0..3)));

    signal(follower.pid, "STOP");
    until("the follower is out of sync", || controller.leadership("in") == Some((2, 1)));
    (0..2).for_each(|partition| input.write(partition, ["lost"; 5]));
    [&running, &stopped].into_iter().for_each(|setup| input.wait_until_committed(&setup.group, &[8, 8]));
    earlier.stop();
    drop(leader);
    signal(follower.pid, "CONT");
    until("the follower leads", || controller.leadership("in") == Some((3, 1)));
    // One new log is longer than the old offset, and one is shorter.
    input.write(0, numbers(3..12));
    input.write(1, numbers(3..5));

    let later = stopped.start();
    for (setup, sidecar) in [(&running, &sidecar), (&stopped, &later)] {
        input.wait_until_committed(&setup.group, &[12, 5]);
        for (partition, end) in [(0, 12), (1, 5)] {
            let new = sidecar
                .printed()
                .into_iter()
                .filter(|line| line["partition"] == partition && line["offset"].as_i64() >= Some(3));
            let values = new.map(|line| line["value"].as_str().unwrap().to_owned()).filter(|value| value != "lost");
            assert_eq!(Vec::from_iter(values), numbers(3..end));
        }
        let mut jumps = sidecar.jumps();
        jumps.retain(|jump| !jump.ends_with("new to the group"));
        jumps.sort();
        assert_eq!(
            jumps,
            [0, 1].map(|at| format!("{at} 8 3 the log was truncated, and lost 5 offsets that had been processed"))
        );
    }
}

#[test]
fn a_replaced_cluster_is_read_from_its_start_by_a_running_and_by_a_restarted_sidecar() {
    let port = free_port();
    let old = Broker::start_on(port, &[], &[]);
    let input = old.create("in", 1, &[]);
    let setups = [Setup::reading(&input).printing(), Setup::reading(&input).printing()];
    let mut restarted = stopped_after_five(&input, &setups[0]);
    let running = setups[1].start();
    input.wait_until_consumed(&setups[1].group);
    drop(old);

    let new = Broker::start_on(port, &[], &[]);
    let input = new.create("in", 1, &[]);
    input.write(0, numbers(5..15));
    restarted.restart();
    setups.iter().for_each(|setup| input.wait_until_consumed(&setup.group));
    assert_eq!(restarted.printed_values(), numbers(5..15));
    assert_eq!(restarted.jumps(), ["0 5 0 the cluster was replaced"]);
    assert_eq!(running.printed_values(), numbers(0..15));
    assert!(running.jumps()[0].ends_with(" 0 the cluster was replaced"), "{:?}", running.jumps());
    running.tell("pause", &[]);
}

#[test]
fn a_commit_that_the_broker_expired_is_made_again_from_the_ledger() {
    let broker = Broker::start(&[], &["offsets.retention.minutes=1", "offsets.retention.check.interval.ms=500"]);
    let input = broker.topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = stopped_after_five(&input, &setup);
    input.wait_until_committed(&setup.group, &[-1]);
    input.write(0, ["new"]);
    sidecar.restart();
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["new"]);
    assert_eq!(sidecar.jumps(), ["0 null 5 the group's commit has expired or was deleted; the ledger had one"]);
}

#[test]
fn a_stale_ledger_gives_way_to_the_group() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut stale = stopped_after_five(&input, &setup);
    let mut other = setup.start();
    other.tell("pause", &[]);
    other.tell("offsets reset --all-topics --to-offset 2 --execute", &[]);
    other.stop();
    stale.restart();
    stale.tell("resume", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(stale.printed_values(), numbers(2..5));
    stale.wait_for_history("a ledger that is stale");
}

#[test]
fn records_that_were_failing_at_a_first_start_from_latest_reach_the_next_pod() {
    let input = kafka().topic("in", 1);
    input.write(0, ["before the group"]);
    let setup = Setup::reading(&input).with("start = 'latest'").printing();
    let mut broken = setup.clone().misbehave().start();
    input.wait_until_committed(&setup.group, &[1]);
    input.write(0, ["panic"; 10]);
    broken.wait_for_log("halted");
    broken.stop();
    let mended = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(mended.printed_values(), ["panic"; 10]);
}

fn limit_file_size(sidecar: &Sidecar, limit: &str) {
    let (pid, limit) = (format!("--pid={}", sidecar.pid()), format!("--fsize={limit}:"));
    assert!(Command::new("prlimit").args([pid, limit]).status().unwrap().success());
}

/// A limit on the size of files stands in for the disk. The log's file stays under it.
#[test]
fn a_full_disk_stops_nothing_and_the_ledger_comes_back_when_there_is_room() {
    let (input, output) = (kafka().topic("in", 8), kafka().topic("out", 1));
    let setup = Setup::reading(&input).to(&output).at_least_once();
    let mut written = 0;
    let mut feed = || {
        (0..8).for_each(|partition| input.write(partition, ["a"]));
        input.wait_until_consumed(&setup.group);
        written += 8;
    };
    let mut sidecar = setup.start();
    feed();
    sidecar.stop();
    sidecar.restart_under("trap '' XFSZ");
    feed();

    limit_file_size(&sidecar, "4096");
    until("the ledger is full", || {
        feed();
        sidecar.log().contains("the ledger cannot be written")
    });
    feed();
    sidecar.wait_for_history("the ledger cannot be written");
    limit_file_size(&sidecar, "unlimited");
    until("the ledger is back", || {
        feed();
        sidecar.log().contains("the ledger can be written again")
    });
    assert_eq!(sidecar.log().matches("the ledger cannot be written").count(), 1);
    sidecar.stop();

    sidecar.restart_under("trap '' XFSZ; ulimit -f 8");
    feed();
    sidecar.wait_for_log("the ledger cannot be written");
    assert_eq!(output.values().len(), written);
    assert_eq!(fs::read_dir(sidecar.data_dir()).unwrap().count(), 2, "a sound ledger was set aside");
}

#[test]
fn after_the_broker_restarts_records_flow_and_commands_work() {
    let (port, logs) = (free_port(), tempfile::tempdir().unwrap());
    let kept = format!("log.dirs={}", logs.path().display());
    let start = || Broker::start_on(port, &[ONE_CLUSTER], &[&kept, "broker.session.timeout.ms=3000", QUICK_HEARTBEAT]);
    let broker = start();
    let (input, output) = (broker.create("in", 1, &[]), broker.create("out", 1, &[]));
    let setup = Setup::reading(&input).to(&output);
    let sidecar = setup.start();
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a"]);
    drop(broker);
    sidecar.wait_for_log("brokers are down");

    let broker = start();
    let [input, output] = ["in", "out"].map(|name| Topic { broker: &broker, name: name.into(), partitions: 1 });
    input.wait_for_leaders();
    input.write(0, ["b"]);
    input.wait_until_consumed(&setup.group);
    sidecar.tell("offsets reset --all-topics --to-offset 1 --execute", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a", "b", "b"]);
}

#[test]
fn after_the_groups_coordinator_moves_commands_work() {
    let port = free_port();
    let first = Broker::start_on(port, &[ONE_CLUSTER], &[]);
    let input = first.topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);

    let _second = join(port, 2);
    let plan = sidecar.folder.path().join("plan.json");
    for broker in [2, 1] {
        let moved = |index| json!({"topic": "__consumer_offsets", "partition": index, "replicas": [broker]});
        fs::write(&plan, json!({"version": 1, "partitions": [moved(0), moved(1)]}).to_string()).unwrap();
        // A list keeps the client's memory of the old coordinator fresh.
        sidecar.offsets();
        first.tool(
            "reassign.ReassignPartitionsCommand",
            &["--execute", "--reassignment-json-file", plan.to_str().unwrap()],
            "",
        );
        until("it has moved", || {
            sidecar.offsets().len() == 1 && first.leadership("__consumer_offsets") == Some((broker, 1))
        });
        sidecar.tell("offsets reset --all-topics --to-earliest --execute", &[]);
        input.wait_until_consumed(&setup.group);
    }
    assert_eq!(sidecar.printed_values(), ["a"; 3]);
}
