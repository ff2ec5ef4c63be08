//! Cutting the ages into cells, and the polynomials that each cell holds.

use std::ops::Range;

use super::grid::Buckets;
use super::polynomials::Expansions;
use super::series::{Generator, Series, Stop};
use super::structure::Slot;
use super::survival::{Purpose, Segment, SurvivalTables, TABLE_LIMIT, check_size};
use super::transfers::Transfers;
use super::{Accuracy, Grid, Structure, Survival};
use crate::error::Result;
use crate::process::Process;
use crate::vector::algebra::{Window, add, is_in_range, largest_magnitude};
use crate::vector::{Bundle, Lanes, Packed, Real, Space, parts, vectorized};
use crate::workers::Workers;

/// What a node needs of its cell, in one cache line.
#[derive(Debug, Clone, Default)]
#[repr(align(64))]
pub struct Cell {
    pub start: f64,
    pub end: f64,
    pub per_width: f64,
    pub matrices: Range<usize>,
    /// The vectors of the shared kinds of tips at the cell's start, side by side. Without matrices, their
    /// series follows.
    pub tips: Range<usize>,
    pub epoch: usize,
}

/// An age, with the cell that holds it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spot {
    pub age: f64,
    pub cell: usize,
}

/// What a cell was made from.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub segment: usize,
    /// A bound on the norm of the generator.
    pub norm: f64,
    pub pulse: Option<usize>,
    /// In units of the cell's width.
    pub generator: Generator,
    /// When the direct action has enough terms in this cell.
    pub stop: Stop,
}

/// The numbers of the cells, or the derivatives for them.
pub struct CellTables<L: Lanes> {
    pub generators: Vec<L>,
    pub tips: Vec<L>,
    /// By cell and power, the coefficient of the rise and then that of the fall.
    pub matrices: Vec<L>,
    pub transfers: Vec<L>,
}

pub struct Flow<'a, S: Space> {
    pub space: S,
    pub survival: Survival<'a, S>,
    /// Only with fossils.
    pub(super) complement: Option<Survival<'a, S>>,
    pub(super) cells: Vec<Cell>,
    pub(super) sources: Vec<Source>,
    pub(super) tables: CellTables<S::Lanes>,
    pub(super) expansions: Expansions<S>,
    /// Absent where every edge takes the direct action.
    pub(super) transfers: Option<Transfers>,
    pub(super) kinds: usize,
    /// By bucket, the youngest cell that reaches it.
    first_cell: Vec<u32>,
    buckets: Buckets,
    pub accuracy: Accuracy,
}

#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub(super) cells: &'a [Cell],
    first_cell: &'a [u32],
    buckets: Buckets,
}

impl Locator<'_> {
    /// The cell that holds an age.
    #[inline(always)]
    pub fn cell(self, age: f64) -> usize {
        let bucket = self.buckets.of(age);
        let first = self.first_cell[bucket] as usize;
        if age < self.cells[first].end {
            return first;
        }
        first
            + self.cells[first..self.first_cell[bucket + 1] as usize].partition_point(|cell| cell.end <= age)
    }

    /// The same for an age that is likely to be in the cell `guess`.
    #[inline(always)]
    pub fn cell_from(self, age: f64, guess: usize) -> usize {
        let cell = &self.cells[guess];
        if cell.start <= age && age < cell.end { guess } else { self.cell(age) }
    }
}

/// With a single sum for a kind of tip, each tip would wait on the one before.
pub(super) const TIP_SUMS: usize = 4;

/// Derivatives for all the numbers of a flow.
pub struct FlowGradient<S: Space> {
    pub survival: SurvivalTables<S>,
    pub(super) complement: Option<SurvivalTables<S>>,
    pub cells: CellTables<S::Lanes>,
    /// With matrices: several sums for each vector of `cells.tips`.
    pub tip_sums: Vec<S::Lanes>,
}

impl<S: Space> FlowGradient<S> {
    fn tables(&mut self) -> [&mut Vec<S::Lanes>; 5] {
        let CellTables { generators, tips, matrices, transfers } = &mut self.cells;
        [generators, tips, matrices, transfers, &mut self.tip_sums]
    }

    pub fn absorb(&mut self, space: S, mut other: Self) {
        vectorized!(space, {
            for (sum, term) in self.tables().into_iter().zip(other.tables()) {
                add(sum, term);
            }
            self.survival.absorb(&other.survival);
            if let (Some(sum), Some(term)) = (&mut self.complement, &other.complement) {
                sum.absorb(term);
            }
        });
    }
}

