//! A folder with a plugin's source: writing a new one, and building it.

mod scaffold;
mod sources;
mod toolchain;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
pub use scaffold::create;
pub use toolchain::{build, refresh};

use crate::config::ConfigError;
use crate::plugin::Look;

/// The files that every project has, whatever its language.
pub const WASM: &str = "plugin.wasm";
pub const CONFIG: &str = "pillion.toml";
pub const INPUT: &str = "input.jsonl";
pub const EXPECTED: &str = "expected.jsonl";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    Go,
    #[value(alias = "py")]
    Python,
    /// TypeScript or JavaScript
    #[value(aliases = ["ts", "javascript", "typescript"])]
    Js,
}

impl Language {
    /// Its folder in `sdk/`, the file that marks a project, and how to run a project's own tests.
    fn facts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Rust => ("rust", "Cargo.toml", "cargo test"),
            Self::Go => ("go", "go.mod", "go test"),
            Self::Python => ("python", "plugin.py", ".venv/bin/python -m pytest"),
            Self::Js => ("js", "package.json", "npm test"),
        }
    }

    pub fn of(folder: &Path) -> Result<Self, ConfigError> {
        let markers = Self::value_variants().iter().map(|&language| (language, language.facts().1));
        markers.clone().find(|(_, marker)| folder.join(marker).is_file()).map(|(language, _)| language).ok_or_else(
            || {
                let (folder, markers) =
                    (folder.display(), Vec::from_iter(markers.map(|(_, marker)| marker)).join(", "));
                ConfigError(format!(
                    "{folder} is no plugin project: it has none of {markers}; start one with `pillion new`"
                ))
            },
        )
    }
}

/// Differs once a file that goes into the plugin is changed, added or removed.
pub fn fingerprint(folder: &Path) -> Vec<(PathBuf, Look)> {
    let sources =
        sources::files(folder).filter(|path| ![CONFIG, INPUT, EXPECTED].iter().any(|name| *path == folder.join(name)));
    sources.map(|path| (path.clone(), Look::at(&path))).collect()
}
