//! What the seeded tests share.
//!
//! `PILLION_TEST_SEED=n` replays one seed, and `PILLION_TEST_SEEDS=n` runs that many.

pub mod damage;
pub mod random;

use std::{env, panic, thread};

use fastrand::Rng;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|number| number.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

pub fn is_replay() -> bool {
    setting("PILLION_TEST_SEED").is_some()
}

pub fn each_seed(count: u64, mut test: impl FnMut(&mut Rng)) {
    let all = 0..setting("PILLION_TEST_SEEDS").unwrap_or(count);
    for seed in setting("PILLION_TEST_SEED").map_or(all, |seed| seed..seed + 1) {
        if panic::catch_unwind(panic::AssertUnwindSafe(|| test(&mut Rng::with_seed(seed)))).is_err() {
            // A test's thread has its name, unless all tests share one.
            let name = thread::current().name().filter(|&name| name != "main").unwrap_or_default().to_owned();
            panic!("seed {seed} failed; replay it with `PILLION_TEST_SEED={seed} cargo test --lib {name}`");
        }
    }
}

/// Fails if the seeds reached a case so seldom that the test proves little. One seed alone need not reach it.
#[track_caller]
pub fn assert_reached(case: &str, times: usize) {
    assert!(times >= 10 || is_replay(), "the seeds reached {case} only {times} times");
}