impl<'a, S: Space> Flow<'a, S> {
    /// `tips` holds the vectors that many tips share at age 0. `accuracy` is that of the log-likelihood.
    pub fn new(
        space: S,
        (structure, process): (&'a Structure, &'a Process),
        grid: &Grid,
        tips: &[S::Lanes],
        accuracy: Accuracy,
        workers: &Workers,
    ) -> Result<Self> {
        let per_step = accuracy.shared_by(20.0 * grid.edges.max(1000) as f64);
        let solve = |structure, purpose: Purpose<S>| {
            Survival::solve(space, (structure, process), grid.horizon, per_step, purpose, workers)
        };
        let survival = solve(structure, Purpose::Flow)?;
        let complement = structure
            .complement
            .as_deref()
            .map(|own| solve(own, Purpose::ComplementOf(&survival)))
            .transpose()?;
        let crossings = grid.total_length / grid.horizon * survival.segments.len() as f64;
        let cells = survival.segments.len() + grid.cells_below(grid.horizon) as usize;
        let with_matrices =
            grid.allows_matrices && matrices_pay(survival.series(), cells, grid.edges, crossings);
        let capacity = |size: usize| (12 * cells * size).min(TABLE_LIMIT / 64);
        let tables = CellTables {
            generators: Vec::with_capacity(capacity(2 * space.lanes())),
            tips: Vec::with_capacity(cells * tips.len()),
            matrices: Vec::with_capacity(capacity(if with_matrices { 2 * space.square() } else { 0 })),
            transfers: Vec::new(),
        };
        let mut flow = Self {
            space,
            survival,
            complement,
            cells: Vec::with_capacity(cells),
            sources: Vec::with_capacity(cells),
            tables,
            expansions: Expansions::default(),
            transfers: None,
            kinds: tips.len() / space.lanes(),
            first_cell: Vec::with_capacity(grid.buckets.count + 1),
            buckets: grid.buckets,
            accuracy: accuracy.shared_by(grid.edges as f64 + 0.05 * crossings),
        };
        vectorized!(space, { flow.cut(grid, with_matrices) })?;
        flow.transfers = with_matrices.then(|| Transfers::new(space, flow.cells.len(), grid.edges));
        vectorized!(space, { flow.fill(tips, workers) })?;
        Ok(flow)
    }

