//! Turns a plugin's file into a component, wrapping it if it is a core module.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as WASI_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use super::bindings::WIT;

pub const WRONG_WORLD: &str = "it is not a plugin of the world pillion:plugin@1.0.0 (start from `pillion new`; in Rust, build a `cdylib` that calls `pillion_sdk::export!`)";

/// All that goes into a component besides the file.
pub const WRAPPING: (&str, &[u8]) = (WIT, WASI_ADAPTER);

/// The error says what is wrong with the file.
pub fn from_file(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    if Parser::is_component(bytes) {
        return Ok(Cow::Borrowed(bytes));
    }
    if !Parser::is_core_wasm(bytes) {
        return Err("it is not WebAssembly; point `path` at the .wasm file that the build wrote".into());
    }
    let imports =
        imported_modules(bytes).map_err(|error| format!("it is damaged or cut short ({error}); build it again"))?;
    if imports.iter().any(|module| module.starts_with("__wbindgen")) {
        return Err("it needs wasm-bindgen's JavaScript, which no host here has; remove the dependency that \
                    `cargo tree --target wasm32-unknown-unknown --invert wasm-bindgen` shows"
            .into());
    }
    wrap(bytes.to_vec(), imports.contains(&WASI))
        .map(Cow::Owned)
        .map_err(|error| format!("{WRONG_WORLD}: {}", error.root_cause()))
}

fn imported_modules(module: &[u8]) -> wasmparser::Result<Vec<&str>> {
    let mut modules = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ImportSection(section) = payload? {
            for import in section.into_imports() {
                modules.push(import?.module);
            }
        }
    }
    Ok(modules)
}

fn wrap(mut module: Vec<u8>, uses_wasi: bool) -> anyhow::Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("plugin.wit", WIT)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    let encoder = ComponentEncoder::default().module(&module)?;
    if uses_wasi { encoder.adapter(WASI, WASI_ADAPTER)? } else { encoder }.encode()
}
