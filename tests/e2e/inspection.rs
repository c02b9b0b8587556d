//! `pillion offsets list`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::support::broker::unique;
use crate::support::sidecar::pillion;
use crate::support::wait::PATIENCE;
use crate::support::{GROUPS_TOOL, Record, Setup, kafka, numbers, until};

#[test]
fn offsets_list_shows_the_stock_columns_and_json() {
    let (input, other) = (kafka().topic("in", 2), kafka().topic("other", 1));
    input.write(0, ["deleted", "a", "reject it is cursed", "b"]);
    input.write(1, ["deleted", "c"]);
    input.delete_records_below(1);
    let (setup, second) = (Setup::reading(&input).misbehave().printing(), Setup::reading(&other).printing());
    let sidecar = setup.clone().and(&second).start();
    input.wait_until_committed(&setup.group, &[2, 2]);
    sidecar.wait_for_log("halted");
    other.wait_until_consumed(&second.group);

    let mut rows = sidecar.json(&format!("offsets list --group {}", setup.group));
    assert!(rows[0]["reason"].take().as_str().unwrap().contains("it is cursed"));
    for row in rows.as_array_mut().unwrap() {
        assert!(row["owner"].take().as_str().unwrap().starts_with("pillion-"));
        row["lag_seconds"].take();
    }
    let row = |partition, log_end, lag, state| {
        json!({"group": setup.group, "topic": input.name, "partition": partition, "offset": 2, "log_start": 1,
               "log_end": log_end, "lag": lag, "lag_seconds": null, "state": state, "reason": null,
               "owner": null, "owner_host": "127.0.0.1", "local": true})
    };
    assert_eq!(rows, json!([row(0, 4, 2, "halted"), row(1, 2, 0, "running")]));
    assert_eq!(sidecar.offsets().len(), 3);
    assert_eq!(sidecar.json(&format!("offsets list --topic {}:1", input.name)).as_array().unwrap().len(), 1);

    let table = sidecar.tell("offsets list --topic", &[&other.name]);
    let cells: Vec<String> = table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    let header = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG LAG-SECONDS LOG-START-OFFSET OWNER STATE";
    assert_eq!(cells, [header, &format!("{} {} 0 0 0 0 0.0 0 this running", second.group, other.name)]);

    assert!(sidecar.refusal(1, "offsets list --group nobody").contains(&setup.group));
    assert!(sidecar.refusal(2, "pause").contains("name a group"));
}

#[test]
fn any_replica_shows_each_partitions_owner_state_reason_and_lag_in_seconds() {
    let input = kafka().topic("in", 2);
    let replicas = Setup::reading(&input).misbehave().printing().start_pair(2);
    let now = jiff::Timestamp::now().as_millisecond();
    let record = |partition, hours: i64, value: &str| Record {
        partition,
        timestamp: Some(now - hours * 3_600_000),
        value: Some(value.into()),
        ..Record::default()
    };
    let records = [0, 1].map(|at| [record(at, 9, "done"), record(at, 2, "reject stuck"), record(at, 1, "waiting")]);
    input.write_records(&kafka().writer(&[]), records.as_flattened());

    for replica in &replicas {
        replica.wait_for_states(&["halted", "halted"]);
        until("the lag is in seconds too", || replica.offsets().iter().all(|row| row["lag_seconds"].is_f64()));
        let rows = replica.offsets();
        assert_ne!(rows[0]["owner"], rows[1]["owner"]);
        assert_ne!(rows[0]["local"], rows[1]["local"]);
        for row in rows {
            assert_eq!([&row["offset"], &row["lag"]], [1, 2]);
            assert!(row["reason"].as_str().unwrap().contains("at offset 1, the plugin rejected the record: stuck"));
            assert!((7200.0..7800.0).contains(&row["lag_seconds"].as_f64().unwrap()), "{row}");
        }
    }
}

#[test]
fn lag_reaches_zero_behind_transaction_markers_here_and_in_the_stock_tool() {
    let (input, output) = (kafka().topic("in", 1), kafka().topic("out", 1));
    let setup = Setup::reading(&input).to(&output);
    let sidecar = setup.start();
    let writer = kafka().writer(&[("transactional.id", &unique("upstream"))]);
    writer.init_transactions(PATIENCE).unwrap();
    for commit in [true, false] {
        writer.begin_transaction().unwrap();
        input.write_with(&writer, 0, numbers(0..100));
        if commit { writer.commit_transaction(PATIENCE) } else { writer.abort_transaction(PATIENCE) }.unwrap();
    }
    input.wait_until_committed(&setup.group, &[202]);
    until("it lists no lag", || sidecar.offsets()[0]["lag"] == 0 && sidecar.offsets()[0]["lag_seconds"] == 0.0);
    let described = kafka().tool(GROUPS_TOOL, &["--describe", "--verbose", "--group", &setup.group], "");
    let row = described.lines().find(|line| line.contains(&input.name)).unwrap();
    // First the leader epoch, without which a truncation could not be told.
    assert_eq!(Vec::from_iter(row.split_whitespace())[3..7], ["0", "202", "202", "0"]);
}

#[test]
fn a_watch_follows_the_offset_and_ends_with_its_reader() {
    let input = kafka().topic("in", 1);
    let sidecar = Setup::reading(&input).printing().start();
    let mut watch = pillion(&["offsets", "list", "--watch", "--json", "--addr", &sidecar.addresses()[0]]);
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().take(90);
    for offset in 1..3 {
        input.write(0, ["a"]);
        assert!(lines.any(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()[0]["offset"] == offset));
    }
    drop(lines);
    assert!(watch.wait().unwrap().success());
}
