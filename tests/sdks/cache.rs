//! The compile cache.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::run::Run;
use crate::support::built_plugin;
use crate::support::sidecar::pillion;

const HIT: &str = "is in the compile cache";

struct Cache(TempDir);

impl Cache {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("input.jsonl"), r#"{"id":1,"status":"paid","amount":2,"more":3}"#).unwrap();
        Self(folder)
    }

    fn folder(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    fn run(&self, arguments: &[&str], plugin: &Path) -> Run {
        let settings = [("PILLION_COMPILE_CACHE", self.folder()), ("PILLION_LOG", "pillion=debug".into())];
        Run::of(pillion(arguments).arg(plugin).envs(settings).current_dir(&self.0))
    }

    fn fill(&self, plugin: &str) -> PathBuf {
        self.run(&["compile"], &built_plugin(plugin)).ok().stdout.trim().into()
    }

    /// Returns the log.
    #[track_caller]
    fn filter_works(&self) -> String {
        let run = self.run(&["test", "--plugin"], &built_plugin("filter")).ok();
        assert_eq!(run.texts("value"), [r#"{"id":1,"amount":2}"#]);
        run.stderr
    }
}

#[test]
fn what_is_compiled_ahead_is_used_as_it_is_and_only_for_the_same_file() {
    let cache = Cache::new();
    cache.fill("misbehave");
    assert!(!cache.filter_works().contains(HIT));
    let entry = cache.fill("filter");
    let before = fs::metadata(&entry).unwrap();
    assert!(cache.filter_works().contains(HIT));
    assert_eq!((fs::metadata(&entry).unwrap().ino(), before.mode() & 0o777), (before.ino(), 0o644));
    assert_eq!(fs::read_dir(cache.folder()).unwrap().count(), 2);
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let cache = Cache::new();
    let (entry, another) = (cache.fill("filter"), fs::read(cache.fill("misbehave")).unwrap());
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 4] ^= 1;
    for damaged in [&flipped[..], &whole[..whole.len() / 2], &[], &another] {
        fs::write(&entry, damaged).unwrap();
        assert!(!cache.filter_works().contains(HIT));
        assert!(cache.filter_works().contains(HIT));
    }
}

#[test]
fn what_others_could_have_written_is_not_run() {
    let cache = Cache::new();
    fs::set_permissions(cache.fill("filter"), Permissions::from_mode(0o664)).unwrap();
    assert!(!cache.filter_works().contains(HIT));

    fs::set_permissions(cache.folder(), Permissions::from_mode(0o777)).unwrap();
    let log = cache.filter_works();
    assert!(!log.contains(HIT) && log.contains("other users may write to it"), "{log}");
    cache.run(&["compile"], &built_plugin("filter")).ended(1, &["other users may write to it"]);
}

#[test]
fn a_plugin_runs_without_a_cache() {
    let cache = Cache::new();
    fs::write(cache.folder(), "a file").unwrap();
    assert!(cache.filter_works().contains("the compiled plugin is not cached"));
}

#[test]
fn native_code_is_not_taken_for_a_plugin() {
    let cache = Cache::new();
    cache.run(&["test", "--plugin"], &cache.fill("filter")).ended(1, &["it is not WebAssembly"]);
}
