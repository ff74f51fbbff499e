//! Memory for the program: small blocks from mimalloc, and large ones from the C library.
//!
//! A batch is allocated on one thread and freed on another. mimalloc is quick at that, but spreads
//! large blocks over more than twice the memory that they need.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};
use std::time::Duration;

const LARGE: usize = 64 << 10;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

macro_rules! by_size {
    ($layout:ident, $($call:tt)*) => {
        // SAFETY: a block's size decides whose it is, and the caller's promises are passed on.
        unsafe { if $layout.size() < LARGE { MiMalloc.$($call)* } else { System.$($call)* } }
    };
}

// SAFETY: each block goes back to the allocator that made it.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        by_size!(layout, alloc(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        by_size!(layout, alloc_zeroed(layout))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        by_size!(layout, dealloc(block, layout))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() < LARGE) == (size < LARGE) {
            return by_size!(layout, realloc(block, layout, size));
        }
        // SAFETY: the caller vouches for the block and the new size. Both blocks hold what is copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Keeps freed batches' memory in one heap, for the next ones. Call it before any thread starts.
pub fn keep_for_reuse() {
    #[cfg(target_env = "gnu")]
    for (option, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 16 << 20),
    ] {
        // SAFETY: no other thread is allocating yet.
        unsafe { libc::mallopt(option, value) };
    }
}

/// Gives free memory back to the system now and then, which neither allocator does while idle.
pub async fn give_back() {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        mimalloc::collect(true);
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes the heap's lock, and touches only free blocks.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
