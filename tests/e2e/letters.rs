//! Bad records become dead letters, and can be listed and replayed.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Record, Setup, Sidecar, Topic, kafka, numbers, until};

fn header<'a>(letter: &'a Record, name: &str) -> &'a str {
    let found = letter.headers.iter().rfind(|(key, _)| *key == format!("__connect.errors.{name}"));
    str::from_utf8(found.unwrap().1.as_ref().unwrap()).unwrap()
}

/// Each as "partition offset kind", in order.
fn origins(dead: &Topic<'_>) -> Vec<String> {
    let origin = |it: &Record| ["partition", "offset", "exception.class.name"].map(|name| header(it, name)).join(" ");
    dead.read().iter().map(origin).collect()
}

fn burying(input: &Topic<'_>, dead: &Topic<'_>) -> Setup {
    Setup::reading(input).misbehave().with(format!("dead_letter_topic = {:?}", dead.name))
}

fn topics(partitions: i32) -> [Topic<'static>; 3] {
    [kafka().topic("in", partitions), kafka().topic("out", 1), kafka().topic("dead", 1)]
}

fn mend(sidecar: &mut Sidecar, setup: &Setup) {
    sidecar.stop();
    fs::write(sidecar.folder.path().join("pillion.toml"), setup.clone().with("plugin.config.lenient = true").text())
        .unwrap();
    sidecar.restart();
}

#[test]
fn each_kind_of_bad_record_is_one_dead_letter_and_its_neighbours_pass_once_in_order() {
    let [input, output, dead] = topics(1);
    let mut values = numbers(0..500);
    let bad = ["reject no", "panic now", "loop", "allocate", "emit 3000 of 1000", "emit 1 of 1500000", "to nowhere"];
    (1..).zip(bad).for_each(|(place, order)| values[place * 70] = order.into());
    input.write(0, &values);
    let limits = "plugin.timeout = '1s'\nplugin.max_memory = '64MiB'\nplugin.max_output = '2MiB'";
    let setup = burying(&input, &dead).with(limits).to(&output);
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);

    values.retain(|value| !bad.contains(&&**value));
    assert_eq!(output.values(), values);
    assert_eq!(dead.values(), bad);
    let kinds = [
        "70 Rejected",
        "140 Failed",
        "210 TimedOut",
        "280 Failed",
        "350 Failed",
        "420 OutputRefused",
        "490 OutputRefused",
    ];
    assert_eq!(origins(&dead), kinds.map(|kind| format!("0 {kind}")));
    sidecar.wait_for_log("a dead letter at offset 70, because the plugin rejected the record: no");
}

#[test]
fn a_letter_has_the_records_own_bytes_and_headers_and_then_connects_with_any_sink() {
    let own = [("a", Some("1")), ("a", Some("2")), ("b", None), ("c", Some(""))];
    let mut headers = Vec::from_iter(own.map(|(key, value)| (key.to_owned(), value.map(Vec::from))));
    headers.push(("d".into(), Some(vec![0xff])));
    let value = Some("reject no such\ncustomer".into());
    let record = Record { partition: 1, timestamp: Some(1000), key: Some(vec![0xfe, 0]), value, headers };
    for sink in ["type = 'none'", "type = 'kafka'\nsink.guarantee = 'at-least-once'", "type = 'kafka'"] {
        let (output, dead) = (kafka().topic("out", 1), kafka().topic("dead", 1));
        let input = kafka().create(&format!("{}-in", dead.name), 2, &[("retention.ms", "-1")]);
        input.write(1, ["good"]);
        input.write_records(&kafka().writer(&[]), std::slice::from_ref(&record));
        let topic = if sink.contains("kafka") { format!("sink.topic = {:?}", output.name) } else { String::new() };
        let setup = burying(&input, &dead).with(format!("sink.{sink}\n{topic}"));
        let sidecar = setup.start();
        input.wait_until_consumed(&setup.group);

        let [letter] = &dead.read()[..] else { panic!("not one letter with {sink}") };
        assert_eq!(
            (&letter.key, &letter.value, &letter.headers[..5]),
            (&record.key, &record.value, &record.headers[..])
        );
        let reason = "the plugin rejected the record: no such customer";
        let names = ["topic", "partition", "offset", "connector.name", "stage", "exception.message"];
        assert_eq!(
            names.map(|name| header(letter, name)),
            [&input.name, "1", "1", &setup.group, "TRANSFORMATION", reason]
        );
        assert!(letter.timestamp > Some(1_700_000_000_000), "retention would take it at once");

        let mut listed = sidecar.json("dead-letters list");
        assert!(listed[0].as_object_mut().unwrap().remove("time").unwrap().is_string());
        let headers = own.map(|(key, value)| json!({"key": key, "value": value})).into_iter();
        let expected = json!([{
            "topic": input.name, "partition": 1, "offset": 1, "state": "pending", "kind": "Rejected", "reason": reason,
            "omitted": false, "key_base64": "/gA=", "value": "reject no such\ncustomer",
            "headers": Value::from_iter(headers.chain([json!({"key": "d", "value_base64": "/w=="})])),
        }]);
        assert_eq!(listed, expected);
        assert!(sidecar.tell("dead-letters list", &[]).ends_with(&format!("pending  Rejected  {reason}\n")));
    }
}

