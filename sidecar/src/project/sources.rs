//! Tells a project's own files from what its tools leave behind. The build script uses this too.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

const GENERATED: &[&str] = &["plugin.wasm", "pillion-data", "node_modules", "__pycache__"];
/// Also those of editors.
const GENERATED_ENDINGS: &[&str] = &[".egg-info", ".log", ".swp", "~", ".DS_Store"];
/// By these a folder says that it is a build's output or a virtual environment.
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// In a fixed order. What cannot be read is left out.
pub fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || is_source(entry)).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

fn is_source(entry: &DirEntry) -> bool {
    let name = &*entry.file_name().to_string_lossy();
    let generated = GENERATED.contains(&name) || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending));
    let hidden = name.starts_with('.') && name != ".cargo";
    let of_a_tool = || hidden || MARKERS.iter().any(|marker| entry.path().join(marker).exists());
    !(generated || (entry.file_type().is_dir() && of_a_tool()))
}
