//! The command line.

mod demo;
mod offsets;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::app::Sidecar;
use crate::config::{Config, ConfigError};
use crate::{logging, threads};

/// A Kafka consumer sidecar that runs your WebAssembly plugin.
#[derive(Parser)]
#[command(name = "pillion", version)]
enum Command {
    /// Try it on an embedded broker, with nothing to install
    Demo,
    /// Run the sidecar
    Run(Run),
    /// Look at a running sidecar's offsets
    #[command(subcommand)]
    Offsets(Offsets),
}

#[derive(Subcommand)]
enum Offsets {
    /// Show each partition's offset, lag and state
    List(offsets::List),
}

#[derive(Args)]
struct Run {
    /// The configuration file
    #[arg(long, value_name = "FILE", default_value = "pillion.toml", conflicts_with = "Quick")]
    config: PathBuf,
    #[command(flatten, next_help_heading = "Instead of a file, to print records as JSON lines")]
    quick: Option<Quick>,
}

#[derive(Args)]
#[group(requires_all = ["brokers", "group", "topic"])]
struct Quick {
    /// Kafka's addresses, separated by commas
    #[arg(long, required = false)]
    brokers: String,
    /// The consumer group, whose offsets will be committed
    #[arg(long, required = false)]
    group: String,
    /// A topic to read; may be repeated
    #[arg(long)]
    topic: Vec<String>,
    /// A plugin to pass the records through
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

/// Exits with 0 when done, 1 on failure, and 2 on wrong usage or configuration.
pub fn main() -> ! {
    let command = Command::parse();
    logging::init(if matches!(command, Command::Demo) { "error" } else { "info" });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build();
    let outcome = match &runtime {
        Ok(runtime) => runtime.block_on(execute(command)),
        Err(error) => Err(anyhow::anyhow!("cannot start: {error}")),
    };
    let Err(error) = outcome else { threads::exit(0) };
    let _ = writeln!(io::stderr(), "error: {error:#}");
    threads::exit(if error.is::<ConfigError>() { 2 } else { 1 })
}

async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Demo => demo::run().await,
        Command::Run(Run { config, quick }) => {
            let config = match quick {
                Some(Quick { brokers, group, topic, plugin }) => Config::quick(brokers, group, topic, plugin)?,
                None => Config::load(&config)?,
            };
            Sidecar::start(config).await?.run().await
        }
        Command::Offsets(Offsets::List(list)) => list.run().await,
    }
}

/// A reader that has had enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
