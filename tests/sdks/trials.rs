//! `pillion test`.

use std::fs;

use serde_json::json;

use crate::run::Run;
use crate::support::sidecar::pillion;
use crate::support::{Sidecar, built_plugin, until};

/// The plugin forwards whatever is no order to it.
fn forwarded(input: impl AsRef<[u8]>, more: &[&str]) -> Run {
    Run::trial(&built_plugin("misbehave"), input, more)
}

#[test]
fn a_file_as_people_save_it_gives_the_same_records() {
    let clean = "{\"key\":\"a\",\"value\":\"é\"}\n{\"id\": 1}\n\"text\"\n";
    let expected =
        forwarded(clean, &[]).ended(0, &["3 in (2 as bare values), 3 out, 0 rejected", "µs of CPU per record"]);
    assert_eq!(expected.texts("value"), ["é", "{\"id\": 1}", "\"text\""]);
    let spaced = clean.replace('\n', " \t\n\n  \n  ");
    for saved in [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), spaced, clean.trim().into()] {
        assert_eq!(forwarded(&saved, &[]).ok().stdout, expected.stdout, "{saved:?}");
    }
}

#[test]
fn a_bad_line_is_named_before_anything_runs() {
    let utf16 = Vec::from_iter("\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes));
    for (line, complaint) in [
        (&br#"{"value": "x""#[..], "line 3, column 13: EOF"),
        (br#"{"a": 1} {"b": 2}"#, "line 3, column 10: trailing characters"),
        (b"plain words", "each line must be one JSON value"),
        (&utf16, "line 3: it is not UTF-8"),
        (br#"{"value_base64": "%"}"#, "line 3: `value_base64` is not Base64"),
        (br#"{"value": "x", "value_base64": "eA=="}"#, "line 3: it has both"),
        (br#"{"value": "x", "offset": -1}"#, "line 3: `partition` or `offset` is out of range"),
        (br#"{"value": "x", "timestamp": "noon"}"#, "line 3: `timestamp`: invalid type"),
        (br#"{"value": "x", "headers": {"a": "b"}}"#, "line 3: `headers` must be a list"),
        (br#"{"value": "x", "headers": [{"name": "a"}]}"#, "line 3: `headers` must be a list"),
    ] {
        assert_eq!(forwarded([b"1\r\n\r\n", line].concat(), &[]).ended(2, &["input.jsonl: ", complaint]).stdout, "");
    }
}

#[test]
fn only_what_has_the_form_of_a_record_is_taken_for_one() {
    let lines = [r#"{"value":21.5,"timestamp":7}"#, r#"{"value":"x","unit":"m"}"#, r#"{"key":"k"}"#, "null"];
    assert_eq!(forwarded(lines.join("\n"), &[]).ok().texts("value"), lines);
    for (line, complaint) in lines.iter().zip(["so put it in quotes", "no field `unit`", "needs a `value`"]) {
        forwarded(format!("{line}\n{{\"value\": \"x\"}}"), &[]).ended(2, &["line 1: a record", complaint, "--bare"]);
    }
    assert_eq!(forwarded("plain words\r\n", &["--bare"]).ok().texts("value"), ["plain words"]);
    let lookalikes = [r#"{"value":{"a": 1.10}}"#, r#"{"tick":5}"#];
    assert_eq!(forwarded(lookalikes.join("\n"), &[]).ok().texts("value"), [r#"{"a": 1.10}"#]);
    assert_eq!(forwarded(lookalikes.join("\n"), &["--bare"]).ok().texts("value"), lookalikes);
}

#[test]
fn what_a_sink_printed_reads_back_even_where_offsets_repeat() {
    let fanned = forwarded(json!({"topic": "t", "offset": 7, "value": "emit 3 of 2"}).to_string(), &[]).ok();
    assert_eq!(fanned.texts("value"), ["xx"; 3]);
    assert_eq!(forwarded(&fanned.stdout, &[]).ok().stdout, fanned.stdout);
}

#[test]
fn output_is_compared_with_the_expected_file_which_update_writes() {
    let (folder, plugin) = (tempfile::tempdir().unwrap(), built_plugin("misbehave"));
    let test = |more: &[&str]| Run::of(pillion(&["test", "--plugin"]).arg(&plugin).arg(folder.path()).args(more));
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("input.jsonl", "1\n{\"value\": \"reject odd\"}\n2\n");
    write("expected.jsonl", "\u{feff}1\r\n\r\n{\"rejected\": \"odd\"}\r\n3\r\n");
    test(&[]).ended(1, &["expected.jsonl: line 4 differs", "expected: 3", "\"value\":\"2\""]);
    write("expected.jsonl", "1\n{\"rejected\": \"odd\"}\n");
    test(&[]).ended(1, &["it ends, but there is more"]);
    write("expected.jsonl", "1\n{");
    test(&[]).ended(2, &["expected.jsonl: line 2"]);
    test(&["--expected", "missing.jsonl"]).ended(2, &["missing.jsonl: No such file"]);
    test(&["--update"]).ok();
    assert_eq!(test(&["--quiet"]).ended(0, &["ok: it matches"]).stdout, "");
}

#[test]
fn the_plugins_settings_and_the_targets_come_from_a_file_whose_other_variables_may_be_unset() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let pipeline = |greeting: &str| {
        let text = format!(
            "kafka.brokers = '${{NO_BROKERS}}'\n[[pipeline]]\ngroup = 'g'\ntopics = ['${{NO_TOPIC}}']\n\
             plugin = {{ path = 'p.wasm', timeout = '200ms', config.greeting = '{greeting}' }}\n\
             sink = {{ type = 'kafka', topic = '${{NO_SINK}}', targets.audit.topic = 'a' }}"
        );
        fs::write(&config, text).unwrap();
        let input = ["greet", "to audit", "to nowhere", "loop"].map(|value| format!("{}\n", json!({"value": value})));
        forwarded(input.concat(), &["--config", config.path().to_str().unwrap()])
    };
    let run = pipeline("hello").ok();
    assert_eq!(run.texts("value"), ["hello", "to audit"]);
    let rejected = run.texts("rejected");
    assert!(rejected[0].contains("target `nowhere`") && rejected[1].contains("`timeout` of 200ms"), "{rejected:?}");
    pipeline("${NO_GREETING}").ended(2, &["line 5: the environment variable NO_GREETING is not set"]);
}

#[test]
fn a_plugin_that_relies_on_its_globals_is_warned_of() {
    assert!(!forwarded("1", &[]).ok().stderr.contains("globals"));
    forwarded(r#"{"value": "retry 1"}"#, &[]).ended(1, &["globals"]);
}

#[test]
fn watching_repeats_on_each_change_and_outlives_a_bad_file() {
    let folder = tempfile::tempdir().unwrap();
    let [plugin, input] = ["p.wasm", "input.jsonl"].map(|name| folder.path().join(name));
    fs::copy(built_plugin("misbehave"), &plugin).unwrap();
    fs::write(&input, "1").unwrap();
    let watcher = Sidecar::start(
        None,
        &["test", folder.path().to_str().unwrap(), "--watch", "--plugin", plugin.to_str().unwrap()],
    );
    watcher.wait_for_log("Waiting for a change");
    fs::write(&input, "{").unwrap();
    watcher.wait_for_log("input.jsonl: line 1");
    fs::write(&input, "2").unwrap();
    until("it runs again", || watcher.stdout().contains(r#""value":"2""#));
    fs::copy(built_plugin("filter"), &plugin).unwrap();
    watcher.wait_for_log("0 out, 1 rejected");
}
