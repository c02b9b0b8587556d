//! Tells a project's own files from what its tools leave behind. The build script uses this too.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

const GENERATED: &[&str] = &["plugin.wasm", "pillion-data", "node_modules", "__pycache__", "target", "dist"];
const HIDDEN_SOURCES: &[&str] = &[".gitignore", ".cargo"];

/// In a fixed order. What cannot be read is left out.
pub fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || is_source(entry)).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

fn is_source(entry: &DirEntry) -> bool {
    let name = &*entry.file_name().to_string_lossy();
    let generated =
        GENERATED.contains(&name) || name.ends_with(".egg-info") || entry.path().join("pyvenv.cfg").exists();
    !generated && (!name.starts_with('.') || HIDDEN_SOURCES.contains(&name))
}