#[test]
fn letters_are_in_the_transaction_so_kills_repeat_none() {
    let [input, output, dead] = topics(1);
    let values = Vec::from_iter((0..3000).map(|it| if it % 3 == 0 { format!("reject {it}") } else { it.to_string() }));
    input.write(0, &values);
    let proxy = crate::support::proxy();
    let setup =
        Setup::on(&proxy.address).with(format!("topics = {:?}\ndead_letter_topic = {:?}", input.name, dead.name));
    let setup = setup.misbehave().to(&output).impatient().with("max_rate = 1000");
    let mut sidecar = setup.start();
    for _ in 0..2 {
        let before = input.committed(&setup.group)[0].max(0);
        until("it is under way", || input.committed(&setup.group)[0] > before);
        // By now the transaction's letters are in the topic.
        proxy.delay_next(crate::support::api::TXN_OFFSET_COMMIT).wait_until_caught();
        sidecar.kill();
        proxy.cut();
        sidecar.restart();
    }
    input.wait_until_consumed(&setup.group);
    let (rejected, good): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| value.starts_with("reject"));
    assert_eq!((output.values(), dead.values()), (good, rejected));
}

#[test]
fn an_output_that_the_broker_refuses_makes_its_record_a_dead_letter() {
    let [input, _, dead] = topics(1);
    let output = kafka().create(&format!("{}-narrow", input.name), 1, &[("max.message.bytes", "50000")]);
    input.write(0, ["a", "emit 1 of 60000", "b"]);
    let setup = burying(&input, &dead).to(&output);
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!((output.values(), origins(&dead)), (vec!["a".into(), "b".into()], vec!["0 1 OutputRefused".into()]));
    assert!(header(&dead.read()[0], "exception.message").contains("too large"));
}

#[test]
fn a_record_too_large_for_its_letter_leaves_a_pointer_that_a_replay_follows() {
    let input = kafka().topic("in", 1);
    let dead = kafka().create(&format!("{}-dead", input.name), 1, &[("max.message.bytes", "200000")]);
    // One is just under the topic's limit, and one arrives compressed and is over the producer's.
    let large = [199_800, 5_000_000].map(|size| format!("reject {}", "x".repeat(size)));
    let writer = kafka().writer(&[("compression.type", "zstd"), ("message.max.bytes", "9000000")]);
    input.write_with(&writer, 0, ["a", &large[0], "b", &large[1], "c"]);
    let setup = burying(&input, &dead).printing();
    let mut sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    let mut printed = sidecar.printed_values();
    printed.dedup();
    assert_eq!(printed[printed.len() - 2..], ["b", "c"]);
    assert_eq!(
        (dead.values(), origins(&dead)),
        (vec![String::new(); 2], vec!["0 1 Rejected".into(), "0 3 Rejected".into()])
    );
    assert_eq!(sidecar.json("dead-letters list")[1]["omitted"], true);

    input.delete_records_below(2);
    mend(&mut sidecar, &setup);
    assert_eq!(sidecar.json("dead-letters replay"), json!({"letters": 2, "succeeded": 1, "failed_again": 1}));
    assert!(sidecar.printed_values() == large[1..]);
    assert_eq!(sidecar.json("dead-letters list")[0]["reason"], "the record is no longer in its topic");
}

