//! The filter in each language, beside the same handler on that language's own Kafka client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;

use crate::contender::{Contender, Course};
use crate::support::broker::Broker;
use crate::support::plugins::{build, built_plugin};
use crate::support::wait::repository;
use crate::{CLIENT_CORE, PARTITIONS, orders, race, read_into_page_cache, spread, table};

const TRIAL_RECORDS: u64 = 200_000;

/// Each with its name in paths, and its native client.
const LANGUAGES: [(&str, &str, Contender); 3] = [
    ("Go", "go", Contender::FranzGo),
    ("JavaScript", "js", Contender::Node),
    ("Python", "python", Contender::Confluent),
];

/// Each language's filter, built and in the compile cache. Rust's is first.
pub fn filters() -> Vec<(&'static str, PathBuf)> {
    let others = LANGUAGES.map(|(name, path, _)| (name, build(&format!("plugins/filter-{path}"))));
    let filters = [vec![("Rust", repository("plugins/filter/filter.wasm"))], others.to_vec()].concat();
    let mut compile = Command::new(env!("CARGO_BIN_EXE_pillion"));
    assert!(compile.arg("compile").args(filters.iter().map(|(_, file)| file)).output().unwrap().status.success());
    filters
}

pub fn run(broker: &Broker, logs: &Path, records: u64, rounds: usize) {
    let filters = filters();
    let mut entrants = Vec::from_iter(filters.iter().map(|(language, file)| {
        (format!("Pillion, {language}"), Contender::PillionExactlyOnce, Course::with_plugin(broker, file))
    }));
    for (_, path, peer) in LANGUAGES {
        assert!(Command::new(repository(&format!("scripts/sdk-{path}"))).arg("peer").status().unwrap().success());
        entrants.push((peer.name().to_owned(), peer, Course::to(broker)));
    }
    let input = broker.topic("orders", PARTITIONS);
    let expected = orders::write(&input, records, 0);
    let runs = race(rounds, entrants.len(), |index| {
        read_into_page_cache(logs);
        entrants[index].1.measure(&entrants[index].2, &input, &expected)
    });
    table(entrants.iter().map(|(name, ..)| name.as_str()), &runs);
    let rate = |index: usize| spread(&runs[index], |run| run.records_per_second)[1];
    for (index, (language, ..)) in (1..).zip(LANGUAGES) {
        let (of_rust, of_native) = (rate(0) / rate(index), rate(index) / rate(index + LANGUAGES.len()));
        println!("{language} runs at 1/{of_rust:.1} of Rust's rate, and at {of_native:.2}x its native client's");
    }
}

/// The SDK's own share of a plugin's time: that of a handler which only reads and emits, over the filter's.
pub fn shares(rounds: usize) {
    let (input, mut rng) = (tempfile::NamedTempFile::new().unwrap(), Rng::with_seed(TRIAL_RECORDS));
    let lines = (0..TRIAL_RECORDS).map(|id| orders::order(id, &mut rng));
    let lines = lines.map(|order| format!("{}\n", serde_json::json!({"key": order.key, "value": order.json})));
    fs::write(&input, String::from_iter(lines)).unwrap();
    let micros = |plugin: &Path, config: &str| {
        let mut trial = Command::new("taskset");
        trial
            .args(["--cpu-list", CLIENT_CORE, env!("CARGO_BIN_EXE_pillion"), "test", "--quiet", "--plugin"])
            .arg(plugin);
        trial.args(["--plugin-config", config, "--input"]).arg(input.path());
        let summary = String::from_utf8(trial.output().unwrap().stderr).unwrap();
        summary.split_once(" 0 rejected, ").expect(&summary).1.split(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let skimmers = LANGUAGES.map(|(_, path, _)| build(&format!("tests/conformance/{path}")));
    println!("\n| Plugin | filter, µs/record | SDK alone | its share |\n|---|---|---|---|");
    for ((language, filter), skimmer) in filters().iter().zip([built_plugin("conformance")].iter().chain(&skimmers)) {
        // In turn, since the machine's speed drifts.
        let mut pairs =
            Vec::from_iter((0..rounds).map(|_| (micros(filter, "{}"), micros(skimmer, r#"{"mode": "skim"}"#))));
        pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let (whole, own) = pairs[rounds / 2];
        println!("| {language} | {whole:.2} | {own:.2} | {:.0}% |", own / whole * 100.0);
    }
}
