//! The programs' allocator. glibc keeps what a thread has freed for that thread alone, and plans run on many.

pub use mimalloc::MiMalloc as Allocator;

/// By default freed pages are kept for some seconds, which adds one snapshot's memory to the next one's.
pub fn return_freed_pages_at_once() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}
