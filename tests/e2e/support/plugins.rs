//! Plugins' files.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::wait::repository;

/// A Rust plugin as `scripts/build-plugins` has just built it.
pub fn built_plugin(name: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let path = target.join(format!("plugins/wasm32-unknown-unknown/plugin/{name}.wasm"));
    assert!(path.exists(), "run scripts/test, which builds {}", path.display());
    path
}

/// A program, with the compilers of every plugin language at hand.
pub fn with_toolchains(program: &str) -> Command {
    let mut command = Command::new(repository("scripts/toolchains"));
    command.arg(program).env_remove("PILLION_LOG");
    command
}

/// Runs `pillion build` on a project of this repository.
pub fn build(project: &str) -> PathBuf {
    let output = with_toolchains(env!("CARGO_BIN_EXE_pillion")).arg("build").arg(repository(project)).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().last().unwrap().into()
}

/// The same plugin with another hash: it gains an empty custom section with this name.
pub fn edition(plugin: &[u8], name: &str) -> Vec<u8> {
    [plugin, &[0, name.len() as u8 + 1, name.len() as u8], name.as_bytes()].concat()
}

pub fn sha256(file: &Path) -> String {
    String::from_utf8(Command::new("sha256sum").arg(file).output().unwrap().stdout).unwrap()[..64].to_owned()
}
