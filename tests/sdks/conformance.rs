//! The same cases through the plugin that `tests/conformance/README.md` describes, in each language.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::run::Run;
use crate::support::plugins::build;
use crate::support::sidecar::pillion;
use crate::support::{built_plugin, repository};

#[test]
fn rust() {
    conforms(&built_plugin("conformance"), "lib.rs:");
}

#[test]
fn go() {
    conforms(&build("tests/conformance/go"), ".go:");
}

#[test]
fn python() {
    conforms(&build("tests/conformance/python"), "plugin.py");
}

#[test]
fn js() {
    conforms(&build("tests/conformance/js"), "plugin.ts:");
}

/// `place` is how a stack names the plugin's source.
fn conforms(plugin: &Path, place: &str) {
    passes_the_written_cases(plugin);
    copies_any_record(plugin);
    takes_large_records_and_fans_out_widely(plugin);
    is_configured(plugin);
    logs_and_measures(plugin);

    let crash = Run::trial(plugin, order("crash", "the boiler burst"), &[]).ok().texts("rejected").concat();
    assert!(["the boiler burst", "explode", place].iter().all(|part| crash.contains(part)), "{crash}");
    let retry = Run::trial(plugin, order("forward", "x") + &order("retry", "y"), &[]).ended(1, &["retry"]);
    assert_eq!(
        retry.lines(),
        [json!({"topic": "test", "partition": 0, "offset": 0, "retry": "busy", "after_ms": 1500})]
    );
}

fn order(order: &str, value: &str) -> String {
    format!("{}\n", json!({"key": "k", "value": value, "headers": [{"key": "do", "value": order}]}))
}

/// As they are batched, and with each record in a call of its own.
fn passes_the_written_cases(plugin: &Path) {
    let files = fs::read_dir(repository("tests/conformance/cases")).unwrap().map(|entry| entry.unwrap().path());
    let cases =
        Vec::from_iter(files.filter_map(|path| Some(path.to_str()?.strip_suffix(".expected.jsonl")?.to_owned())));
    assert!(cases.len() >= 10);
    for (case, batch) in cases.iter().flat_map(|case| [(case, "1000"), (case, "1")]) {
        let (input, expected) = (format!("{case}.jsonl"), format!("{case}.expected.jsonl"));
        let arguments = ["test", "--batch", batch, "--input", &input, "--expected", &expected, "--plugin"];
        let run = Run::of(pillion(&arguments).arg(plugin)).ended(0, &["ok: it matches"]);
        assert!(!run.stderr.contains("a second time"), "{case}: {}", run.stderr);
    }
}

/// Puts bytes under `name` as the stdout sink does.
fn set(object: &mut Value, name: &str, rng: &mut Rng) {
    let length = rng.choice([0, 1, 3, 40, 700]).unwrap();
    let bytes = match rng.u8(..4) {
        0 => return object[name] = Value::Null,
        1 => Vec::from_iter((0..length).map(|_| rng.u8(..))),
        2 => String::from_iter((0..length).map(|_| rng.char(..))).into_bytes(),
        _ => Vec::from_iter((0..length).map(|_| rng.alphanumeric() as u8)),
    };
    match String::from_utf8(bytes) {
        Ok(text) => object[name] = text.into(),
        Err(error) => object[format!("{name}_base64")] = BASE64_STANDARD.encode(error.as_bytes()).into(),
    }
}

fn copies_any_record(plugin: &Path) {
    let (mut rng, mut offset) = (Rng::with_seed(6), 0);
    let records = Vec::from_iter((0..3000).map(|index| {
        offset += rng.i64(1..1 << 30);
        let mut headers = vec![json!({"key": "do", "value": rng.choice(["copy", "forward"])})];
        for _ in 0..rng.usize(..4) {
            headers.push(json!({"key": rng.choice(["", "a", "ü"])}));
            set(headers.last_mut().unwrap(), "value", &mut rng);
        }
        let timestamp = rng.bool().then(|| rng.i64(0..1 << 50));
        let mut record = json!({"topic": "t", "partition": index / 700, "offset": offset, "timestamp": timestamp, "headers": headers});
        ["key", "value"].iter().for_each(|name| set(&mut record, name, &mut rng));
        record
    }));
    let copies =
        Run::trial(plugin, String::from_iter(records.iter().map(|record| format!("{record}\n"))), &[]).ok().lines();
    assert_eq!(copies.len(), records.len());
    copies.iter().zip(&records).for_each(|(copy, record)| assert_eq!(copy, record));
}

fn takes_large_records_and_fans_out_widely(plugin: &Path) {
    let large = "0123456é".repeat(600_000);
    let input = ["forward", "copy", "text"].map(|name| order(name, &large)).concat();
    assert!(Run::trial(plugin, input, &[]).ok().texts("value") == [large.clone(), large.clone(), large + "é"]);

    let fanned = Run::trial(plugin, order("fan 50000", "v"), &[]).ok();
    assert!(fanned.texts("key") == Vec::from_iter((0..50_000).map(|index| index.to_string())));
    assert_eq!(fanned.texts("target").len(), 25_000);

    let flood = Run::trial(plugin, order("fan 20", &"x".repeat(1 << 20)) + &order("forward", "next"), &[]).ok();
    assert!(flood.texts("rejected").concat().contains("more than `max_output`"), "{:.500}", flood.stdout);
    assert_eq!(flood.texts("value"), ["next"]);
}

fn is_configured(plugin: &Path) {
    let with = |config: &str, input: String| Run::trial(plugin, input, &["--batch", "3", "--plugin-config", config]);
    assert_eq!(with(r#"{"greeting": "grüß \"dich\""}"#, order("config", "")).ok().texts("value"), ["grüß \"dich\""]);
    with(r#"{"refuse": "no region"}"#, String::new()).ended(1, &["it refused to start", "no region"]);
    let counts = with(r#"{"mode": "batch"}"#, order("", "").repeat(5)).ok();
    assert_eq!(counts.texts("value"), ["3", "2"]);
    assert_eq!(Vec::from_iter(counts.lines().iter().map(|line| line["offset"].clone())), [2, 4]);
    assert_eq!(with(r#"{"mode": "skim"}"#, order("", "").repeat(9)).ok().lines().len(), 3);
}

fn logs_and_measures(plugin: &Path) {
    let input = [order("log", "naïve"), order("print", "printed"), order("measure", ""), order("measure", "")].concat();
    let logs =
        ["DEBUG plugin: naïve", "INFO plugin: naïve", "WARN plugin: naïve", "ERROR plugin: naïve", "plugin: printed"];
    let run = Run::trial(plugin, input, &[]).ended(0, &logs);
    let mut metrics = Vec::from_iter(run.stderr.lines().filter_map(|line| line.strip_prefix("DEBUG plugin metric: ")));
    metrics.sort();
    assert_eq!(metrics, ["depth{} 7", "seen{kind=\"a\"} 4", "size{} 1.5", "size{} 1.5"]);
}
