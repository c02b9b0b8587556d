//! Compiles a plugin in a process of its own.
//!
//! An interpreter takes hundreds of MB to compile. That memory goes back whole when the process ends, and
//! neither the compiler's allocations nor a crash in it can touch a sidecar that is running.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::component;
use crate::logging::one_line;

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "compile-pipe";

/// Only some servers have these. Without them, a cache that was filled on a build machine fits the cluster's too.
const RARE_X86_FEATURES: &[&str] =
    &["avx512bitalg", "avx512dq", "avx512f", "avx512vbmi", "avx512vl", "avx512vnni", "avx_vnni"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cores {
    All,
    /// Records are being processed meanwhile.
    One,
}

#[allow(unsafe_code)]
pub fn wasmtime() -> wasmtime::Engine {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true);
    for feature in RARE_X86_FEATURES.iter().filter(|_| cfg!(target_arch = "x86_64")) {
        // SAFETY: code that uses fewer of the CPU's features runs wherever it did before.
        unsafe { config.cranelift_flag_set(&format!("has_{feature}"), "false") };
    }
    wasmtime::Engine::new(&config).expect("Cranelift supports this machine")
}

/// Native code for a plugin's file. The error says what is wrong with the file.
pub fn compile(file: &[u8], cores: Cores) -> Result<Vec<u8>, String> {
    let run = || {
        let mut command = Command::new(own_program()?);
        command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.envs((cores == Cores::One).then_some(("RAYON_NUM_THREADS", "1"))).spawn()?;
        // It writes nothing until it has read all. If it ends before that, its status says why.
        let _ = child.stdin.take().expect("it is piped").write_all(file);
        child.wait_with_output()
    };
    let output = run().map_err(|error| format!("the compiler cannot be started: {error}"))?;
    let said = one_line(&String::from_utf8_lossy(&output.stderr));
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(_) => Err(said.trim_start_matches("error: ").to_owned()),
        None => Err(format!(
            "the compiler ended with {}; an interpreter needs about 350 MB of memory for it",
            output.status
        )),
    }
}

/// From standard input to standard output.
pub fn serve() -> io::Result<()> {
    let mut file = Vec::new();
    io::stdin().read_to_end(&mut file)?;
    let component = component::from_file(&file).map_err(io::Error::other)?;
    let code = wasmtime().precompile_component(&component).map_err(|error| {
        io::Error::other(format!("it is not valid WebAssembly ({}); build it again", error.root_cause()))
    })?;
    io::stdout().write_all(&code).and_then(|()| io::stdout().flush())
}

/// On Linux it is this very program, even after its file was replaced.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
