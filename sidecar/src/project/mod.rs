//! A folder with a plugin's source: writing a new one, and building it.

mod scaffold;
mod sources;
mod toolchain;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
pub use scaffold::create;
pub use toolchain::{build, draft};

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
    // What this process prints may be going to a file among them.
    let own = ["/dev/stdout", "/dev/stderr"].map(|stream| Look::at(Path::new(stream)));
    sources.map(|path| (path.clone(), Look::at(&path))).filter(|(_, look)| !own.contains(look)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn only_what_may_go_into_the_plugin_is_in_its_fingerprint() {
        let folder = tempfile::tempdir().unwrap();
        let sources = [".rules.json", "dist/rules.js", "rules/input.jsonl", "rules/target/eu.py"];
        let others = ["input.jsonl", "plugin.wasm", ".git/index", "target/CACHEDIR.TAG", "env/pyvenv.cfg", ".a.py.swp"];
        for path in sources.iter().chain(&others).map(|name| folder.path().join(name)) {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "")).unwrap();
        }
        let found = super::fingerprint(folder.path()).into_iter().map(|(path, _)| path);
        assert_eq!(Vec::from_iter(found), sources.map(|name| folder.path().join(name)));
    }
}
