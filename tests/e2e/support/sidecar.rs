//! The built binary as a child process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use super::broker::{Topic, signal, unique};
use super::{built_plugin, repository, until};

pub fn pillion(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pillion"));
    command.args(arguments).env_remove("PILLION_ADDR").env_remove("PILLION_LOG");
    command
}

/// One pipeline's configuration, as lines of TOML.
#[derive(Clone)]
pub struct Setup {
    pub group: String,
    top: Vec<String>,
    pipeline: Vec<String>,
}

impl Setup {
    pub fn reading(input: &Topic<'_>) -> Self {
        Self::on(&input.broker.address).with(format!("topics = [{:?}]", input.name))
    }

    pub fn on(brokers: &str) -> Self {
        let group = unique("group");
        let ports = "admin = { listen = '127.0.0.1:0', http_listen = '127.0.0.1:0' }".to_owned();
        Self {
            top: vec![ports, format!("kafka.brokers = {brokers:?}")],
            pipeline: vec![format!("group = {group:?}")],
            group,
        }
    }

    /// Adds a line to `[[pipeline]]`.
    pub fn with(mut self, line: impl Into<String>) -> Self {
        self.pipeline.push(line.into());
        self
    }

    /// Adds a line before any table.
    pub fn top(mut self, line: impl Into<String>) -> Self {
        self.top.push(line.into());
        self
    }

    pub fn property(self, name: &str, value: &str) -> Self {
        self.top(format!("kafka.properties.{name:?} = {value:?}"))
    }

    /// Timeouts that notice a dead replica within two seconds.
    pub fn impatient(self) -> Self {
        self.property("session.timeout.ms", "2000")
            .property("heartbeat.interval.ms", "200")
            .property("transaction.timeout.ms", "2000")
    }

    pub fn to(self, output: &Topic<'_>) -> Self {
        self.with(format!("sink.type = 'kafka'\nsink.topic = {:?}", output.name))
    }

    pub fn printing(self) -> Self {
        self.with("sink.type = 'stdout'")
    }

    pub fn at_least_once(self) -> Self {
        self.with("sink.guarantee = 'at-least-once'")
    }

    pub fn plugin(self, path: &Path) -> Self {
        self.with(format!("plugin.path = {path:?}"))
    }

    pub fn filter(self) -> Self {
        self.plugin(&repository("plugins/filter/filter.wasm"))
    }

    pub fn misbehave(self) -> Self {
        self.plugin(&built_plugin("misbehave"))
    }

    /// Also runs the other's pipeline.
    pub fn and(self, other: &Self) -> Self {
        self.with(format!("[[pipeline]]\n{}", other.pipeline.join("\n")))
    }

    pub fn text(&self) -> String {
        format!("{}\n[[pipeline]]\n{}\n", self.top.join("\n"), self.pipeline.join("\n"))
    }

    /// Starts a replica with a data folder of its own.
    pub fn start(&self) -> Sidecar {
        Sidecar::start(Some(&self.text()), &["run"])
    }
}

pub struct Sidecar {
    child: Child,
    pub folder: TempDir,
}

impl Sidecar {
    pub fn start(config: Option<&str>, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if let Some(config) = config {
            fs::write(folder.path().join("pillion.toml"), config).unwrap();
        }
        Self { child: spawn(folder.path(), arguments), folder }
    }

    /// Starts again in the same folder, with an empty log and output.
    pub fn restart(&mut self) {
        assert!(self.child.try_wait().unwrap().is_some(), "still running");
        self.child = spawn(self.folder.path(), &["run"]);
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("pillion-data")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.folder.path().join("stdout")).unwrap()
    }

    pub fn printed(&self) -> Vec<Value> {
        self.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn printed_values(&self) -> Vec<String> {
        self.printed().iter().map(|line| line["value"].as_str().unwrap().to_owned()).collect()
    }

    /// Returns the first line of the log that holds `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let mut found = None;
        until(&format!("the log says {text:?}"), || {
            found = self
                .log()
                .split_inclusive('\n')
                .find(|line| line.ends_with('\n') && line.contains(text))
                .map(String::from);
            found.is_some()
        });
        found.unwrap()
    }

    /// The gRPC and the HTTP address.
    pub fn addresses(&self) -> [String; 2] {
        let line = self.wait_for_log("serving gRPC on");
        let addresses = line.split_whitespace().filter(|word| word.starts_with("127.0.0.1:")).map(String::from);
        Vec::from_iter(addresses).try_into().unwrap()
    }

    pub fn list(&self, arguments: &[&str]) -> Output {
        pillion(&["offsets", "list", "--addr", &self.addresses()[0]]).args(arguments).output().unwrap()
    }

    pub fn offsets(&self) -> Vec<Value> {
        serde_json::from_slice(&self.list(&["--json"]).stdout).unwrap()
    }

    pub fn running_partitions(&self) -> usize {
        self.offsets().iter().filter(|row| row["state"] == "running").count()
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn kill(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "it had exited by itself");
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        until("the sidecar exits", || self.child.try_wait().unwrap().is_some());
        assert!(!self.log().contains("panicked at sidecar"));
        self.child.wait().unwrap().code()
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert_eq!(self.exit_code(), Some(0));
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of a sidecar's log\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}

fn spawn(folder: &Path, arguments: &[&str]) -> Child {
    let file = |name: &str| File::create(folder.join(name)).unwrap();
    pillion(arguments).current_dir(folder).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap()
}
