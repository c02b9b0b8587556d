//! Runs one client over the input, and measures it from outside.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use tempfile::TempDir;

use crate::orders::{Expected, Tally};
use crate::support::broker::{Broker, Topic, unique};
use crate::support::wait::{PATIENCE, repository};
use crate::{CLIENT_CORE, PARTITIONS};

/// The share of the output at which timing starts and ends. The tail is left out because a client
/// that has run out of input waits for its next commit.
const TIMED: [f64; 2] = [0.5, 0.95];
const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);
/// Linux reports CPU time in hundredths of a second.
const NANOS_PER_TICK: f64 = 1e7;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    PillionExactlyOnce,
    StreamsExactlyOnce,
    Pillion,
    Java,
    Streams,
    FranzGo,
    Node,
    Confluent,
}

#[derive(Clone, Debug)]
pub struct Figures {
    pub records_per_second: f64,
    pub cpu_nanos_per_record: f64,
    pub peak_rss_mb: f64,
}

/// What the clients of one comparison are set up with.
pub struct Course {
    pub brokers: String,
    /// Lines for Pillion's `[[pipeline]]`.
    pub pipeline: String,
    /// The Java peers keep their client's defaults.
    pub untuned: bool,
}

impl Course {
    pub fn to(broker: &Broker) -> Self {
        Self { brokers: broker.address.clone(), pipeline: Self::filter(), untuned: false }
    }

    pub fn with_plugin(broker: &Broker, file: &Path) -> Self {
        Self { pipeline: format!("plugin.path = {file:?}"), ..Self::to(broker) }
    }

    pub fn filter() -> String {
        format!("plugin.path = {:?}", repository("plugins/filter/filter.wasm"))
    }
}

/// A running client. Dropping it kills it.
pub struct Client {
    child: Child,
    folder: TempDir,
}

impl Contender {
    pub const USUAL: [Self; 5] =
        [Self::PillionExactlyOnce, Self::StreamsExactlyOnce, Self::Pillion, Self::Java, Self::Streams];

    pub fn name(self) -> &'static str {
        match self {
            Self::PillionExactlyOnce => "Pillion, exactly-once",
            Self::StreamsExactlyOnce => "Kafka Streams, exactly-once",
            Self::Pillion => "Pillion, at-least-once",
            Self::Java => "Java consumer, at-least-once",
            Self::Streams => "Kafka Streams, at-least-once",
            Self::FranzGo => "Go: franz-go",
            Self::Node => "JavaScript: KafkaJS",
            Self::Confluent => "Python: confluent-kafka",
        }
    }

    pub fn start(self, course: &Course, group: &str, input: &Topic<'_>, output: &Topic<'_>) -> Client {
        let (folder, brokers) = (tempfile::tempdir().unwrap(), &course.brokers);
        let mut command = Command::new("taskset");
        command
            .args(["--cpu-list", CLIENT_CORE])
            .current_dir(&folder)
            .stderr(File::create(folder.path().join("log")).unwrap());
        let pillion = |guarantee: &str| {
            let config = format!(
                "kafka.brokers = {brokers:?}\nadmin = {{ listen = '127.0.0.1:0', http_listen = '127.0.0.1:0' }}\n\
                 [[pipeline]]\ngroup = {group:?}\ntopics = [{:?}]\n{}\n\
                 sink = {{ type = 'kafka', topic = {:?}, guarantee = {guarantee:?} }}",
                input.name, course.pipeline, output.name
            );
            fs::write(folder.path().join("pillion.toml"), config).unwrap();
            vec![env!("CARGO_BIN_EXE_pillion").to_owned(), "run".to_owned()]
        };
        let java = |class: &str, guarantee: &str| {
            let script = repository("scripts/kafka").display().to_string();
            let arguments = [
                &script,
                "java",
                "-Xms512m",
                "-Xmx512m",
                &format!("-Duntuned={}", course.untuned),
                class,
                brokers,
                group,
                &input.name,
                &output.name,
                ".",
                guarantee,
            ];
            arguments.map(String::from).to_vec()
        };
        let native = |language: &str| {
            let script = repository(&format!("scripts/sdk-{language}")).display().to_string();
            [&script, "peer", brokers, group, &input.name, &output.name].map(String::from).to_vec()
        };
        command.args(match self {
            Self::FranzGo => native("go"),
            Self::Node => native("js"),
            Self::Confluent => native("python"),
            Self::PillionExactlyOnce => pillion("exactly-once"),
            Self::Pillion => pillion("at-least-once"),
            Self::Java => java("PlainConsumer", ""),
            Self::StreamsExactlyOnce => java("Streams", "exactly_once_v2"),
            Self::Streams => java("Streams", "at_least_once"),
        });
        Client { child: command.spawn().unwrap(), folder }
    }

    pub fn measure(self, course: &Course, input: &Topic<'_>, expected: &Expected) -> Figures {
        let (group, output) = (unique("bench"), input.broker.topic("paid", PARTITIONS));
        let records: i64 = input.ends().iter().sum();
        let client = self.start(course, &group, input, &output);
        let [(first_share, began, first_cpu), (last_share, ended, last_cpu)] = TIMED.map(|share| {
            let (mut written, mut changed) = (0, Instant::now());
            while (written as f64) < share * expected.output.count as f64 {
                thread::sleep(SAMPLE_INTERVAL);
                let before = std::mem::replace(&mut written, output.ends().iter().sum::<i64>());
                changed = if written > before { Instant::now() } else { changed };
                assert!(changed.elapsed() < PATIENCE, "{} has stalled", self.name());
            }
            (written as f64 / expected.output.count as f64, Instant::now(), client.cpu_nanos())
        });
        input.wait_until_consumed(&group);
        let peak_rss_mb = client.memory_mb("VmHWM:");
        assert!(!client.log().contains("one at a time"), "a call of the plugin failed");
        drop(client);
        assert_eq!(Tally::of(&output), expected.output, "the output of {} is wrong", self.name());
        output.delete();

        let timed = (last_share - first_share) * records as f64;
        assert!(timed > 0.0, "too few records to time");
        let records_per_second = timed / (ended - began).as_secs_f64();
        let figures = Figures { records_per_second, cpu_nanos_per_record: (last_cpu - first_cpu) / timed, peak_rss_mb };
        eprintln!("{}: {figures:.0?}", self.name());
        figures
    }
}

impl Client {
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }

    /// User and system time of all threads.
    fn cpu_nanos(&self) -> f64 {
        let stat = self.proc_file("stat");
        let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() * NANOS_PER_TICK
    }

    pub fn memory_mb(&self, field: &str) -> f64 {
        let status = self.proc_file("status");
        let kibibytes = status.split_whitespace().skip_while(|&word| word != field).nth(1).unwrap();
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}
