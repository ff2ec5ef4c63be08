//! Rooted trees as flat arrays.
//!
//! Tips come first. Every node has a smaller number than its parent, so the root is last and a loop
//! over node numbers visits children before parents.

/// The parent of the root.
pub const NO_PARENT: i32 = -1;
