//! The numerical core of cladeflow. Only `python` knows about Python.

pub mod error;
pub mod flow;
pub mod history;
pub mod likelihood;
pub mod pacing;
pub mod process;
#[cfg(feature = "python")]
mod python;
pub mod regimes;
pub mod sampling;
pub mod search;
pub mod simulate;
pub mod tree;
pub mod vector;
pub mod workers;
