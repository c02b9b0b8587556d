//! The sidecar's imports point one way, as its `lib.rs` says.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::repository;

const PURE: &[&str] = &["flow", "lease", "letter", "offsets", "partition", "record", "steer", "times"];
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["app"],
    &["admin", "project", "trial"],
    &["pipeline"],
    &["control", "ledger", "plugin", "sink"],
    &["config"],
    &["kafka"],
    &["logging", "memory", "threads"],
];

/// A module's code, without its tests.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        _ if path.ends_with("tests.rs") || path.ends_with("simulation") => String::new(),
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap().split("#[cfg(test)]").next().unwrap().to_owned(),
    }
}

#[test]
fn modules_import_only_from_below_and_the_pure_ones_do_no_io() {
    let imports = Regex::new(r"\bcrate::\{?([\w, ]+)").unwrap();
    let effects = Regex::new(r"\b(tokio|rdkafka|sled|wasmtime|tracing|fs)::|::now\(\)").unwrap();
    let depth = |module: &str| match LAYERS.iter().position(|layer| layer.contains(&module)) {
        None if PURE.contains(&module) => LAYERS.len(),
        found => found.unwrap_or_else(|| panic!("`{module}` is in no layer")),
    };
    for entry in fs::read_dir(repository("sidecar/src")).unwrap() {
        let path = entry.unwrap().path();
        let (module, code) = (path.file_stem().unwrap().to_str().unwrap(), source(&path));
        if ["lib", "main", "seeded"].contains(&module) {
            continue;
        }
        for imported in
            imports.captures_iter(&code).flat_map(|found| found.get(1).unwrap().as_str().split(',')).map(str::trim)
        {
            let allowed = imported == module || PURE.contains(&imported) || depth(imported) > depth(module);
            assert!(allowed, "`{module}` imports `{imported}`");
        }
        assert!(!PURE.contains(&module) || !effects.is_match(&code), "`{module}` is meant to be pure");
    }
}
