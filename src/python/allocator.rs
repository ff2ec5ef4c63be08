//! The system's allocator, with two changes that the core's arrays repay.
//!
//! Large arrays ask Linux for huge pages, as NumPy's do. A million-tip tree otherwise spends a third of its
//! time on page faults and on misses of the page table.
//!
//! Lists of SIMD registers are aligned within a plain block. The C library's own aligned blocks bypass its
//! caches, which costs the likelihood of a small tree up to a quarter of its time.

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 4 << 20;
/// The alignment of a plain block.
const PLAIN: usize = 2 * size_of::<usize>();

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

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

/// The plain block that has room to align this one. Nothing if it needs no aligning.
#[inline]
fn padded(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size() + layout.align(), PLAIN).ok().filter(|_| layout.align() > PLAIN)
}

/// Takes a block from the system. If it had to be aligned, the plain block's address is noted in front of it.
#[inline]
fn take(layout: Layout, system: impl Fn(Layout) -> *mut u8) -> *mut u8 {
    let taken = padded(layout).unwrap_or(layout);
    let plain = advised(system(taken), taken.size());
    if taken == layout || plain.is_null() {
        return plain;
    }
    // SAFETY: this skips at least `PLAIN` bytes, and at most the padding.
    unsafe {
        let aligned = plain.add(layout.align() - plain.addr() % layout.align());
        aligned.cast::<*mut u8>().sub(1).write(plain);
        aligned
    }
}

// SAFETY: each block goes back to the system with the address and the layout that it was taken with.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(layout, |layout| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        take(layout, |layout| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.align() <= PLAIN {
            return advised(unsafe { System.realloc(block, layout, size) }, size);
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match padded(layout) {
            Some(padded) => unsafe { System.dealloc(block.cast::<*mut u8>().sub(1).read(), padded) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }
}
