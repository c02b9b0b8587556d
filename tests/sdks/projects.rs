//! `pillion new` and `pillion build`, outside this repository, and the examples.

use std::fs;
use std::path::Path;

use crate::run::Run;
use crate::support::plugins::with_toolchains;
use crate::support::sidecar::pillion;
use crate::support::{built_plugin, repository};

fn tool(folder: &Path, arguments: &[&str]) -> Run {
    Run::of(with_toolchains(env!("CARGO_BIN_EXE_pillion")).args(arguments).current_dir(folder))
}

/// Follows the project's README, then edits the file that holds the handler.
fn goes_from_new_to_tested(language: &str, handler: &str, native_test: &str) {
    let parent = tempfile::tempdir().unwrap();
    tool(parent.path(), &["new", "Large Orders", "--lang", language]).ok();
    let folder = parent.path().join("Large Orders");
    let built = tool(parent.path(), &["build", "Large Orders"]).ok().stdout;
    assert_eq!(built, format!("{}\n", folder.canonicalize().unwrap().join("plugin.wasm").display()));
    let tested = tool(&folder, &["test"]).ended(0, &["4 in, 2 out, 1 rejected", "ok: it matches"]);
    assert!(!tested.stderr.contains("Building") && !tested.stderr.contains("Installing"), "{}", tested.stderr);
    assert!(fs::read_to_string(folder.join("README.md")).unwrap().contains(&format!("`{native_test}`")));
    Run::of(with_toolchains("sh").args(["-c", native_test]).current_dir(&folder)).ok();

    // What has only been tested, or does not build, must not reach a sidecar that watches the file.
    let (source, deployed) = (fs::read_to_string(folder.join(handler)).unwrap(), fs::read(built.trim()).unwrap());
    if ["rust", "go"].contains(&language) {
        fs::write(folder.join(handler), source.replace("1000", "1001")).unwrap();
        tool(&folder, &["test"]).ended(1, &["expected.jsonl: line 3 differs"]);
    }
    fs::write(folder.join(handler), source + "\n)(\n").unwrap();
    for command in ["test", "build"] {
        tool(&folder, &[command]).ended(1, &[handler, "the build failed"]);
    }
    assert!(fs::read(built.trim()).unwrap() == deployed);
}

#[test]
fn a_new_rust_project_works() {
    goes_from_new_to_tested("rust", "src/lib.rs", "cargo test");
}

#[test]
fn a_new_go_project_works() {
    goes_from_new_to_tested("go", "main.go", "go test");
}

#[test]
fn a_new_python_project_works() {
    goes_from_new_to_tested("python", "plugin.py", ".venv/bin/python -m pytest");
}

#[test]
fn a_new_js_project_works() {
    goes_from_new_to_tested("js", "plugin.ts", "npm test");
}

#[test]
fn a_missing_compiler_is_named_with_the_command_that_installs_it() {
    let hints =
        [("rust", "sh.rustup.rs"), ("go", "brew install go"), ("python", "python3-venv"), ("js", "brew install node")];
    for (language, hint) in hints {
        let folder = tempfile::tempdir().unwrap();
        Run::of(pillion(&["new", ".", "--lang", language]).current_dir(&folder)).ok();
        Run::of(pillion(&["build"]).current_dir(&folder).env("PATH", folder.path()))
            .ended(1, &["is not on PATH", hint]);
    }
}

#[test]
fn new_overwrites_nothing_and_build_wants_a_project() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("README.md"), "mine").unwrap();
    Run::of(pillion(&["new", ".", "--lang", "go"]).current_dir(&folder)).ended(2, &["README.md exists already"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("README.md")).unwrap(), "mine");
    for command in ["build", "test"] {
        Run::of(pillion(&[command]).current_dir(&folder)).ended(2, &["no plugin project", "pillion new"]);
    }
}

#[test]
fn the_examples_do_what_they_expect() {
    for example in ["dedupe", "mask", "route"] {
        tool(&repository("plugins"), &["test", example]).ended(0, &["ok: it matches"]);
    }
    let window = built_plugin("window");
    tool(&repository("plugins"), &["test", "window", "--plugin", window.to_str().unwrap()])
        .ended(0, &["ok: it matches"]);
}
