#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated code")]

wasmtime::component::bindgen!({
    path: "../sdk/wit",
    world: "plugin",
    // Async, so that the deadline also ends a guest that is asleep in a WASI call.
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});

pub const WIT: &str = include_str!("../../../sdk/wit/plugin.wit");
