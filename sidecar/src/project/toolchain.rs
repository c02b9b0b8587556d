//! Runs a language's own tools. What they print goes to standard error.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Language, WASM, fingerprint};
use crate::plugin::Look;

const RUST_TARGET: &str = "wasm32-unknown-unknown";
/// A guest has one thread, so Go's concurrent collector would fall behind a busy call.
const GO_COLLECTOR: &str = "-ldflags=-X=runtime.godebugDefault=gcstoptheworld=1";
const DRAFTS: &str = ".pillion";
const VENV_PYTHON: &str = ".venv/bin/python";

/// Writes the project's `plugin.wasm`, and returns its path. A sidecar that watches it never sees half of one.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let project = Project::open(folder)?;
    install(&project.build(true)?, project.folder.join(WASM))
}

/// Builds a file that no sidecar watches, since its tests may yet fail.
/// A toolchain that has no cache of its own runs only if the project has changed.
pub fn draft(folder: &Path) -> Result<PathBuf> {
    Project::open(folder)?.build(false)
}

struct Project {
    language: Language,
    /// Absolute.
    folder: PathBuf,
}

impl Project {
    fn open(folder: &Path) -> Result<Self> {
        Ok(Self { language: Language::of(folder)?, folder: folder.canonicalize()? })
    }

    fn build(&self, always: bool) -> Result<PathBuf> {
        let (scratch, drafts) = (tempfile::tempdir()?, self.folder.join(DRAFTS));
        let prepared = fs::create_dir_all(&drafts).and_then(|()| fs::write(drafts.join(".gitignore"), "*\n"));
        prepared.with_context(|| format!("cannot write to {}", drafts.display()))?;
        let (out, wasm) = (scratch.path().join(WASM), drafts.join(WASM));
        let mut componentize = match self.language {
            Language::Rust => return install(&self.cargo()?, wasm),
            Language::Go => {
                let mut go = self.command("go", ["build", "-trimpath", "-buildmode=c-shared", GO_COLLECTOR, "-o"]);
                self.run(go.arg(&out).arg(".").envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))?;
                return install(&out, wasm);
            }
            Language::Python => {
                self.fetch(".venv", &["requirements.txt"], || {
                    self.run(&mut self.command("python3", ["-m", "venv", ".venv"]))?;
                    self.run(&mut self.command(
                        self.folder.join(VENV_PYTHON),
                        ["-m", "pip", "install", "--quiet", "-r", "requirements.txt"],
                    ))
                })?;
                self.command(self.folder.join(VENV_PYTHON), ["-m", "pillion_sdk.build"])
            }
            Language::Js => {
                let npm =
                    || self.run(&mut self.command("npm", ["install", "--include=dev", "--no-audit", "--no-fund"]));
                self.fetch("node_modules", &["package.json", "package-lock.json"], npm)?;
                self.command(self.folder.join("node_modules/.bin/pillion-componentize"), [])
            }
        };
        let (stamp, sources) = (drafts.join("sources"), fingerprint(&self.folder));
        let describe = || format!("{sources:?} {:?}", Look::at(&wasm));
        if always || fs::read_to_string(&stamp).ok() != Some(describe()) {
            eprintln!("Building {}", self.folder.display());
            self.run(componentize.arg(&out))?;
            install(&out, wasm.clone())?;
            fs::write(stamp, describe())?;
        }
        Ok(wasm)
    }

    /// Calls `install` unless the folder `tools` was filled for the `manifests` as they are.
    fn fetch(&self, tools: &str, manifests: &[&str], install: impl FnOnce() -> Result<()>) -> Result<()> {
        let stamp = self.folder.join(tools).join("pillion-installed");
        let read = |name: &&str| fs::read(self.folder.join(name)).ok().as_deref().map(crc32fast::hash);
        // What is installed holds absolute paths.
        let describe = || format!("{:?} {:?}", self.folder, Vec::from_iter(manifests.iter().map(read)));
        if fs::read_to_string(&stamp).ok() != Some(describe()) {
            eprintln!("Installing the build tools and dependencies into {}", self.folder.join(tools).display());
            install()?;
            fs::write(stamp, describe())?;
        }
        Ok(())
    }

    /// Returns the file that it built.
    fn cargo(&self) -> Result<PathBuf> {
        let libraries = self.read(&mut self.command("rustc", ["--print", "target-libdir", "--target", RUST_TARGET]))?;
        ensure!(
            Path::new(libraries.trim_end()).is_dir(),
            "Rust cannot build WebAssembly here yet; install its target: rustup target add {RUST_TARGET}"
        );
        let arguments = ["build", "--release", "--target", RUST_TARGET, "--message-format=json-render-diagnostics"];
        let messages = self.read(&mut self.command("cargo", arguments))?;
        let built = messages.lines().rev().find_map(|line| {
            let message: Value = serde_json::from_str(line).ok()?;
            message["filenames"]
                .as_array()?
                .iter()
                .filter_map(Value::as_str)
                .find(|it| it.ends_with(".wasm"))
                .map(PathBuf::from)
        });
        built.context("cargo built no .wasm file; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
    }

    fn command<const N: usize>(&self, program: impl AsRef<OsStr>, arguments: [&str; N]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null()).stderr(Stdio::inherit());
        command
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        self.read(command.stdout(io::stderr())).map(drop)
    }

    fn read(&self, command: &mut Command) -> Result<String> {
        let program = command.get_program().to_string_lossy().into_owned();
        let output = command.output().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if program.contains('/') => {
                anyhow!("{program} is missing; the project must depend on the SDK, as one from `pillion new` does")
            }
            io::ErrorKind::NotFound => anyhow!("`{program}` is not on PATH; {}", how_to_install(self.language)),
            _ => anyhow!("cannot run {program}: {error}"),
        })?;
        ensure!(output.status.success(), "the build failed: {program} ended with {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn how_to_install(language: Language) -> &'static str {
    match language {
        Language::Rust => {
            "install Rust with `curl -sSf https://sh.rustup.rs | sh -s -- --target wasm32-unknown-unknown`"
        }
        Language::Go => {
            "install Go 1.26 or later with `brew install go` or `apt install golang-go`, or from https://go.dev/dl"
        }
        Language::Python => {
            "install Python 3.11 or later with `brew install python` or `apt install python3 python3-venv`"
        }
        Language::Js => {
            "install Node.js 20 or later with `brew install node` or `apt install nodejs npm`, or from https://nodejs.org"
        }
    }
}

fn install(built: &Path, wasm: PathBuf) -> Result<PathBuf> {
    let replace = || -> io::Result<()> {
        let mut partial = NamedTempFile::new_in(wasm.parent().expect("it is in the project"))?;
        io::copy(&mut File::open(built)?, &mut partial)?;
        partial.as_file().set_permissions(Permissions::from_mode(0o644))?;
        partial.persist(&wasm).map(drop).map_err(io::Error::from)
    };
    replace().with_context(|| format!("cannot write {}", wasm.display()))?;
    Ok(wasm)
}
