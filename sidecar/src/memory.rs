//! Tunes glibc's allocator. Others are left as they are.

/// Call before any thread is started.
pub fn prepare() {
    #[cfg(target_env = "gnu")]
    {
        // Each arena keeps its own peak, and only threads that run at once need separate ones.
        let cores = std::thread::available_parallelism().map_or(1, std::num::NonZeroUsize::get);
        set(libc::M_ARENA_MAX, cores.try_into().unwrap_or(libc::c_int::MAX));
        set(libc::M_TRIM_THRESHOLD, 128 << 10);
    }
}

/// Gives back what start-up has freed, such as the compiler's memory. From then on freed memory is kept:
/// batches reuse it at once, and would otherwise pay a page fault for every 4 KiB.
#[allow(unsafe_code)]
pub fn settle() {
    #[cfg(target_env = "gnu")]
    {
        // SAFETY: `malloc_trim` has no preconditions.
        unsafe { libc::malloc_trim(0) };
        set(libc::M_TRIM_THRESHOLD, 16 << 20);
        set(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
}

#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn set(option: libc::c_int, value: libc::c_int) {
    // SAFETY: `mallopt` has no preconditions.
    unsafe { libc::mallopt(option, value) };
}
