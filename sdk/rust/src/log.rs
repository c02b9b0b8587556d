//! Lines for the sidecar's log. Under `cargo test` they go to standard error.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

macro_rules! levels {
    ($($function:ident => $level:ident),*) => {$(
        pub fn $function(message: &str) {
            crate::host::log(Level::$level, message);
        }
    )*};
}
levels!(debug => Debug, info => Info, warn => Warn, error => Error);
