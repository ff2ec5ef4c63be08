//! Simulation: trees that grow under a process, and traits that evolve on a given tree.
//!
//! A tree is made in two passes. [`census`] runs Gillespie's algorithm on the count of lineages in each
//! state, and [`genealogy`] goes back through its events to join the samples. The whole process and the
//! reconstructed one differ only in their [`events`]. Small trees of a given size take a shorter way, the
//! [`roster`].

mod attempt;
mod bounds;
mod census;
pub(crate) mod draw;
mod events;
mod foundings;
mod genealogy;
mod plan;
mod record;
mod roster;
mod schedule;
mod traits;
mod trees;

use std::ops::Range;
use std::sync::Arc;

pub use events::{Event, Kind, Pool};
pub use genealogy::{Change, Tally};
pub use plan::{Founding, Plan, Stop};
pub use traits::TraitSimulator;
pub use trees::TreeSimulator;

use crate::error::Result;
use crate::tree::Tree;
use crate::workers::{Random, Workers, random_stream};

/// One replicate.
#[derive(Debug)]
pub struct Sample {
    pub tree: Arc<Tree>,
    /// The true state and class of each node; at an internal node, just before the split.
    pub pools: Vec<Pool>,
    /// The label that each tip shows, or the number of labels if its state is unknown.
    pub records: Vec<u32>,
    /// The tips that are no samples, which only a complete tree has.
    pub unsampled: Vec<u32>,
    /// In the order of [`Simulator::events`]. They may be missing unless they were asked for.
    pub tallies: Vec<Tally>,
    pub changes: Option<Vec<Change>>,
    /// How many histories were drawn to get this one.
    pub attempts: u64,
}

pub trait Simulator: Send + Sync {
    /// What tallies and changes refer to.
    fn events(&self) -> &[Event];

    /// Whether the lineages that leave no sample are never drawn, so that their events go uncounted.
    fn is_reconstructed(&self) -> bool {
        false
    }

    /// Asking for tallies changes nothing else.
    fn draw(&self, random: Random, tallies: bool, workers: &Workers) -> Result<Sample>;

    /// Each replicate has a random stream of its own, so neither threads nor batches change it.
    fn draw_many(&self, seed: u64, replicates: Range<u64>, workers: &Workers) -> Result<Vec<Sample>> {
        workers.map(replicates, |replicate| self.draw(random_stream(seed, replicate), false, workers))
    }
}
