//! What reaches each sink.

use std::collections::BTreeMap;

use rdkafka::producer::Producer;
use serde_json::json;

use crate::support::broker::unique;
use crate::support::load::{order, paid};
use crate::support::wait::PATIENCE;
use crate::support::{Record, Setup, Topic, built_plugin, kafka};

fn bytes(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(bytes.to_vec())
}

#[test]
fn the_committed_filter_behaves_like_a_fresh_build() {
    let input = kafka().topic("orders", 3);
    input.write(0, (0..2000).map(order));
    input.write(1, [r#"{"amount": 1e2, "status": "p\u0061id", "id": "é"}"#, r#"[1, "paid", 2]"#]);
    input.write(2, ["{"]);
    let expected: Vec<String> = (0..2000).filter_map(paid).collect();

    let runs = [Setup::reading(&input).filter(), Setup::reading(&input).plugin(&built_plugin("filter"))].map(|setup| {
        let output = kafka().topic("paid", 1);
        let sidecar = setup.clone().to(&output).start();
        input.wait_until_committed(&setup.group, &[2000, 1, 0]);
        let mut values = output.values();
        values.remove(values.iter().position(|value| value == r#"{"id":"é","amount":1e2}"#).unwrap());
        assert_eq!(values, expected);
        [1, 2].map(|partition| {
            let line = sidecar.wait_for_log(&format!("partition {partition} halted"));
            line[line.find("halted").unwrap()..line.find("Nothing was skipped").unwrap()].to_owned()
        })
    });
    assert_eq!(runs[0], runs[1], "run scripts/build-plugins --refresh");
    assert!(runs[0][0].contains("at offset 1, the plugin rejected the record: an order is an object"), "{runs:?}");
}

#[test]
fn every_codec_is_read_and_written() {
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let input = kafka().topic("in", 1);
    let values = |codec| (0..200).map(move |number| format!("{codec} {number} {}", "compressible ".repeat(20)));
    for codec in codecs {
        input.write_with(&kafka().writer(&[("compression.type", codec)]), 0, values(codec));
    }
    for codec in codecs {
        let output = kafka().topic("out", 1);
        let setup = Setup::reading(&input).to(&output).property("compression.type", codec);
        let _sidecar = setup.start();
        input.wait_until_consumed(&setup.group);
        assert_eq!(output.values(), Vec::from_iter(codecs.into_iter().flat_map(values)), "{codec}");
    }
}

#[test]
fn keys_land_where_javas_producer_puts_them() {
    let (input, by_java, by_pillion) = (kafka().topic("in", 1), kafka().topic("java", 7), kafka().topic("out", 7));
    let lines: String =
        (0..200).map(|length| format!("{}\tvalue\n", "ké".chars().cycle().take(length).collect::<String>())).collect();
    for topic in [&input, &by_java] {
        kafka().tool("ConsoleProducer", &["--topic", &topic.name, "--reader-property", "parse.key=true"], &lines);
    }
    let setup = Setup::reading(&input).to(&by_pillion);
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);

    let placement =
        |topic: &Topic<'_>| BTreeMap::from_iter(topic.read().into_iter().map(|record| (record.key, record.partition)));
    assert_eq!(placement(&by_java).len(), 200);
    assert_eq!(placement(&by_pillion), placement(&by_java));
}

fn awkward_records() -> Vec<Record> {
    let headers = [("a", bytes(b"1")), ("a", bytes(b"\xff")), ("b", None), ("c", bytes(b""))];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).to_vec();
    let at =
        |millis: i64| Record { timestamp: Some(jiff::Timestamp::now().as_millisecond() - millis), ..Record::default() };
    vec![
        Record { key: None, value: bytes(b""), ..at(3000) },
        Record { key: bytes(b""), value: None, headers, ..at(2000) },
        Record { key: bytes(b"\0\xfe"), value: bytes("line\n\"é\"".as_bytes()), ..at(1000) },
    ]
}

#[test]
fn null_empty_binary_headers_and_timestamps_pass_unchanged() {
    let input = kafka().topic("in", 1);
    let mut records = awkward_records();
    records.push(Record { value: Some(vec![0xfe; 999_000]), ..records[0].clone() });
    input.write_records(&kafka().writer(&[]), &records);
    for setup in [Setup::reading(&input), Setup::reading(&input).misbehave()] {
        let output = kafka().topic("out", 1);
        let _sidecar = setup.clone().to(&output).start();
        input.wait_until_consumed(&setup.group);
        assert!(output.read() == records);
    }
}

#[test]
fn stdout_gets_one_json_object_for_each_record() {
    let (input, records) = (kafka().topic("in", 1), awkward_records());
    input.write_records(&kafka().writer(&[]), &records);
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);

    let headers = json!([{"key": "a", "value": "1"}, {"key": "a", "value_base64": "/w=="}, {"key": "b", "value": null}, {"key": "c", "value": ""}]);
    let mut expected = [
        json!({"key": null, "value": "", "headers": []}),
        json!({"key": "", "value": null, "headers": headers}),
        json!({"key_base64": "AP4=", "value": "line\n\"é\"", "headers": []}),
    ];
    for (offset, line) in expected.iter_mut().enumerate() {
        let place =
            json!({"topic": input.name, "partition": 0, "offset": offset, "timestamp": records[offset].timestamp});
        line.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
    }
    assert_eq!(sidecar.printed(), expected);
}

#[test]
fn outputs_go_to_the_target_that_they_name_and_an_unknown_one_halts() {
    let (input, output, refunds) = (kafka().topic("in", 1), kafka().topic("out", 1), kafka().topic("refunds", 1));
    let target = format!("sink.targets.refund.topic = {:?}", refunds.name);
    let setup = Setup::reading(&input).misbehave().to(&output).with(target);
    input.write(0, ["a", "to refund", "b", "to nowhere", "c"]);
    let sidecar = setup.start();
    sidecar.wait_for_log("halted: at offset 3, an output names the target `nowhere`");
    assert_eq!((output.values(), refunds.values()), (vec!["a".into(), "b".into()], vec!["to refund".into()]));
    assert_eq!(input.committed(&setup.group), [3]);
}

#[test]
fn a_record_that_the_broker_refuses_halts_its_partition_and_is_not_skipped() {
    for guarantee in ["exactly-once", "at-least-once"] {
        let input = kafka().topic("in", 1);
        let output = kafka().create(&unique("compacted"), 1, &[("cleanup.policy", "compact")]);
        let setup = Setup::reading(&input).to(&output).with(format!("sink.guarantee = {guarantee:?}"));
        input.write(0, ["has no key"]);
        let sidecar = setup.start();
        sidecar.wait_for_log("halted: at offset 0, Kafka refused an output");
        assert_eq!((input.committed(&setup.group), output.read()), (vec![0], vec![]));
    }
}

#[test]
fn aborted_records_are_left_out_and_the_offset_moves_past_markers() {
    let input = kafka().topic("in", 1);
    let writer = kafka().writer(&[("transactional.id", &unique("upstream"))]);
    writer.init_transactions(PATIENCE).unwrap();
    for (value, commit) in [("kept", true), ("aborted", false)] {
        writer.begin_transaction().unwrap();
        input.write_with(&writer, 0, [value]);
        if commit { writer.commit_transaction(PATIENCE) } else { writer.abort_transaction(PATIENCE) }.unwrap();
    }
    let setup = Setup::reading(&input).misbehave().printing();
    let sidecar = setup.start();
    input.wait_until_committed(&setup.group, &[4]);
    assert_eq!(sidecar.printed_values(), ["kept"]);
}

#[test]
fn pipelines_share_a_process_and_one_in_trouble_holds_up_no_other() {
    let (first, second, output) = (kafka().topic("first", 1), kafka().topic("second", 2), kafka().topic("out", 1));
    let both = format!("topics = [{:?}, {:?}]", first.name, second.name);
    let stuck = Setup::reading(&first).misbehave().with("plugin.timeout = '1h'").printing();
    let copying = Setup::on(&kafka().address).with(both).to(&output);
    let discarding = Setup::reading(&second).with("sink.type = 'none'");
    first.write(0, ["loop"]);
    second.write(1, ["b"]);

    let mut sidecar = stuck.clone().top("workers = 1").and(&copying).and(&discarding).start();
    first.wait_until_consumed(&copying.group);
    second.wait_until_consumed(&copying.group);
    second.wait_until_consumed(&discarding.group);
    let mut copied = output.values();
    copied.sort();
    assert_eq!(copied, ["b", "loop"]);
    sidecar.stop();
    assert_eq!(sidecar.stdout(), "");
}

#[test]
fn a_pattern_finds_new_topics_from_their_start_and_leaves_out_its_own_output() {
    let prefix = unique("pattern");
    let create = |suffix: &str| kafka().create(&format!("{prefix}.{suffix}"), 1, &[]);
    let (old, output, longer) = (create("a"), create("z"), create("ab"));
    old.write(0, ["before the group"]);
    longer.write(0, ["not matched"]);
    let setup = Setup::on(&kafka().address)
        .with(format!(r"topic_pattern = '{prefix}\.[a-z]'"))
        .with("start = 'latest'")
        .to(&output);
    let _sidecar = setup.start();
    old.wait_until_consumed(&setup.group);

    let new = create("b");
    new.write(0, ["in a new topic"]);
    new.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["in a new topic"]);
    assert_eq!((output.committed(&setup.group), longer.committed(&setup.group)), (vec![-1], vec![-1]));
}

#[test]
fn topics_that_do_not_exist_yet_are_waited_for() {
    let (input, output) = (unique("late-in"), unique("late-out"));
    let setup = Setup::on(&kafka().address)
        .with(format!("topics = {input:?}\nsink = {{ type = 'kafka', topic = {output:?} }}"));
    let sidecar = setup.start();
    sidecar.wait_for_log(&format!("waiting for the topic {input}, which does not exist"));
    sidecar.wait_for_log(&format!("waiting for the sink's topic {output}, which does not exist"));

    let input = kafka().create(&input, 1, &[]);
    input.write(0, ["a"]);
    let output = kafka().create(&output, 1, &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(output.values(), ["a"]);
}

#[test]
fn a_batch_window_holds_records_back_until_the_batch_is_full() {
    let input = kafka().topic("in", 1);
    let setup = Setup::reading(&input).with("batch = { max_records = 2, max_wait = '1h' }").printing();
    input.write(0, ["a", "b", "c"]);
    let sidecar = setup.start();
    input.wait_until_committed(&setup.group, &[2]);
    assert_eq!(sidecar.printed_values(), ["a", "b"]);
    input.write(0, ["d"]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.printed_values(), ["a", "b", "c", "d"]);
}
