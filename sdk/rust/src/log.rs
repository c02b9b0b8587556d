//! Lines for the sidecar's log. Under `cargo test` they go to standard error.

macro_rules! levels {
    ($($function:ident => $level:ident),*) => {$(
        pub fn $function(message: &str) {
            #[cfg(target_arch = "wasm32")]
            crate::abi::log::log(crate::abi::log::Level::$level, message);
            #[cfg(not(target_arch = "wasm32"))]
            eprintln!("{}: {message}", stringify!($function));
        }
    )*};
}
levels!(debug => Debug, info => Info, warn => Warn, error => Error);
