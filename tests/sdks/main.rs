//! Plugins in every language, from `pillion new` to a running sidecar.
//! These keep every core busy with compilers, so they run apart from the tests that depend on Kafka's timeouts.

mod cache;
mod conformance;
mod guests;
mod projects;
mod run;
#[allow(dead_code, unused_imports, reason = "shared with the end-to-end tests, which use the rest")]
#[path = "../e2e/support/mod.rs"]
mod support;
mod trials;
