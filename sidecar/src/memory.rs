//! Tells glibc's allocator when to give freed memory back. Others are left as they are.

/// Runs start-up work, such as compiling plugins, and gives back what that freed. From then on freed
/// memory is kept: batches reuse it at once, and would otherwise pay a page fault for every 4 KiB.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
pub fn settle_after<T>(start_up: impl FnOnce() -> T) -> T {
    // SAFETY: `mallopt` has no preconditions.
    let set = |option: libc::c_int, bytes: libc::c_int| unsafe { libc::mallopt(option, bytes) };
    set(libc::M_TRIM_THRESHOLD, 128 << 10);
    let outcome = start_up();
    // SAFETY: nor has `malloc_trim`.
    unsafe { libc::malloc_trim(0) };
    set(libc::M_TRIM_THRESHOLD, 16 << 20);
    set(libc::M_MMAP_THRESHOLD, 4 << 20);
    outcome
}

#[cfg(not(target_env = "gnu"))]
pub fn settle_after<T>(start_up: impl FnOnce() -> T) -> T {
    start_up()
}
