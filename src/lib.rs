//! The numerical core of cladeflow. Only `python` knows about Python.

pub mod error;
pub mod process;
pub mod regimes;
#[cfg(feature = "python")]
mod python;
pub mod search;
pub mod simulate;
pub mod tree;
pub mod workers;
