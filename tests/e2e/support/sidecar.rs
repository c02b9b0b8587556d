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

    /// Two replicas that have shared this many partitions equally.
    pub fn start_pair(&self, partitions: usize) -> [Sidecar; 2] {
        let pair = [self.start(), self.start()];
        until("they share", || pair.iter().all(|replica| replica.running_partitions() == partitions / 2));
        pair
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
        Self { child: spawn(folder.path(), pillion(arguments)), folder }
    }

    /// Starts again in the same folder, with an empty log and output.
    pub fn restart(&mut self) {
        assert!(self.child.try_wait().unwrap().is_some(), "still running");
        self.child = spawn(self.folder.path(), pillion(&["run"]));
    }

    /// The same, after a line of shell such as `ulimit`.
    pub fn restart_under(&mut self, shell: &str) {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{shell}; exec \"$0\" run")).arg(env!("CARGO_BIN_EXE_pillion"));
        self.child = spawn(self.folder.path(), command);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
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

    /// Runs a command against it. The words of `command` are split at spaces, and `more` are not.
    pub fn ask(&self, command: &str, more: &[&str]) -> Output {
        let mut client = pillion(&Vec::from_iter(command.split_whitespace()));
        client
            .args(more)
            .args(["--addr", &self.addresses()[0]])
            .env("USER", "operator")
            .current_dir(&self.folder)
            .output()
            .unwrap()
    }

    /// What a command that must succeed printed.
    #[track_caller]
    pub fn tell(&self, command: &str, more: &[&str]) -> String {
        let output = self.ask(command, more);
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The complaint of a command that must exit with `code`.
    #[track_caller]
    pub fn refusal(&self, code: i32, command: &str) -> String {
        let output = self.ask(command, &[]);
        assert_eq!(output.status.code(), Some(code), "{command}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.tell(command, &["--json"])).unwrap()
    }

    pub fn list(&self, arguments: &[&str]) -> Output {
        self.ask("offsets list", arguments)
    }

    pub fn offsets(&self) -> Vec<Value> {
        self.json("offsets list").as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_states(&self, states: &[&str]) {
        until(&format!("the states are {states:?}"), || self.offsets().iter().map(|row| &row["state"]).eq(states));
    }

    /// Oldest first, each as "partition old new cause".
    pub fn jumps(&self) -> Vec<String> {
        let line = |it: &Value| {
            format!("{} {} {} {}", it["partition"], it["old_offset"], it["new_offset"], it["cause"].as_str().unwrap())
        };
        self.json("offsets history")
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .filter(|it| it["partition"].is_i64())
            .map(line)
            .collect()
    }

    #[track_caller]
    pub fn wait_for_history(&self, text: &str) {
        until(&format!("the history says {text:?}"), || self.tell("offsets history", &[]).contains(text));
    }

    pub fn running_partitions(&self) -> usize {
        self.offsets().iter().filter(|row| row["state"] == "running" && row["local"] == true).count()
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
        let ended = self.child.wait().map(|status| status.to_string());
        if thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of a sidecar's log, which ended with {ended:?}\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
    }
}

fn spawn(folder: &Path, mut command: Command) -> Child {
    let file = |name: &str| File::create(folder.join(name)).unwrap();
    command.current_dir(folder).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap()
}
