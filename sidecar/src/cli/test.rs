//! `pillion test`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use tracing::subscriber::{self, NoSubscriber};

use crate::config::{ConfigError, PluginSource, TrialConfig};
use crate::flow::pace::{Aim, Pace};
use crate::pipeline::caller;
use crate::plugin::{Current, Engine, Look, Purpose};
use crate::project::{self, CONFIG, EXPECTED, INPUT};
use crate::sink::Rules;
use crate::trial::expected::Expected;
use crate::trial::input::Input;
use crate::trial::{Report, Trial};

const WATCH_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Test {
    /// The project, which is built if it has changed
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// A plugin that is built already, in place of the project's
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Records as JSON Lines [default: DIR/input.jsonl]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// What it must print [default without --input: DIR/expected.jsonl, if there is one]
    #[arg(long, value_name = "FILE")]
    expected: Option<PathBuf>,
    /// Write what it prints to the expected file, instead of comparing
    #[arg(long)]
    update: bool,
    /// Where the plugin's settings and the sink's targets are [default: DIR/pillion.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The pipeline in that file, where several have a plugin
    #[arg(long)]
    group: Option<String>,
    /// A JSON object, in place of [pipeline.plugin.config]
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    plugin_config: Option<String>,
    /// The most records for one call
    #[arg(long, value_name = "RECORDS")]
    batch: Option<NonZeroUsize>,
    /// Take each input line as a value, even plain text or what looks like a record
    #[arg(long)]
    bare: bool,
    /// Print no outputs or rejections
    #[arg(long, short)]
    quiet: bool,
    /// Do it again whenever a file changes
    #[arg(long)]
    watch: bool,
}

fn json_object(text: &str) -> serde_json::Result<String> {
    serde_json::from_str::<serde_json::Map<_, _>>(text).map(|_| text.to_owned())
}

impl Test {
    /// Blocks, so it must not be called on tokio's threads.
    pub fn run(self) -> Result<()> {
        let engine = Engine::default();
        if !self.watch {
            return self.once(&engine);
        }
        loop {
            let (before, outcome) = (self.fingerprint(), self.once(&engine));
            outcome.unwrap_or_else(|error| eprintln!("error: {error:#}"));
            eprintln!("Waiting for a change");
            while self.fingerprint() == before {
                thread::sleep(WATCH_INTERVAL);
            }
            // An editor may save in several steps.
            thread::sleep(WATCH_INTERVAL);
        }
    }

    fn once(&self, engine: &Engine) -> Result<()> {
        if self.plugin.is_none() {
            project::Language::of(&self.dir)?;
        }
        let config = self.config.clone().or_else(|| Some(self.dir.join(CONFIG)).filter(|path| path.exists()));
        let TrialConfig { mut plugin, mut batch, sink } = TrialConfig::load(config.as_deref(), self.group.as_deref())?;
        plugin.json = self.plugin_config.clone().unwrap_or(plugin.json);
        batch.max_records = self.batch.map_or(batch.max_records, NonZeroUsize::get);
        let input = Input::read(&read(&self.input())?, batch, self.bare).map_err(named(&self.input()))?;
        let expected = self.expected().filter(|path| self.expected.is_some() || self.update || path.exists());
        if self.update && expected.is_none() {
            return Err(ConfigError("with --input, --update needs --expected".into()).into());
        }
        let file =
            expected.as_deref().filter(|_| !self.update).map(|path| read(path).map(|it| (path, it))).transpose()?;
        let wanted = file.as_ref().map(|(path, file)| Expected::read(file).map_err(named(path))).transpose()?;

        plugin.source = PluginSource::File(self.plugin.clone().map_or_else(|| project::draft(&self.dir), Ok)?);
        let loaded = Current::load(engine, &plugin, Purpose::Trial)?;
        let aim = Aim { whole: true, ..caller::aim(Some(&plugin), &batch) };
        let mut trial = Trial::new(Some(loaded), Rules::of(&sink, usize::MAX), aim, Pace::unbounded());
        let report = input.play(&mut trial);
        if !self.quiet {
            super::print(&report.lines)?;
        }
        summarise(&input, &report, &subscriber::with_default(NoSubscriber::new(), || input.play(&mut trial)));

        match (&expected, wanted) {
            (Some(path), Some(wanted)) => {
                wanted.check(&report.lines).map_err(|difference| anyhow!("{}: {difference}", path.display()))?;
                eprintln!("ok: it matches {}", path.display());
            }
            (Some(path), None) => {
                fs::write(path, &report.lines).with_context(|| format!("cannot write {}", path.display()))?;
                eprintln!("Wrote {}", path.display());
            }
            (None, _) => {
                ensure!(report.records == input.records, "the plugin asked for a retry, so some records are left")
            }
        }
        Ok(())
    }

    fn input(&self) -> PathBuf {
        self.input.clone().unwrap_or_else(|| self.dir.join(INPUT))
    }

    fn expected(&self) -> Option<PathBuf> {
        self.expected.clone().or_else(|| self.input.is_none().then(|| self.dir.join(EXPECTED)))
    }

    fn fingerprint(&self) -> Vec<(PathBuf, Look)> {
        let config = self.config.clone().unwrap_or_else(|| self.dir.join(CONFIG));
        let expected = self.expected();
        let files = [Some(self.input()), Some(config), self.plugin.clone(), expected.clone()].into_iter().flatten();
        let mut looks = Vec::from_iter(files.map(|path| (path.clone(), Look::at(&path))));
        looks.extend(self.plugin.is_none().then(|| project::fingerprint(&self.dir)).into_iter().flatten());
        // Or writing it would start the next round.
        let written = expected.filter(|_| self.update).and_then(|path| path.canonicalize().ok());
        looks.retain(|(path, _)| written.is_none() || path.canonicalize().ok() != written);
        looks
    }
}

/// `again` is from the same instance and the same input, once more.
fn summarise(input: &Input, report: &Report, again: &Report) {
    let Report { outputs, rejections, .. } = report;
    let bare = if input.bare == 0 { String::new() } else { format!(" ({} as bare values)", input.bare) };
    let micros = report.took.min(again.took).as_secs_f64() * 1e6 / report.records.max(1) as f64;
    eprintln!("{} in{bare}, {outputs} out, {rejections} rejected, {micros:.2} µs of CPU per record", input.records);
    if again.lines != report.lines {
        eprintln!(
            "warning: the same input gave other output a second time. Unless that is from a clock or randomness, \
             the plugin keeps something in its globals. They are only a cache: an instance serves any partition, \
             and may be replaced after any call."
        );
    }
}

fn read(path: &Path) -> Result<Vec<u8>, ConfigError> {
    fs::read(path).map_err(|error| named(path)(error.to_string()))
}

fn named(path: &Path) -> impl Fn(String) -> ConfigError {
    move |problem| ConfigError(format!("{}: {problem}", path.display()))
}