#[test]
fn where_not_even_a_pointer_is_taken_the_partition_halts() {
    let input = kafka().topic("in", 1);
    let dead = kafka().create(&format!("{}-dead", input.name), 1, &[("max.message.bytes", "200")]);
    input.write(0, ["a", "reject it", "b"]);
    let setup = burying(&input, &dead).printing();
    let sidecar = setup.start();
    sidecar.wait_for_log("halted: at offset 1, Kafka refused a dead letter");
    assert_eq!(input.committed(&setup.group), [1]);
}

#[test]
fn a_missing_dead_letter_topic_is_waited_for() {
    let input = kafka().topic("in", 1);
    input.write(0, ["reject it"]);
    let name = format!("{}-dead", input.name);
    let setup = Setup::reading(&input).misbehave().with(format!("dead_letter_topic = {name:?}")).printing();
    let sidecar = setup.start();
    sidecar.wait_for_log(&format!("waiting for the dead-letter topic {name}, which does not exist"));
    assert!(sidecar.refusal(1, "dead-letters list").contains("does not exist"));
    let dead = kafka().create(&name, 1, &[]);
    input.wait_until_consumed(&setup.group);
    assert_eq!(dead.values(), ["reject it"]);
}

#[test]
fn a_leak_in_the_plugin_is_not_held_against_the_record_that_meets_the_cap() {
    let [input, _, dead] = topics(4);
    (0..4).for_each(|partition| input.write(partition, ["leak 40000000"; 30]));
    let setup = burying(&input, &dead).with("plugin.max_memory = '64MiB'").printing().top("workers = 2");
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!(dead.values(), [""; 0]);
}

#[test]
fn time_in_which_the_process_cannot_run_is_not_held_against_a_record() {
    let [input, _, dead] = topics(1);
    let setup = burying(&input, &dead).with("plugin.timeout = '1s'").printing();
    let sidecar = setup.start();
    input.wait_until_committed(&setup.group, &[0]);
    input.write(0, ["spin 100000000"]);
    // It runs for a fiftieth of the time, so the call takes several times its deadline.
    until("the record is done", || {
        sidecar.signal("STOP");
        std::thread::sleep(std::time::Duration::from_millis(1200));
        sidecar.signal("CONT");
        std::thread::sleep(std::time::Duration::from_millis(20));
        sidecar.signal("STOP");
        let done = input.committed(&setup.group) == [1];
        if done {
            sidecar.signal("CONT");
        }
        done
    });
    assert_eq!(dead.values(), [""; 0]);
}

#[test]
fn retrying_holds_only_its_partition_and_neither_a_stop_nor_a_rebalance_counts_against_the_record() {
    let [input, output, dead] = topics(2);
    (0..2).for_each(|partition| input.write(partition, ["good"]));
    let setup = burying(&input, &dead).to(&output).property("max.poll.interval.ms", "2000").impatient();
    let mut first = setup.start();
    input.wait_until_consumed(&setup.group);
    input.write(0, ["retry 1000000", "after"]);
    first.wait_for_log("the plugin asked to retry at offset 1: the warehouse is closed");
    input.write(1, ["meanwhile"]);
    input.wait_until_committed(&setup.group, &[1, 2]);

    let mut second = setup.start();
    until("they share", || second.running_partitions() == 1);
    first.stop();
    second.wait_for_log("the plugin asked to retry at offset 1");
    second.stop();
    assert!(!(first.log() + &second.log()).contains("no longer counts this replica"));
    assert_eq!((input.committed(&setup.group), dead.values()), (vec![1, 2], vec![]));
    assert_eq!(output.values(), ["good", "good", "meanwhile"]);
}

