//! Writes a new project, with its own copy of the SDK.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path};

use anyhow::{Context, Result};

use super::Language;
use crate::config::ConfigError;

/// Each file below `sdk/`: its path, whether it is executable, and its text.
const FILES: &[(&str, bool, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));
const NAME: &str = "my-plugin";
const TEST_COMMAND: &str = "native-test-command";

/// Writes nothing if one of its files exists already.
pub fn create(folder: &Path, language: Language) -> Result<()> {
    let (sdk, _, test_command) = language.facts();
    let name = package_name(&path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy());
    let place = |(path, executable, text): &(&str, bool, &str)| {
        let template = path.strip_prefix("templates/common/").or(path.strip_prefix(&format!("templates/{sdk}/")));
        Some(match template {
            Some(path) => {
                (folder.join(path), *executable, text.replace(NAME, &name).replace(TEST_COMMAND, test_command))
            }
            None => {
                (folder.join("pillion-sdk").join(path.strip_prefix(&format!("{sdk}/"))?), *executable, text.to_string())
            }
        })
    };
    let files = Vec::from_iter(FILES.iter().filter_map(place));
    if let Some((taken, ..)) = files.iter().find(|(path, ..)| path.symlink_metadata().is_ok()) {
        return Err(ConfigError(format!("{} exists already; name a new folder", taken.display())).into());
    }
    files.iter().try_for_each(|(path, executable, text)| {
        write(path, *executable, text).with_context(|| format!("cannot write {}", path.display()))
    })
}

fn write(path: &Path, executable: bool, text: &str) -> std::io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = if executable { 0o777 } else { 0o666 };
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

/// One that Cargo, Go, npm and Kafka all take. The ending keeps it apart from their reserved names.
fn package_name(folder: &str) -> String {
    let folder = folder.to_ascii_lowercase();
    let words =
        folder.trim_start_matches(|it: char| !it.is_ascii_alphabetic()).split(|it: char| !it.is_ascii_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !["", "plugin"].contains(word)));
    if words.is_empty() { NAME.to_owned() } else { format!("{:.100}-plugin", words.join("-")) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_package_name() {
        let names = ["Large Orders", "2fa_\"x\"", "test", "mask-plugin", "日本", ""].map(super::package_name);
        assert_eq!(
            names,
            ["large-orders-plugin", "fa-x-plugin", "test-plugin", "mask-plugin", "my-plugin", "my-plugin"]
        );
    }
}
