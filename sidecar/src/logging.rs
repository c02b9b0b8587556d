//! The log, on standard error.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use tracing_subscriber::EnvFilter;

use crate::record::{Partition, summary};

const MAX_QUOTED_CHARS: usize = 2000;
const REPEAT_AFTER: Duration = Duration::from_secs(30);
/// How many different warnings a [`Digest`] logs within that time.
const DIGEST_LINES: usize = 20;

pub enum Style {
    Service,
    /// Without times.
    Tool,
}

/// `PILLION_LOG` overrides `default_level`.
pub fn init(default_level: &str, style: Style) {
    let filter = EnvFilter::try_from_env("PILLION_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    // The crate's own lines are about closing a client twice. Those of librdkafka come through `kafka::context`.
    let filter = filter.add_directive("rdkafka=off".parse().expect("it is a directive"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match style {
        Style::Service => log.init(),
        Style::Tool => log.without_time().init(),
    }
}

/// Makes untrusted text safe to quote: one line, no terminal controls, bounded.
pub fn one_line(text: &str) -> String {
    let mut characters = text.trim().chars();
    let mut line = String::new();
    for character in characters.by_ref().take(MAX_QUOTED_CHARS) {
        match character {
            '\n' | '\t' => line.push(' '),
            control if control.is_control() => line.extend(control.escape_default()),
            other => line.push(other),
        }
    }
    line.extend(characters.next().map(|_| '…'));
    line
}

/// A lasting trouble, logged when it begins or changes rather than at every attempt.
#[derive(Default)]
pub struct Trouble(Option<String>);

impl Trouble {
    pub fn set(&mut self, current: Option<String>) {
        if let Some(text) = current.as_ref().filter(|_| current != self.0) {
            tracing::warn!("{text}");
        }
        self.0 = current;
    }

    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

/// For a line that could come all the time.
#[derive(Default)]
pub struct Seldom(Option<Instant>);

impl Seldom {
    pub fn is_due(&mut self) -> bool {
        let due = self.0.is_none_or(|last| last.elapsed() >= REPEAT_AFTER);
        self.0 = if due { Some(Instant::now()) } else { self.0 };
        due
    }
}

/// Warnings about partitions. What befalls hundreds of them, time and again, takes a line now and then.
#[derive(Default)]
pub struct Digest {
    pending: Vec<(String, Vec<Partition>)>,
    logged: Vec<String>,
    period: Seldom,
    left_out: usize,
}

impl Digest {
    pub fn add(&mut self, partition: &Partition, text: String) {
        tracing::debug!("{partition}: {text}");
        if let Some((_, partitions)) = self.pending.iter_mut().find(|(pending, _)| *pending == text) {
            partitions.push(partition.clone());
        } else if self.logged.contains(&text) || self.logged.len() + self.pending.len() >= DIGEST_LINES {
            self.left_out += 1;
        } else {
            self.pending.push((text, vec![partition.clone()]));
        }
    }

    pub fn flush(&mut self) {
        for (text, partitions) in self.pending.drain(..) {
            match &partitions[..] {
                [only] => tracing::warn!("{only}: {text}"),
                several => tracing::warn!("{}: {text}", summary(several)),
            }
            self.logged.push(text);
        }
        if self.period.is_due() {
            self.logged.clear();
            if let count @ 1.. = std::mem::take(&mut self.left_out) {
                tracing::warn!("{count} more warnings were left out; `pillion offsets list` has each partition's");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_forge_a_line_or_fill_the_log() {
        assert_eq!(one_line("a\nERROR b\r\u{1b}[2J\n"), r"a ERROR b\r\u{1b}[2J");
        assert_eq!(one_line(&"é".repeat(9000)), "é".repeat(MAX_QUOTED_CHARS) + "…");
    }
}
