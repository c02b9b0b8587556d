//! Tries a pipeline's plugin on live records. It only reads: no group is joined, and nothing is committed or written.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_channel::Receiver;
use tracing::info;

use super::{Report, Retry, Trial};
use crate::config::PipelineConfig;
use crate::flow::batcher::Batcher;
use crate::flow::pace::Pace;
use crate::kafka::{self, Fetched, Fetcher, Member, Settings};
use crate::logging::Trouble;
use crate::offsets::start::FirstStart;
use crate::pipeline::caller;
use crate::plugin::Current;
use crate::record::{Partition, Position, summary};
use crate::sink::Rules;
use crate::threads::Bell;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const SCAN_INTERVAL: Duration = Duration::from_secs(5);
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Shadow {
    config: PipelineConfig,
    plugin: Option<Current>,
    trial: Trial,
    /// It never subscribes, and so never joins.
    asker: Member,
    fetcher: Fetcher,
    arrived: Receiver<()>,
    batchers: BTreeMap<Partition, Batcher>,
}

impl Shadow {
    pub fn new(config: PipelineConfig, settings: &Settings, plugin: Option<Current>) -> kafka::Result<Self> {
        let (bell, arrived) = Bell::new();
        let (rules, aim) =
            (Rules::of(&config.sink, settings.max_record_bytes()), caller::aim(config.plugin.as_ref(), &config.batch));
        Ok(Self {
            trial: Trial::new(plugin.clone(), rules, aim, Pace::default()),
            asker: Member::new(settings, &config.group, bell.clone())?,
            fetcher: Fetcher::new(settings, config.memory.fetches, bell)?,
            batchers: BTreeMap::new(),
            arrived,
            plugin,
            config,
        })
    }

    /// Goes on until a fetch or `print` fails.
    pub fn run(mut self, print: impl Fn(&[u8]) -> Result<()>) -> Result<()> {
        let (mut next_scan, mut ticked, mut trouble) = (Instant::now(), Instant::now(), Trouble::default());
        loop {
            if Instant::now() >= next_scan {
                trouble.set(match self.start_new_partitions() {
                    Ok(()) => self.batchers.is_empty().then(|| "waiting for a topic of the pipeline to exist".into()),
                    Err(error) => Some(format!("waiting for Kafka: {error}")),
                });
                next_scan = Instant::now() + SCAN_INTERVAL;
            }
            self.drain()?;
            self.process(&print)?;
            let tick_interval = self.plugin.as_ref().and_then(|plugin| plugin.needs().tick_interval);
            if tick_interval.is_some_and(|interval| ticked.elapsed() >= interval) {
                let mut report = Report::default();
                self.trial.tick(now_ms(), &mut report);
                print(&report.lines)?;
                ticked = Instant::now();
            }
            self.asker.poll();
            self.fetcher.serve_events();
            self.fetcher.wait(&self.arrived, Instant::now() + LOOK_INTERVAL);
        }
    }

    /// Each starts at the group's commit, or where a new group would.
    fn start_new_partitions(&mut self) -> kafka::Result<()> {
        let cluster = self.asker.cluster();
        let mut names = cluster.topic_names()?;
        names.retain(|name| self.config.subscription.includes(name));
        let (shapes, mut new) = (cluster.topics(&Vec::from_iter(names.iter().map(String::as_str))), Vec::new());
        for name in &names {
            let count = shapes.get(name)?.map_or(0, |shape| shape.partitions);
            new.extend(
                (0..count).map(|index| Partition::new(&**name, index)).filter(|it| !self.batchers.contains_key(it)),
            );
        }
        if new.is_empty() {
            return Ok(());
        }
        let (commits, starts, ends) = (cluster.commits(&new), cluster.log_starts(&new), cluster.log_ends(&new));
        let first_starts = match self.config.first_start {
            FirstStart::Time(millis) => &cluster.offsets_at(&new, millis),
            FirstStart::Earliest => &starts,
            FirstStart::Latest | FirstStart::Committed => &ends,
        };
        for partition in &new {
            let offset =
                commits.get(partition)?.map_or_else(|| first_starts.get(partition), |it| Ok(it.position().offset))?;
            let end = ends.get(partition)?;
            // A time after the last record has no offset.
            let from = Position::at(if offset < 0 { end } else { offset.max(starts.get(partition)?).min(end) });
            self.fetcher.start(partition, from)?;
            self.batchers.insert(partition.clone(), Batcher::new(self.config.batch, from));
        }
        info!("shadowing {}; nothing is committed or written", summary(&new));
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let (mut failure, now) = (None, Instant::now());
        while self.fetcher.drain(|partition, fetched| match (fetched, self.batchers.get_mut(partition)) {
            (Fetched::Records(run), Some(batcher)) => {
                (0..run.len()).for_each(|at| batcher.push(run.stamp(at), run.size(at), now, |into| run.copy(at, into)));
            }
            (Fetched::Failed { cause, .. }, _) => failure = Some(format!("cannot read {partition}: {cause}")),
            _ => {}
        }) {}
        failure.map_or(Ok(()), |failure| bail!(failure))
    }

    fn process(&mut self, print: impl Fn(&[u8]) -> Result<()>) -> Result<()> {
        let crowded = self.batchers.values().map(Batcher::weight).sum::<usize>() > self.config.memory.waiting;
        for (partition, batcher) in &mut self.batchers {
            while batcher.due(Instant::now()).is_some_and(|due| crowded || due <= Instant::now())
                && let Some((batch, opened)) = batcher.take(usize::MAX)
            {
                let mut report = Report::default();
                let offered = self.trial.offer(partition, &batch, now_ms(), &mut report);
                print(&report.lines)?;
                if let Err(Retry { from, after }) = offered {
                    batcher.put_back(batch.slice(from..batch.len()), opened);
                    thread::sleep(after.max(MIN_RETRY_PAUSE));
                }
            }
        }
        Ok(())
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