#[test]
fn when_nearly_everything_fails_the_breaker_halts_the_pipeline_until_it_is_resumed() {
    let [input, output, dead] = topics(3);
    (0..3).for_each(|partition| {
        input.write(partition, (0..1000).map(|it| if it % 50 == 49 { "good" } else { "reject all" }))
    });
    let setup = burying(&input, &dead).to(&output);
    let mut sidecar = setup.start();
    sidecar.wait_for_states(&["halted"; 3]);
    sidecar.wait_for_log("90 of the last 100 records failed, so the breaker");
    assert_eq!(dead.values().len(), 90);

    sidecar.tell("resume", &[]);
    until("it lets some more through", || dead.values().len() >= 180);
    sidecar.wait_for_states(&["halted"; 3]);
    let buried = dead.values().len();
    assert!(buried <= 360, "{buried}");

    mend(&mut sidecar, &setup);
    input.wait_until_consumed(&setup.group);
    assert_eq!(sidecar.json("dead-letters replay")["succeeded"], buried);
    assert_eq!(output.values().len(), 3000);
}

#[test]
fn the_breaker_counts_outputs_that_the_broker_refuses_and_only_where_nearly_all_are() {
    let [input, _, dead] = topics(1);
    let output = kafka().create(&format!("{}-compacted", input.name), 1, &[("cleanup.policy", "compact")]);
    let record = |offset: i32| Record {
        key: (offset < 8 && offset % 2 == 0).then(Vec::new),
        value: Some(vec![]),
        ..Record::default()
    };
    input.write_records(&kafka().writer(&[]), &Vec::from_iter((0..100).map(record)));
    let setup = burying(&input, &dead).with("dead_letter_breaker = 3").to(&output);
    let sidecar = setup.start();
    assert!(sidecar.wait_for_log("halted: at offset 10, Kafka refused").contains("the breaker"));
    assert_eq!(dead.read().len(), 6);
}

#[test]
fn outputs_that_a_topic_takes_only_a_few_at_a_time_make_no_dead_letter() {
    let [input, _, dead] = topics(1);
    let output = kafka().create(&format!("{}-narrow", input.name), 1, &[("max.message.bytes", "10000")]);
    input.write(0, ["emit 8 of 2000"]);
    let setup = burying(&input, &dead).to(&output);
    let _sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!((output.read().len(), dead.read().len()), (8, 0));
}

#[test]
fn the_breaker_can_be_switched_off() {
    let [input, output, dead] = topics(1);
    input.write(0, ["reject all"; 1500]);
    let setup = burying(&input, &dead).with("dead_letter_breaker = false").to(&output);
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    let lengths =
        ["", "--limit 2000"].map(|more| sidecar.json(&format!("dead-letters list {more}")).as_array().unwrap().len());
    assert_eq!(lengths, [1000, 1500]);
}

