//! `pillion pause` and `pillion resume`.

use crate::support::{Load, Setup, Sidecar, kafka, until};

#[test]
fn a_pause_of_a_partition_a_topic_or_all_survives_rebalances_and_lost_volumes() {
    let (orders, refunds) = (kafka().topic("a-orders", 2), kafka().topic("b-refunds", 2));
    let setup =
        Setup::on(&kafka().address).with(format!("topics = [{:?}, {:?}]", orders.name, refunds.name)).printing();
    let replicas = setup.start_pair(4);
    replicas[0].tell(&format!("pause --topic {}:1 --topic {} --reason", orders.name, refunds.name), &["moving day"]);
    replicas[1].wait_for_states(&["running", "paused", "paused", "paused"]);
    replicas.into_iter().for_each(|mut replica| replica.stop());

    [&orders, &refunds].into_iter().for_each(|topic| (0..2).for_each(|partition| topic.write(partition, ["a"])));
    let heir = setup.start();
    orders.wait_until_committed(&setup.group, &[1, 0]);
    heir.tell("resume --topic", &[&refunds.name]);
    refunds.wait_until_consumed(&setup.group);
    heir.wait_for_states(&["running", "paused", "running", "running"]);
    assert_eq!(heir.offsets()[1]["reason"], "it was paused by operator: moving day");
    assert_eq!(heir.printed().len(), 3);

    heir.tell("pause", &[]);
    heir.wait_for_states(&["paused"; 4]);
    heir.tell("resume", &[]);
    orders.wait_until_consumed(&setup.group);
    assert_eq!(heir.printed().len(), 4);
}

#[test]
fn random_pauses_resumes_and_rebalances_under_load_lose_and_repeat_nothing() {
    let load = Load::start();
    let (mut rng, mut replicas) = (fastrand::Rng::with_seed(4), load.setup.start_pair(6));
    for round in 0..24 {
        let verb = ["pause", "resume", "offsets reset --to-current --execute"][rng.usize(..3)];
        let scope = format!("--topic {}:{},{}", load.input.name, rng.u8(..3), rng.u8(3..6));
        replicas[rng.usize(..2)].tell(&format!("{verb} {scope}"), &[]);
        if round % 8 == 4 {
            replicas[0].stop();
            replicas[0].restart();
        }
    }
    replicas[0].tell("resume", &[]);
    load.audit_exactly_once();
}

#[test]
fn resuming_a_halted_partition_tries_its_record_again() {
    let input = kafka().topic("in", 1);
    input.write(0, ["reject still"]);
    let sidecar = Setup::reading(&input).misbehave().printing().start();
    sidecar.wait_for_states(&["halted"]);
    sidecar.tell("resume", &[]);
    until("it has halted twice", || sidecar.log().matches("halted: at offset 0").count() == 2);
}

#[test]
fn a_record_can_be_skipped_while_its_partition_is_paused() {
    let input = kafka().topic("in", 1);
    input.write(0, ["reject still", "a"]);
    let setup = Setup::reading(&input).misbehave().printing();
    let sidecar = setup.start();
    sidecar.wait_for_states(&["halted"]);
    sidecar.tell("pause --reason careful", &[]);
    sidecar.wait_for_states(&["halted"]);
    sidecar.tell("offsets skip", &[]);
    sidecar.wait_for_states(&["paused"]);
    assert_eq!(sidecar.offsets()[0]["reason"], "it was paused by operator: careful");
    assert_eq!(input.committed(&setup.group), [1]);
}

#[test]
fn a_pause_outlives_a_foreign_commit_and_the_volume() {
    let input = kafka().topic("in", 1);
    input.write(0, ["a", "b"]);
    let setup = Setup::reading(&input).printing();
    let mut first = setup.start();
    first.tell("pause", &[]);
    first.stop();
    input.commit(&setup.group, 1, "");
    setup.start().wait_for_states(&["paused"]);
}

#[test]
fn a_resume_that_comes_before_the_assignment_ends_a_paused_start() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut killed = setup.start();
    input.wait_until_consumed(&setup.group);
    killed.kill();
    let heir = Sidecar::start(Some(&setup.text()), &["run", "--paused"]);
    heir.tell("resume --timeout 80s", &[]);
    input.write(0, ["a"]);
    input.wait_until_consumed(&setup.group);
}
