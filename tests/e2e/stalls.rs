//! What holds a partition up is named, and holds up no other.

use std::process::{Command, Stdio};

use crate::support::{Broker, Record, Setup, kafka, numbers};

#[test]
fn an_output_that_the_broker_refuses_halts_its_own_partition_at_its_record() {
    let input = kafka().topic("in", 3);
    let output = kafka().create(&format!("{}-compacted", input.name), 1, &[("cleanup.policy", "compact")]);
    let record = |partition, offset: i32| Record {
        partition,
        key: ((partition, offset) != (1, 150)).then(|| format!("{partition} {offset}").into()),
        value: Some(vec![]),
        ..Record::default()
    };
    let records = (0..3).flat_map(|partition| (0..200).map(move |offset| record(partition, offset)));
    input.write_records(&kafka().writer(&[]), &Vec::from_iter(records));
    let setup = Setup::reading(&input).to(&output);
    let sidecar = setup.start();
    sidecar.wait_for_log("partition 1 halted: at offset 150, Kafka refused an output");
    input.wait_until_committed(&setup.group, &[200, 150, 200]);
    sidecar.tell("offsets skip", &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.read().len(), 599);
}

#[test]
fn a_sink_topic_that_takes_only_small_batches_gets_everything() {
    let input = kafka().topic("in", 1);
    let output = kafka().create(&format!("{}-narrow", input.name), 1, &[("max.message.bytes", "50000")]);
    let values = Vec::from_iter(numbers(0..5000).into_iter().map(|number| format!("{number:>100}")));
    input.write(0, &values);
    let setup = Setup::reading(&input).to(&output);
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), values);
}

#[test]
fn a_sink_that_takes_nothing_is_named() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).printing();
    let mut sidecar = setup.start();
    sidecar.addresses();
    sidecar.stop();
    let pipe = sidecar.folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).stdout(Stdio::null()).status().unwrap().success());
    sidecar.restart_under("exec 1<>pipe");
    input.write(0, numbers(0..5000));
    sidecar.wait_for_log("waiting for the sink");
    assert_eq!(sidecar.offsets()[0]["reason"], "waiting for the sink to take the output");
}

#[test]
fn commits_that_the_broker_keeps_refusing_are_named() {
    let broker = Broker::start(&[], &["offset.metadata.max.bytes=10"]);
    let sidecar = Setup::reading(&broker.topic("in", 1)).printing().start();
    assert!(sidecar.wait_for_log("the group's offsets cannot be committed").contains("too large"));
    assert!(sidecar.offsets()[0]["reason"].as_str().unwrap().contains("cannot be committed"));
}