    #[inline(always)]
    pub fn locator(&self) -> Locator<'_> {
        Locator { cells: &self.cells, first_cell: &self.first_cell, buckets: self.buckets }
    }

    /// Without matrices: each cell, with the series of the shared tips in it.
    pub fn tip_series(&self) -> impl Iterator<Item = (&Cell, &[S::Lanes])> {
        self.cells.iter().map(|cell| (cell, &self.tables.tips[cell.tips.clone()]))
    }

    #[inline(always)]
    pub fn epoch(&self, cell: usize) -> usize {
        self.cells[cell].epoch
    }

    /// Whether these vectors are far enough from underflow.
    #[inline(always)]
    pub fn keeps(&self, vectors: &[S::Lanes]) -> bool {
        if self.accuracy.negligible == 0.0 {
            return is_in_range(self.space, vectors);
        }
        let mut kept = true;
        for vector in vectors.chunks_exact(self.space.lanes()) {
            kept &= is_in_range(self.space, &[self.space.splat(largest_magnitude(vector))]);
        }
        kept
    }

    #[inline(always)]
    pub fn keeps_bundles(&self, bundles: &[Packed<S>]) -> bool {
        if self.accuracy.negligible == 0.0 {
            is_in_range(Bundle(self.space), bundles)
        } else {
            self.keeps(parts::<S>(bundles))
        }
    }

    /// Whether the flow's own numbers are far enough from underflow.
    pub fn is_in_range(&self) -> bool {
        vectorized!(self.space, {
            let mut kept = self.keeps(&self.tables.transfers);
            for cell in &self.cells {
                kept &= self.keeps(&self.tables.tips[cell.tips.start..][..self.kinds * self.space.lanes()]);
            }
            kept |= self.accuracy.floor > 0.0;
            for Survival { segments, tables, structure, .. } in self.complement.iter().chain([&self.survival])
            {
                for segment in segments.iter().filter(|_| !structure.layout.is_mk()) {
                    kept &= self.keeps(self.space.vector(&tables.terms[segment.terms.clone()], 0));
                }
            }
            kept
        })
    }

    /// Divides each segment as finely as the nodes in it repay.
    #[inline(always)]
    fn cut(&mut self, grid: &Grid, with_matrices: bool) -> Result<()> {
        let (series, lanes) = (self.survival.series(), self.space.lanes());
        let mut norms = Vec::new();
        for (index, segment) in self.survival.segments.iter().enumerate() {
            let (below, above) = (grid.cells_below(segment.start), grid.cells_below(segment.end));
            // The direct action takes a step in each cell, so its cells should be longer than an edge.
            let most = if with_matrices {
                f64::MAX
            } else {
                (segment.end - segment.start) / (2.0 * grid.typical_length)
            };
            let count = ((above - below).min(most).round() as usize).max(1);
            let whole = segment.generator.parts(&self.survival.tables.generators);
            norms.clear();
            for coefficient in whole.0.chunks_exact(lanes) {
                norms.push(largest_magnitude(coefficient).to_f64());
            }
            let mut start = segment.start;
            for part in 1..=count {
                let wanted = below + (above - below) * part as f64 / count as f64;
                let end = if part == count { segment.end } else { grid.age_above(wanted).min(segment.end) };
                if end <= start && segment.pulse.is_none() {
                    continue;
                }
                let cell = Cell {
                    start,
                    end,
                    per_width: 1.0 / (end - start),
                    epoch: segment.epoch,
                    ..Cell::default()
                };
                let mut generator = Generator { start: self.tables.generators.len(), diagonal: 0, bands: 0 };
                if segment.pulse.is_none() {
                    let powers = self.powers_needed(segment, &norms, end - start);
                    generator.diagonal = powers * lanes;
                    generator.bands = segment.generator.bands.min((powers + 1) * series.band_size());
                    series.restrict(whole, window(segment, &cell), generator, &mut self.tables.generators);
                }
                let stop = Stop::within(self.accuracy, self.survival.powers(segment.epoch) + 1);
                let reached = grid.buckets.of(end).min(grid.buckets.count - 1) + 1;
                self.first_cell.resize(reached, self.cells.len() as u32);
                let norm = segment.norm * (end - start) / (segment.end - segment.start);
                self.sources.push(Source { segment: index, norm, pulse: segment.pulse, generator, stop });
                self.cells.push(cell);
                start = end;
            }
            check_size::<S>(self.tables.generators.len())?;
        }
        self.first_cell.resize(grid.buckets.count + 1, self.cells.len() as u32 - 1);
        Ok(())
    }

    /// How many coefficients of a segment's generator matter within a cell of this width.
    #[inline(always)]
    fn powers_needed(&self, segment: &Segment, norms: &[f64], width: f64) -> usize {
        let survival = &self.survival;
        let births =
            survival.slot(&survival.tables.rates[survival.epochs[segment.epoch].clone()], Slot::Birth);
        let splits = largest_magnitude(births).to_f64() * width;
        let share = width / (segment.end - segment.start);
        // A coefficient can be 0 where its derivative is not, as when no lineage dies.
        let (mut needed, mut shrinkage, mut sensitivity) = (survival.powers(segment.epoch), share, 1.0);
        for (power, norm) in norms.iter().enumerate() {
            if norm * shrinkage > 0.1 * self.accuracy.tolerance
                || sensitivity > 100.0 * self.accuracy.tolerance
            {
                needed = needed.max(power + 1);
            }
            shrinkage *= (1.3 * share).min(1.0);
            sensitivity *= splits.min(segment.norm * share) / (power + 1) as f64;
        }
        needed
    }

    pub fn blank_gradient(&self) -> FlowGradient<S> {
        let blank = |table: &Vec<S::Lanes>| vec![self.space.zero(); table.len()];
        let cells = &self.tables;
        FlowGradient {
            survival: self.survival.blank_gradient(),
            complement: self.complement.as_ref().map(Survival::blank_gradient),
            cells: CellTables {
                generators: blank(&cells.generators),
                tips: blank(&cells.tips),
                matrices: blank(&cells.matrices),
                transfers: blank(&cells.transfers),
            },
            tip_sums: vec![self.space.zero(); self.transfers.map_or(0, |_| TIP_SUMS * cells.tips.len())],
        }
    }
}

#[inline(always)]
pub(super) fn window(segment: &Segment, cell: &Cell) -> Window {
    let width = segment.end - segment.start;
    Window::of_rate((cell.start - segment.start) / width, (cell.end - cell.start) / width)
}

/// Whether matrices are faster than the direct action on every edge, counting operations on vectors.
fn matrices_pay<S: Space>(series: Series<S>, cells: usize, edges: usize, crossings: f64) -> bool {
    const TERMS: f64 = 12.0;
    let (space, levels) = (series.space, (cells as f64).log2());
    let (width, cells, edges) = (space.width() as f64, cells as f64, edges as f64);
    let fits = (4.0 * TERMS).max(levels + 2.0) * cells * width * width < TABLE_LIMIT as f64;
    let one_series = TERMS * (TERMS / 2.0 + width);
    let with_matrices = cells * width * (2.0 * one_series + levels * width) + edges * 2.0 * TERMS * width;
    let without = (edges + crossings) * (one_series + TERMS * TERMS / 2.0);
    series.pattern.is_dense::<S>() && fits && (S::SMALL || with_matrices < without)
}
