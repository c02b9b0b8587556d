//! WASI preview 1 calls, as a Go or C guest would make them.
#![allow(unsafe_code, reason = "raw imports")]

// SAFETY: these are the functions' signatures in WASI preview 1. Each pointer is a reference to
// memory of the size that the function reads or writes, given the counts that `attempt` passes.
#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    safe fn environ_sizes_get(count: &mut u32, size: &mut u32) -> u32;
    safe fn fd_prestat_get(fd: u32, prestat: &mut [u32; 2]) -> u32;
    safe fn clock_time_get(clock: u32, precision: u64, nanos: &mut u64) -> u32;
    safe fn random_get(buffer: &mut u64, length: u32) -> u32;
    safe fn fd_write(fd: u32, slices: &[usize; 2], count: u32, written: &mut u32) -> u32;
    safe fn poll_oneoff(subscription: &[u64; 6], event: &mut [u64; 4], count: u32, ready: &mut u32) -> u32;
}

const FIRST_PREOPENED_FD: u32 = 3;
const MONOTONIC_CLOCK: u64 = 1;
const HOUR_NANOS: u64 = 3_600_000_000_000;
const NAP_NANOS: u64 = 30_000_000;

pub fn attempt(what: &str) -> String {
    let sleep = |nanos: u64| poll_oneoff(&[0, 0, MONOTONIC_CLOCK, nanos, 0, 0], &mut [0; 4], 1, &mut 0).to_string();
    match what.split(' ').next().unwrap_or_default() {
        "sleep" => sleep(HOUR_NANOS),
        "nap" => sleep(NAP_NANOS),
        "print" => {
            let line = "printed by the guest\n";
            fd_write(1, &[line.as_ptr() as usize, line.len()], 1, &mut 0).to_string()
        }
        _ => {
            let (mut variables, mut nanos, mut random) = (0, 0, 0);
            environ_sizes_get(&mut variables, &mut 0);
            let folders = fd_prestat_get(FIRST_PREOPENED_FD, &mut [0; 2]) == 0;
            clock_time_get(0, 0, &mut nanos);
            random_get(&mut random, 8);
            format!("variables={variables} folders={folders} clock={} random={}", nanos > 0, random != 0)
        }
    }
}
