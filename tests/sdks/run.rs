//! Runs a command to its end.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::sidecar::pillion;

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    /// `pillion test` on a built plugin, in an empty folder.
    pub fn trial(plugin: &Path, input: impl AsRef<[u8]>, more: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("input.jsonl"), input).unwrap();
        Self::of(pillion(&["test", "--plugin"]).arg(plugin).args(more).current_dir(&folder))
    }

    /// It exited with `code`, and its standard error holds each of `parts`.
    #[track_caller]
    pub fn ended(self, code: i32, parts: &[&str]) -> Self {
        let expected = self.code == Some(code) && parts.iter().all(|part| self.stderr.contains(part));
        assert!(
            expected,
            "wanted {code} and {parts:?}, got {:?}:\n{:.3000}\n{:.6000}",
            self.code, self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.ended(0, &[])
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each line that has it as text.
    pub fn texts(&self, field: &str) -> Vec<String> {
        self.lines().iter().filter_map(|line| line[field].as_str().map(String::from)).collect()
    }
}
