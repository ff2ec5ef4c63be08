//! Asks Linux for huge pages under large arrays, as NumPy does.
//!
//! A million-tip tree otherwise spends a third of its time on page faults and on misses of the page table.

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 4 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // Advice on part of a mapping would split it, and `realloc` could then no longer move it whole.
        // SAFETY: asking for the page size has no conditions, and this advice changes no memory's content.
        unsafe {
            let ahead = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(ahead).cast(), size + ahead, libc::MADV_HUGEPAGE);
        }
    }
    block
}

// SAFETY: every call goes to the system's allocator as it came.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
