//! Brokers and topics that are away for a while.

use std::thread;
use std::time::Duration;

use crate::support::{Load, Proxy, Setup, Sidecar, api, kafka, proxy};

/// Longer than a session, a transaction and the sidecar's own waits for a reply.
const OUTAGE: Duration = Duration::from_secs(15);
/// What an operator can read at a glance, for the outage and the recovery together.
const MOST_LINES: usize = 25;

#[track_caller]
fn assert_no_flood(sidecar: &Sidecar, lines_before: usize) {
    let lines = sidecar.log().lines().count() - lines_before;
    assert!(lines <= MOST_LINES, "it logged {lines} lines");
}

#[test]
fn a_broker_that_is_away_at_the_start_is_waited_for_in_few_words() {
    let (input, output, proxy) = (kafka().topic("in", 1), kafka().topic("out", 1), proxy());
    input.write(0, ["a"]);
    proxy.refuse();
    let setup = Setup::reading(&input).to(&output);
    let sidecar = setup.start_behind(&proxy);
    sidecar.wait_for_log(&proxy.address);
    thread::sleep(OUTAGE);
    proxy.accept();
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a"]);
    assert_no_flood(&sidecar, 0);
}

#[test]
fn an_outage_in_a_transaction_over_100_partitions_is_told_in_few_words() {
    let (input, output, proxy) = (kafka().topic("in", 100), kafka().topic("out", 1), proxy());
    let setup = Setup::reading(&input).to(&output);
    let sidecar = setup.start_behind(&proxy);
    input.wait_until_committed(&setup.group, &[0; 100]);
    let (commit, writer) = (proxy.delay_next(api::END_TXN), kafka().writer(&[("linger.ms", "0")]));
    (0..100).for_each(|partition| input.write_with(&writer, partition, ["a"]));
    commit.wait_until_caught();

    let lines_before = sidecar.log().lines().count();
    proxy.refuse();
    proxy.cut();
    thread::sleep(OUTAGE);
    assert!(sidecar.log().lines().skip(lines_before).any(|line| line.contains("WARN")));
    proxy.accept();
    input.wait_until_committed(&setup.group, &[1; 100]);
    assert_eq!(output.values(), ["a"; 100]);
    assert_no_flood(&sidecar, lines_before);
    input.delete();
}

#[test]
fn a_broker_that_moves_to_another_address_behind_the_same_name_is_followed() {
    let (name, old, new) = (Proxy::start(), proxy(), proxy());
    name.lead_to(&old.address);
    let loads = [(); 2].map(|()| Load::on(kafka(), &name.address));
    let sidecar = loads[0].setup.clone().and(&loads[1].setup.clone().at_least_once()).start();
    loads.iter().for_each(Load::wait_for_progress);
    name.lead_to(&new.address);
    drop(old);
    loads.iter().for_each(Load::wait_for_progress);

    sidecar.tell("offsets reset --all-topics --to-current --execute --group", &[&loads[0].setup.group]);
    let [transactional, other] = loads;
    transactional.audit_exactly_once();
    other.audit_at_least_once();
    sidecar.assert_unharmed();
}

fn delete_the_sinks_topic_for_a_while(guarantee: impl Fn(Setup) -> Setup) {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = guarantee(Setup::reading(&input).to(&output));
    let sidecar = setup.start();
    input.write(0, ["before"]);
    input.wait_until_consumed(&setup.group);
    output.delete();
    input.write(0, ["meanwhile"]);
    sidecar.wait_for_log(&format!("waiting for the sink's topic {}, which does not exist", output.name));
    assert_eq!(input.committed(&setup.group), [1]);

    let output = kafka().create(&output.name, 1, &[]);
    input.write(0, ["after"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["meanwhile", "after"]);
    sidecar.assert_unharmed();
    assert_no_flood(&sidecar, 0);
}

#[test]
fn a_sink_topic_that_was_deleted_is_named_and_waited_for() {
    delete_the_sinks_topic_for_a_while(|setup| setup);
}

#[test]
fn a_sink_topic_that_was_deleted_is_named_and_waited_for_under_at_least_once() {
    delete_the_sinks_topic_for_a_while(Setup::at_least_once);
}

#[test]
fn an_input_topic_that_was_deleted_is_named_and_waited_for_while_another_is_read() {
    let (gone, other, output) = (kafka().topic("gone", 30), kafka().topic("other", 1), kafka().topic("out", 1));
    let setup = Setup::on(&kafka().address).with(format!("topics = {:?}", [&gone.name, &other.name])).to(&output);
    let sidecar = setup.start();
    gone.write(0, ["before"]);
    gone.wait_until_consumed(&setup.group);
    gone.delete();
    sidecar.wait_for_log(&format!("waiting for the topic {}, which does not exist", gone.name));
    other.write(0, ["meanwhile"]);
    other.wait_until_consumed(&setup.group);
    assert_no_flood(&sidecar, 0);

    let back = kafka().create(&gone.name, 1, &[]);
    back.write(0, ["after"]);
    back.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["before", "meanwhile", "after"]);
    sidecar.assert_unharmed();
}
