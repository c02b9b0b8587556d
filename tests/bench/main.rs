//! The benchmarks. `docs/performance.md` explains their methods.

mod contender;
mod faults;
mod flow;
mod languages;
mod orders;
mod reloads;
mod scale;
mod takeover;

#[allow(dead_code, reason = "shared with the end-to-end tests, which use all of it")]
#[path = "../e2e/support"]
mod support {
    pub mod broker;
    pub mod plugins;
    pub mod proxy;
    pub mod wait;
}

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;

use clap::{Parser, ValueEnum};
use contender::{Contender, Course, Figures};
use support::broker::Broker;

const BROKER_CORE: &str = "0";
const CLIENT_CORE: &str = "1";
const PARTITIONS: i32 = 12;

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// The filter, beside the Java peers
    Filter,
    /// The filter in each language, beside that language's own Kafka client
    Languages,
    /// Each SDK's own share of a plugin's time
    Shares,
    /// Starts with and without the compile cache, and the pause of a reload
    Reloads,
    /// The filter with round trips of 200 ms, beside the Java consumer on its defaults
    Far,
    /// The filter with 10% rejects, beside itself with none
    Rejects,
    /// Memory under a compressed backlog in 500 partitions
    Memory,
    /// How near the rate limits come
    Rates,
    /// The takeover from a killed replica
    Takeover,
    /// Lists and resets of 2,000 partitions
    Offsets,
}

#[derive(Parser)]
struct Options {
    #[arg(default_value = "filter")]
    benchmark: Benchmark,
    /// Orders in the input topic. Each run warms up on the first half
    #[arg(long, default_value_t = 20_000_000)]
    records: u64,
    /// Runs of each contender, taken in turn
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Only these contenders, for the filter
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { benchmark, records, rounds, only, .. } = Options::parse();
    let logs = tempfile::tempdir().unwrap();
    let (broker, proxy) = Broker::behind_proxy(
        &["taskset", "--cpu-list", BROKER_CORE],
        &[&format!("log.dirs={}", logs.path().display())],
    );
    match benchmark {
        Benchmark::Filter => filter(&broker, logs.path(), records, rounds, only),
        Benchmark::Languages => languages::run(&broker, logs.path(), records, rounds),
        Benchmark::Shares => languages::shares(rounds),
        Benchmark::Reloads => reloads::run(&broker, records, rounds),
        Benchmark::Far => faults::far(&broker, &proxy, records, rounds),
        Benchmark::Rejects => faults::rejects(&broker, records, rounds),
        Benchmark::Memory => flow::memory(&broker, &proxy, records),
        Benchmark::Rates => flow::rates(&broker, records),
        Benchmark::Takeover => takeover::run(&broker, rounds),
        Benchmark::Offsets => scale::run(&broker, rounds),
    }
}

fn filter(broker: &Broker, logs: &Path, records: u64, rounds: usize, only: Vec<Contender>) {
    let input = broker.topic("orders", PARTITIONS);
    let expected = orders::write(&input, records, 0);
    let contenders = if only.is_empty() { Contender::USUAL.to_vec() } else { only };
    let runs = race(rounds, contenders.len(), |index| {
        read_into_page_cache(logs);
        contenders[index].measure(&Course::to(broker), &input, &expected)
    });
    report(&contenders, &runs);
}

/// Runs each of `entrants` once in each round, and returns each one's runs.
fn race(rounds: usize, entrants: usize, run: impl Fn(usize) -> Figures) -> Vec<Vec<Figures>> {
    leave_client_core();
    let mut runs = vec![Vec::new(); entrants];
    for round in 1..=rounds {
        // Each round begins with another, so that none always has the same place.
        (0..entrants).map(|place| (place + round) % entrants).for_each(|index| runs[index].push(run(index)));
    }
    runs
}

/// From here on this process only watches or relays, and must not take the client's core to do so.
fn leave_client_core() {
    let pin = ["--all-tasks", "--pid", "--cpu-list", BROKER_CORE, &std::process::id().to_string()];
    assert!(Command::new("taskset").args(pin).output().unwrap().status.success());
}

/// A virtual machine may reclaim pages that lie idle, and whoever came next would pay for that.
fn read_into_page_cache(path: &Path) {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().for_each(|entry| read_into_page_cache(&entry.path())),
        // The broker may delete a file at any time.
        Err(_) => _ = File::open(path).and_then(|mut file| io::copy(&mut file, &mut io::sink())),
    }
}

/// The lowest, the median and the highest.
fn spread(runs: &[Figures], figure: fn(&Figures) -> f64) -> [f64; 3] {
    let mut sorted: Vec<f64> = runs.iter().map(figure).collect();
    sorted.sort_by(f64::total_cmp);
    [sorted[0], sorted[sorted.len() / 2], sorted[sorted.len() - 1]]
}

fn table<'a>(names: impl Iterator<Item = &'a str>, runs: &[Vec<Figures>]) {
    println!(
        "\n| Client | records/s, median | lowest to highest | CPU ns/record | peak RSS, MB |\n|---|---|---|---|---|"
    );
    for (name, runs) in names.zip(runs) {
        let [low, rate, high] = spread(runs, |run| run.records_per_second);
        let ([_, cpu, _], [_, _, memory]) =
            (spread(runs, |run| run.cpu_nanos_per_record), spread(runs, |run| run.peak_rss_mb));
        println!("| {name} | {rate:.0} | {low:.0} to {high:.0} | {cpu:.0} | {memory:.0} |");
    }
    println!();
}

fn report(contenders: &[Contender], runs: &[Vec<Figures>]) {
    table(contenders.iter().map(|contender| contender.name()), runs);
    let rate = |wanted: Contender| {
        let position = contenders.iter().position(|&contender| contender == wanted)?;
        Some(spread(&runs[position], |run| run.records_per_second)[1])
    };
    use Contender::*;
    for (ours, peer) in
        [(PillionExactlyOnce, StreamsExactlyOnce), (PillionExactlyOnce, Java), (Pillion, Java), (Pillion, Streams)]
    {
        if let Some((our_rate, peer_rate)) = rate(ours).zip(rate(peer)) {
            println!("{} runs at {:.2}x the rate of {}", ours.name(), our_rate / peer_rate, peer.name());
        }
    }
}
