//! The command line.

mod changes;
mod client;
mod demo;
mod history;
mod letters;
mod list;
mod offset_file;
mod project;
mod reset;
mod shadow;
mod status;
mod table;
mod test;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::app::Sidecar;
use crate::config::{Config, ConfigError};
use crate::logging::Style;
use crate::plugin::compiler;
use crate::{logging, memory, threads};

/// A Kafka consumer sidecar that runs your WebAssembly plugin.
#[derive(Parser)]
#[command(name = "pillion", version)]
enum Command {
    /// Try it on an embedded broker, with nothing to install
    Demo,
    /// Start a plugin project, with sample input and a test
    New(project::New),
    /// Build a project's plugin.wasm, and print its path
    Build(project::Build),
    /// Run a plugin over a file of records, with no broker
    Test(test::Test),
    /// Put plugins in the compile cache, so that a sidecar starts at once
    Compile(project::Compile),
    #[command(name = compiler::SUBCOMMAND, hide = true)]
    CompilePipe,
    /// Run the sidecar
    Run(Run),
    /// Show a sidecar's plugins and partitions
    Status(status::Status),
    /// Look at a running group's offsets, or move them
    #[command(subcommand)]
    Offsets(Offsets),
    /// Look at the records that failed, or run them again
    #[command(subcommand)]
    DeadLetters(letters::DeadLetters),
    /// Stop a pipeline, a topic or a partition until it is resumed
    Pause(changes::Direct),
    /// Let paused partitions go on, and have halted ones try again
    Resume(changes::Direct),
}

#[derive(Subcommand)]
enum Offsets {
    /// Show each partition's offset, lag and state
    List(list::List),
    /// Move offsets while the group runs. Previews unless --execute
    Reset(Box<reset::Reset>),
    /// Show every jump of an offset: when, why and by whom
    History(history::History),
    /// Take a reset back. Previews unless --execute
    Undo(changes::Undo),
    /// Step over the record that halted a partition
    Skip(changes::Direct),
}

#[derive(Args)]
struct Run {
    /// The configuration file
    #[arg(long, value_name = "FILE", default_value = "pillion.toml", conflicts_with = "Quick")]
    config: PathBuf,
    /// Pause each partition that this replica is given, until the first `pillion resume`
    #[arg(long)]
    paused: bool,
    /// Print what the plugin would do with live records. Joins no group, and commits and writes nothing
    #[arg(long, conflicts_with = "paused")]
    shadow: bool,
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
    memory::prepare();
    threads::exit_on_panic();
    let command = Command::parse();
    match command {
        Command::Demo => logging::init("error", Style::Service),
        Command::Test(_) => {
            logging::init("warn,pillion::plugin::host=debug,pillion::plugin::printed=info", Style::Tool)
        }
        _ => logging::init("info", Style::Service),
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build();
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
        Command::New(new) => new.run(),
        Command::Build(build) => build.run(),
        Command::Test(test) => tokio::task::spawn_blocking(|| test.run()).await?,
        Command::Compile(compile) => compile.run(),
        Command::CompilePipe => Ok(compiler::serve()?),
        Command::Status(status) => status.run().await,
        Command::Run(Run { config, paused, shadow, quick }) => {
            let mut config = match quick {
                Some(Quick { brokers, group, topic, plugin }) => Config::quick(brokers, group, topic, plugin)?,
                None => Config::load(&config)?,
            };
            if shadow {
                return shadow::run(config).await;
            }
            config.pipelines.iter_mut().for_each(|pipeline| pipeline.start_paused = paused);
            Sidecar::start(config).await?.run().await
        }
        Command::Offsets(Offsets::List(list)) => list.run().await,
        Command::Offsets(Offsets::Reset(reset)) => reset.run().await,
        Command::Offsets(Offsets::History(history)) => history.run().await,
        Command::Offsets(Offsets::Undo(undo)) => undo.run().await,
        Command::Offsets(Offsets::Skip(skip)) => skip.skip().await,
        Command::DeadLetters(command) => command.run().await,
        Command::Pause(switch) => switch.pause().await,
        Command::Resume(switch) => switch.resume().await,
    }
}

/// A reader that has had enough, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    write(text).or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn write(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_ref()).and_then(|()| stdout.flush())
}
