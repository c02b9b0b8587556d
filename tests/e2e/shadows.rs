//! `pillion run --shadow`.

use std::fs;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::support::wait::PATIENCE;
use crate::support::{GROUPS_TOOL, Setup, Sidecar, built_plugin, kafka, until};

fn shadow(config: &str) -> Sidecar {
    let shadow = Sidecar::start(Some(config), &["run", "--shadow"]);
    shadow.wait_for_log("shadowing");
    shadow
}

/// Each line as its offset, and its value or why there is none.
#[track_caller]
fn wait_for_lines(shadow: &Sidecar, count: usize) -> Vec<String> {
    until("it has printed enough", || shadow.stdout().matches('\n').count() >= count);
    let text =
        |line: &Value| ["value", "rejected", "retry"].iter().find_map(|it| line[it].as_str()).unwrap().to_owned();
    shadow.printed().iter().map(|line| format!("{} {}", line["offset"], text(line))).collect()
}

#[test]
fn a_shadow_prints_what_would_happen_and_leaves_no_trace() {
    let [input, output, dead] = ["in", "out", "dead"].map(|name| kafka().topic(name, 1));
    input.write(0, ["a", "reject no", "to nowhere", "retry 1", "b"]);
    let setup = Setup::reading(&input).misbehave().to(&output).with(format!("dead_letter_topic = {:?}", dead.name));
    let mut shadow = shadow(&setup.text());
    until("it reaches the end", || shadow.stdout().contains(r#""value":"b""#));
    let mut lines = wait_for_lines(&shadow, 5);
    assert!(lines.iter().any(|line| line.ends_with("the warehouse is closed")), "{lines:?}");
    lines.retain(|line| !line.ends_with("the warehouse is closed"));
    let unknown = "2 an output names the target `nowhere`, which [pipeline.sink.targets] does not have";
    assert_eq!(lines, ["0 a", "1 the plugin rejected the record: no", unknown, "3 retry 1", "4 b"]);

    assert!(!kafka().tool(GROUPS_TOOL, &["--list"], "").lines().any(|group| group == setup.group));
    shadow.stop();
    assert_eq!((output.ends(), dead.ends(), input.committed(&setup.group)), (vec![0], vec![0], vec![-1]));
    let client: BaseConsumer = kafka().client(&[]).create().unwrap();
    let metadata = client.fetch_metadata(None, PATIENCE).unwrap();
    assert!(!metadata.topics().iter().any(|topic| topic.name().ends_with(&setup.group)));
    assert!(!shadow.data_dir().exists());
}

#[test]
fn a_shadow_runs_beside_the_sidecar_from_the_groups_commit() {
    let input = kafka().topic("in", 1);
    input.write(0, ["old"; 3]);
    let setup = Setup::reading(&input).printing();
    let sidecar = setup.start();
    input.wait_until_consumed(&setup.group);

    let (file, [grpc, _]) = (tempfile::NamedTempFile::new().unwrap(), sidecar.addresses());
    fs::copy(built_plugin("misbehave"), &file).unwrap();
    let same = setup.clone().plugin(file.path()).top(format!("data_dir = {:?}", sidecar.data_dir()));
    let shadow = shadow(&same.text().replacen("127.0.0.1:0", &grpc, 1));
    input.write(0, ["count"]);
    assert_eq!(wait_for_lines(&shadow, 1), ["3 1"]);

    fs::copy(built_plugin("filter"), &file).unwrap();
    shadow.wait_for_log("the plugin is now");
    input.write(0, [r#"{"id":1,"status":"paid","amount":2}"#]);
    assert_eq!(wait_for_lines(&shadow, 2)[1], r#"4 {"id":1,"amount":2}"#);
    input.wait_until_consumed(&setup.group);
    assert_eq!((sidecar.printed().len(), kafka().members(&setup.group).0), (5, 1));
    assert!(!sidecar.log().contains("giving up"));
}

#[test]
fn a_shadow_keeps_state_in_memory_and_ticks() {
    let input = kafka().topic("in", 1);
    input.write(0, ["before the start"]);
    let setup = Setup::reading(&input).plugin(&built_plugin("conformance")).with("start = 'latest'").printing();
    let shadow = shadow(&setup.text());
    let order = vec![("do".into(), Some("put".into()))];
    let due = crate::support::Record {
        key: Some("due:1".into()),
        value: Some("soon".into()),
        headers: order,
        ..Default::default()
    };
    input.write_records(&kafka().writer(&[]), &[due]);
    assert_eq!(wait_for_lines(&shadow, 1), ["1 soon"]);
}
