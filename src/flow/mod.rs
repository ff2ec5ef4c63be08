//! The flow `Φ(t, s)` that carries a vector of likelihoods from age `s` up to age `t`.
//!
//! Ages are cut into cells. For a cell from `a` to `b` we hold the polynomials `Φ(t, a)`, its *rise*, and
//! `Φ(b, s)`, its *fall*. An edge that leaves its cell is a fall, a transfer over whole cells, and a rise.
//! An edge that stays inside is a fall, the inverse of the flow over the cell, and a rise. Where matrices
//! would cost more than they save, every edge takes the direct action: a short series on its one vector.
//!
//! The smallest entry of a vector can be the one that matters, so it has to be as accurate as the largest.
//! Each series therefore runs until every entry has converged. The factors of an edge that leaves its cell
//! are non-negative, so nothing cancels. One that stays inside is checked, and takes the direct action if
//! digits were lost.

mod cells;
mod course;
mod curve;
mod direct;
mod economy;
mod extinction;
mod fill;
mod grid;
mod matrices;
mod neighbours;
mod polynomials;
mod pulses;
mod segment;
mod series;
mod structure;
mod survival;
mod survival_back;
mod tally;
mod transfers;
mod view;

pub use cells::{Flow, FlowGradient, Spot};
pub use course::{Course, Point, Stays};
pub use curve::{SurvivalPiece, survival_curve};
pub use direct::Walk;
pub use grid::Grid;
pub use matrices::Powers;
pub use structure::{PackedSplit, Structure};
pub use survival::{RATE_TIMES_AGE_LIMIT, Survival};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Accuracy {
    pub tolerance: f64,
    /// Entries under this share of the largest in their vector need not be accurate. It is 0, but for
    /// states that are points on a grid, whose far tails mean nothing.
    pub negligible: f64,
    /// Above 0, entries may underflow. This is then added to each at the top of an edge, which more than
    /// makes up for what was lost.
    pub floor: f64,
}

impl Default for Accuracy {
    /// For a whole log-likelihood.
    fn default() -> Self {
        Self { tolerance: 1e-6, negligible: 0.0, floor: 0.0 }
    }
}

const FEWEST_STEPS: f64 = 2000.0;

impl Accuracy {
    /// For work on so many edges that are each taken by themselves, so that their errors do not add up.
    pub fn on_each(self, edges: usize) -> Self {
        Self { tolerance: self.tolerance * (edges as f64 / FEWEST_STEPS).max(1.0), ..self }
    }

    /// The accuracy that each of so many steps needs.
    fn shared_by(self, steps: f64) -> Self {
        Self { tolerance: (5.0 * self.tolerance / steps.max(FEWEST_STEPS)).max(1e-13), ..self }
    }
}
