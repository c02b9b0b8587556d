//! The log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

const MAX_QUOTED_CHARS: usize = 2000;

/// `PILLION_LOG` overrides `default_level`.
pub fn init(default_level: &str) {
    let filter = EnvFilter::try_from_env("PILLION_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .init();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_forge_a_line_or_fill_the_log() {
        assert_eq!(one_line("a\nERROR b\r\u{1b}[2J\n"), r"a ERROR b\r\u{1b}[2J");
        assert_eq!(one_line(&"é".repeat(9000)), "é".repeat(MAX_QUOTED_CHARS) + "…");
    }
}
