//! Times a sidecar's start, with and without the compile cache, and the pause when another plugin takes over.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::broker::{Broker, Topic, unique};
use crate::support::plugins::edition;
use crate::{CLIENT_CORE, PARTITIONS, languages, leave_client_core, orders};

/// How long it watches before a change, and after the takeover.
const MARGIN: Duration = Duration::from_secs(1);
/// So that a backlog lasts, and a pause is not hidden in the time that one batch takes.
const PACE: &str = "max_rate = 20000\nbatch.max_records = 100";

pub fn run(broker: &Broker, records: u64, rounds: usize) {
    let (filters, input) = (languages::filters(), broker.topic("orders", PARTITIONS));
    orders::write(&input, records, 0);
    // The first group on a new broker waits for its coordinator.
    input.committed(&unique("first"));
    leave_client_core();
    println!(
        "\n| Plugin | first output, cold | cached | change to takeover | longest gap before | while compiling | at takeover |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (language, filter) in filters {
        let (folder, bytes) = (tempfile::tempdir().unwrap(), fs::read(filter).unwrap());
        fs::write(folder.path().join("plugin.wasm"), &bytes).unwrap();
        let cold = Sidecar::start(folder.path(), &input).first_output;
        let mut worst = [Duration::ZERO; 5];
        for round in 0..rounds {
            let mut sidecar = Sidecar::start(folder.path(), &input);
            let began = Instant::now();
            let before = sidecar.longest_gap(|| began.elapsed() > MARGIN);
            fs::write(folder.path().join("new"), edition(&bytes, &round.to_string())).unwrap();
            fs::rename(folder.path().join("new"), folder.path().join("plugin.wasm")).unwrap();
            let (changed, entries) = (Instant::now(), cached(folder.path()));
            let compiling = sidecar.longest_gap(|| cached(folder.path()) > entries);
            let mut taken = None;
            let takeover = sidecar.longest_gap(|| {
                let logged = || fs::read_to_string(folder.path().join("log")).unwrap().contains("the plugin is now");
                taken = taken.or_else(|| logged().then(Instant::now));
                taken.is_some_and(|taken| taken.elapsed() > MARGIN)
            });
            let figures = [sidecar.first_output, taken.unwrap() - changed, before, compiling, takeover];
            worst = std::array::from_fn(|index| worst[index].max(figures[index]));
        }
        let [cached, delay, before, compiling, takeover] = worst;
        println!(
            "| {language} | {cold:.2?} | {cached:.0?} | {delay:.1?} | {before:.0?} | {compiling:.0?} | {takeover:.0?} |"
        );
    }
}

fn cached(folder: &Path) -> usize {
    fs::read_dir(folder.join("cache")).unwrap().count()
}

/// One that prints to a pipe, in a new group.
struct Sidecar {
    child: Child,
    first_output: Duration,
}

impl Sidecar {
    fn start(folder: &Path, input: &Topic<'_>) -> Self {
        let config = format!(
            "kafka.brokers = {:?}\nadmin = {{ listen = '127.0.0.1:0', http_listen = '127.0.0.1:0' }}\n[[pipeline]]\n\
             group = {:?}\ntopics = [{:?}]\nplugin.path = 'plugin.wasm'\nsink.type = 'stdout'\n{PACE}",
            input.broker.address,
            unique("reload"),
            input.name
        );
        fs::write(folder.join("pillion.toml"), config).unwrap();
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", CLIENT_CORE, env!("CARGO_BIN_EXE_pillion"), "run"]).current_dir(folder);
        command.env("PILLION_COMPILE_CACHE", "cache").stdout(Stdio::piped());
        let (log, began) = (File::create(folder.join("log")).unwrap(), Instant::now());
        let mut sidecar = Self { child: command.stderr(log).spawn().unwrap(), first_output: Duration::ZERO };
        sidecar.longest_gap(|| true);
        sidecar.first_output = began.elapsed();
        sidecar
    }

    /// The longest wait for output, until it is `done`.
    fn longest_gap(&mut self, mut done: impl FnMut() -> bool) -> Duration {
        let (mut longest, mut buffer) = (Duration::ZERO, vec![0; 1 << 16]);
        loop {
            let began = Instant::now();
            assert!(self.child.stdout.as_mut().unwrap().read(&mut buffer).unwrap() > 0, "the sidecar has ended");
            longest = longest.max(began.elapsed());
            if done() {
                return longest;
            }
        }
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
