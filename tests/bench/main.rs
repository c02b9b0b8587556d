//! The filter benchmark. `docs/performance.md` explains the method.

mod contender;
mod orders;
mod scale;
mod takeover;

#[allow(dead_code, reason = "shared with the end-to-end tests, which use all of it")]
#[path = "../e2e/support"]
mod support {
    pub mod broker;
    pub mod wait;
}

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;

use clap::Parser;
use contender::{Contender, Figures};
use support::broker::Broker;

const BROKER_CORE: &str = "0";
const CLIENT_CORE: &str = "1";
const PARTITIONS: i32 = 12;

#[derive(Parser)]
struct Options {
    /// Orders in the input topic. Each run warms up on the first half
    #[arg(long, default_value_t = 20_000_000)]
    records: u64,
    /// Runs of each contender, taken in turn
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Only these contenders
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Instead, time the takeover from a killed replica
    #[arg(long)]
    takeover: bool,
    /// Instead, time lists and resets of 2,000 partitions
    #[arg(long)]
    offsets: bool,
    /// cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Options { records, rounds, only, takeover, offsets, .. } = Options::parse();
    let logs = tempfile::tempdir().unwrap();
    let broker =
        Broker::start(&["taskset", "--cpu-list", BROKER_CORE], &[&format!("log.dirs={}", logs.path().display())]);
    if takeover {
        return takeover::run(&broker, rounds);
    }
    if offsets {
        return scale::run(&broker, rounds);
    }
    let input = broker.topic("orders", PARTITIONS);
    eprintln!("Writing {records} orders");
    let expected = orders::write(&input, records);
    // Otherwise the kernel writes them to disk during the first run.
    assert!(Command::new("sync").status().unwrap().success());
    // From here on this process only watches, and must not take the client's core to do so.
    let pin = ["--all-tasks", "--pid", "--cpu-list", BROKER_CORE, &std::process::id().to_string()];
    assert!(Command::new("taskset").args(pin).output().unwrap().status.success());

    let contenders = if only.is_empty() { Contender::ALL.to_vec() } else { only };
    let mut runs: Vec<Vec<Figures>> = vec![Vec::new(); contenders.len()];
    for round in 1..=rounds {
        // Each round begins with another contender, so that none always has the same place.
        for index in (0..contenders.len()).map(|place| (place + round) % contenders.len()) {
            let (contender, runs) = (contenders[index], &mut runs[index]);
            read_into_page_cache(logs.path());
            let figures = contender.measure(&input, &expected);
            eprintln!("Round {round}, {}: {figures:.0?}", contender.name());
            runs.push(figures);
        }
    }
    report(&contenders, &runs);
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

fn report(contenders: &[Contender], runs: &[Vec<Figures>]) {
    println!(
        "\n| Client | records/s, median | lowest to highest | CPU ns/record | peak RSS, MB |\n|---|---|---|---|---|"
    );
    for (contender, runs) in contenders.iter().zip(runs) {
        let [low, rate, high] = spread(runs, |run| run.records_per_second);
        let ([_, cpu, _], [_, _, memory]) =
            (spread(runs, |run| run.cpu_nanos_per_record), spread(runs, |run| run.peak_rss_mb));
        println!("| {} | {rate:.0} | {low:.0} to {high:.0} | {cpu:.0} | {memory:.0} |", contender.name());
    }
    println!();
    let rate = |wanted: Contender| {
        let position = contenders.iter().position(|&contender| contender == wanted)?;
        Some(spread(&runs[position], |run| run.records_per_second)[1])
    };
    use Contender::*;
    for (ours, peer) in [(PillionExactlyOnce, StreamsExactlyOnce), (Pillion, Java), (Pillion, Streams)] {
        if let Some((our_rate, peer_rate)) = rate(ours).zip(rate(peer)) {
            println!("{} runs at {:.2}x the rate of {}", ours.name(), our_rate / peer_rate, peer.name());
        }
    }
}
