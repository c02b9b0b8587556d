//! How much moves at a time.

pub mod backlog;
pub mod batcher;
pub mod breaker;
pub mod budget;
pub mod gauge;
pub mod pace;
pub mod rate;
pub mod rounds;
pub mod turns;
pub mod watchdog;