#[test]
fn a_replay_takes_each_of_its_own_groups_letters_once_and_remembers_that_on_any_replica() {
    let (input, output, dead) = (kafka().topic("in", 2), kafka().topic("out", 1), kafka().topic("dead", 3));
    input.write(1, ["reject a", "good", "panic still", "reject b"]);
    dead.write(0, ["no letter"]);
    let (setup, other) = (burying(&input, &dead).to(&output), burying(&input, &dead).printing());
    let (mut sidecar, _other) = (setup.start(), other.start());
    [&setup, &other].iter().for_each(|setup| input.wait_until_consumed(&setup.group));

    mend(&mut sidecar, &setup);
    assert_eq!(sidecar.tell("dead-letters replay", &[]), "Replayed 3: 2 succeeded, and 1 failed again.\n");
    let sorted = |mut values: Vec<String>| (values.sort(), values).1;
    assert_eq!(sorted(output.values()), ["good", "reject a", "reject b"]);
    assert_eq!(input.ends(), [0, 4]);
    let rows = |sidecar: &Sidecar, more: &str| {
        let listed = sidecar.json(&format!("dead-letters list {more}"));
        sorted(listed.as_array().unwrap().iter().map(|it| format!("{} {}", it["offset"], it["state"])).collect())
    };
    assert_eq!(rows(&sidecar, ""), [r#"2 "pending""#]);
    assert_eq!(rows(&sidecar, "--all"), [r#"0 "replayed""#, r#"2 "pending""#, r#"2 "replayed""#, r#"3 "replayed""#]);

    // The group's commits expire, and the volume goes with the pod.
    kafka().delete_group(&format!("pillion-replay-{}", setup.group));
    sidecar.stop();
    let next = setup.with("plugin.config.lenient = true").start();
    assert_eq!(next.json("dead-letters replay"), json!({"letters": 1, "succeeded": 0, "failed_again": 1}));
    assert_eq!(output.values().len(), 3);
}

#[test]
fn a_replay_that_is_cut_off_goes_on_where_it_was() {
    let [input, output, dead] = topics(1);
    let values = Vec::from_iter((0..2000).map(|number| format!("reject {number}")));
    input.write(0, &values);
    let setup = burying(&input, &dead).with("dead_letter_breaker = false").to(&output).impatient();
    let mut sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    mend(&mut sidecar, &setup.with("max_rate = 500"));

    let replay = |sidecar: &Sidecar| {
        let (written, address) = (output.ends()[0], &sidecar.addresses()[0]);
        let mut command = crate::support::sidecar::pillion(&["dead-letters", "replay", "--addr", address]);
        let child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        until("it is under way", || output.ends()[0] > written + 100);
        child
    };
    let mut cut_off = replay(&sidecar);
    assert!(sidecar.refusal(1, "dead-letters replay").contains("replaying already"));
    sidecar.kill();
    assert_eq!(cut_off.wait().unwrap().code(), Some(1));
    sidecar.restart();
    let mut cancelled = replay(&sidecar);
    cancelled.kill().unwrap();
    cancelled.wait().unwrap();
    until("the rest is replayed", || sidecar.ask("dead-letters replay", &[]).status.success());
    assert_eq!(output.values(), values);
    assert_eq!(sidecar.tell("dead-letters replay", &[]), "There is nothing to replay.\n");
}

#[test]
fn a_replayed_record_is_seen_and_printed_at_its_first_place() {
    let [input, _, dead] = topics(2);
    input.write(1, ["a", "where"]);
    let pipeline = Setup::reading(&input).with(format!("dead_letter_topic = {:?}", dead.name)).printing();
    let mut sidecar = pipeline.clone().filter().start();
    input.wait_until_consumed(&pipeline.group);
    mend(&mut sidecar, &pipeline.misbehave());
    sidecar.tell("dead-letters replay", &[]);
    let line = &sidecar.printed()[1];
    assert_eq!([&line["topic"], &line["partition"], &line["offset"]], [&json!(input.name), &json!(1), &json!(1)]);
    assert_eq!(line["value"], format!("{} 1 1", input.name));
    assert_eq!((&line["headers"], line["timestamp"].as_i64()), (&json!([]), input.read()[1].timestamp));
}

#[test]
fn a_pattern_never_matches_the_dead_letter_topic() {
    let input = kafka().topic("feed", 1);
    let dead = kafka().create(&format!("{}.dead", input.name), 1, &[]);
    input.write(0, ["reject it"]);
    let pattern = format!("topic_pattern = '{}(\\..*)?'\ndead_letter_topic = {:?}", input.name, dead.name);
    let setup = Setup::on(&kafka().address).with(pattern).misbehave().printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);
    assert_eq!((sidecar.offsets().len(), dead.values().len()), (1, 1));
}
