//! Cutting the ages into cells, and the polynomials that each cell holds.

use std::ops::Range;

use super::series::{Generator, Length, Series, Stop};
use super::structure::Slot;
use super::survival::{Segment, SurvivalTables, TABLE_LIMIT, check_size};
use super::transfers::Transfers;
use super::{Accuracy, Grid, Structure, Survival};
use crate::error::Result;
use crate::process::Process;
use crate::vector::algebra::{
    Window, add, add_multiple, add_outer, identity, is_in_range, largest_magnitude, multiply, transpose,
};
use crate::vector::{Real, Space, vectorized};
use crate::workers::Workers;

/// Where a series is in its table, counted in `Lanes`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Terms {
    start: u32,
    needed: u32,
    all: u32,
}

impl Terms {
    #[inline(always)]
    fn new(start: usize, size: usize, length: Length) -> Self {
        let end = |terms: usize| (start + terms * size) as u32;
        Self { start: start as u32, needed: end(length.needed), all: end(length.all) }
    }

    /// The terms that are enough for one edge. Whole cells take all, since an edge may cross many.
    #[inline(always)]
    pub fn needed(self) -> Range<usize> {
        self.start as usize..self.needed as usize
    }

    #[inline(always)]
    fn all(self) -> Range<usize> {
        self.start as usize..self.all as usize
    }
}

/// What an edge needs of a cell, in one cache line.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub struct Cell {
    pub start: f64,
    pub end: f64,
    pub per_width: f64,
    pub rise: Terms,
    pub fall: Terms,
    /// The vectors of the shared kinds of tips, carried up from the present, side by side.
    pub tips: Terms,
    pub epoch: u32,
}

/// What a cell was made from.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    segment: usize,
    pub pulse: Option<usize>,
    /// In units of the cell's width.
    pub generator: Generator,
    /// When the direct action has enough terms in this cell.
    pub stop: Stop,
}

/// The numbers of the cells, or the derivatives for them.
#[derive(Clone)]
pub struct CellTables<L> {
    pub generators: Vec<L>,
    pub tips: Vec<L>,
    pub rise: Vec<L>,
    pub fall: Vec<L>,
    pub transfers: Vec<L>,
}

pub struct Flow<'a, S: Space> {
    pub space: S,
    pub survival: Survival<'a, S>,
    pub(super) cells: Vec<Cell>,
    pub(super) sources: Vec<Source>,
    pub(super) tables: CellTables<S::Lanes>,
    /// Absent where every edge takes the direct action.
    pub(super) transfers: Option<Transfers>,
    pub(super) kinds: usize,
    /// By bucket, the youngest cell that reaches it.
    first_cell: Vec<u32>,
    accuracy: Accuracy,
}

/// The matrices of a flow, transposed for the way back from the root.
pub struct Reversed<L> {
    pub(super) rise: Vec<L>,
    pub(super) fall: Vec<L>,
    pub(super) transfers: Vec<L>,
}

/// Derivatives for all the numbers of a flow. That for a fall is transposed.
pub struct FlowGradient<S: Space> {
    pub survival: SurvivalTables<S>,
    pub(super) cells: CellTables<S::Lanes>,
}

impl<S: Space> FlowGradient<S> {
    fn tables(&mut self) -> [&mut Vec<S::Lanes>; 8] {
        let SurvivalTables { rates, terms, generators: slopes, .. } = &mut self.survival;
        let CellTables { generators, tips, rise, fall, transfers } = &mut self.cells;
        [rates, terms, slopes, generators, tips, rise, fall, transfers]
    }

    pub fn absorb(&mut self, space: S, mut other: Self) {
        vectorized!(space, {
            for (sum, term) in self.tables().into_iter().zip(other.tables()) {
                add(sum, term);
            }
        });
        for (sum, term) in self.survival.constants.iter_mut().zip(other.survival.constants) {
            *sum += term;
        }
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
        let survival = Survival::solve(space, structure, process, grid.horizon, per_step, workers)?;
        let crossings = grid.total_length / grid.horizon * survival.segments.len() as f64;
        let cells = survival.segments.len() + grid.cells_below(grid.horizon) as usize;
        let with_matrices =
            grid.allows_matrices && matrices_pay(survival.series(), cells, grid.edges, crossings);
        let room = |size: usize| Vec::with_capacity((16 * cells * size).min(TABLE_LIMIT / 64));
        let square = if with_matrices { space.square() } else { 0 };
        let (generators, rise, fall) = (room(2 * space.lanes()), room(square), room(square));
        let mut flow = Self {
            space,
            survival,
            cells: Vec::with_capacity(cells),
            sources: Vec::with_capacity(cells),
            tables: CellTables { generators, tips: room(tips.len()), rise, fall, transfers: Vec::new() },
            transfers: None,
            kinds: tips.len() / space.lanes(),
            first_cell: Vec::with_capacity(grid.buckets + 1),
            accuracy: accuracy.shared_by(grid.edges as f64 + 0.05 * crossings),
        };
        vectorized!(space, { flow.cut(grid, with_matrices) })?;
        flow.transfers = with_matrices.then(|| Transfers::new(flow.cells.len()));
        vectorized!(space, { flow.fill(tips, workers) })?;
        Ok(flow)
    }

    /// The cell that holds an age.
    #[inline(always)]
    pub fn locate(&self, age: f64, bucket: u16) -> usize {
        let mut cell = self.first_cell[bucket as usize] as usize;
        cell += usize::from(self.cells[cell].end <= age);
        if self.cells[cell].end <= age {
            let candidates = &self.cells[cell..self.first_cell[bucket as usize + 1] as usize];
            cell += candidates.partition_point(|cell| cell.end <= age);
        }
        cell
    }

    #[inline(always)]
    pub fn epoch(&self, cell: usize) -> usize {
        self.cells[cell].epoch as usize
    }

    /// Whether these vectors are far enough from underflow.
    #[inline(always)]
    pub fn keeps(&self, vectors: &[S::Lanes]) -> bool {
        if self.accuracy.negligible == 0.0 {
            return is_in_range(self.space, vectors);
        }
        let mut vectors = vectors.chunks_exact(self.space.lanes());
        vectors.all(|vector| largest_magnitude(vector) >= S::Real::SMALLEST_SAFE.into())
    }

    /// Whether the flow's own numbers are far enough from underflow.
    pub fn is_in_range(&self) -> bool {
        let Survival { segments, tables, structure, .. } = &self.survival;
        vectorized!(self.space, {
            let mut kept = self.keeps(&self.tables.transfers);
            for cell in &self.cells {
                kept &= self.keeps(&self.tables.tips[cell.tips.all()][..self.kinds * self.space.lanes()]);
            }
            for segment in segments.iter().filter(|_| !structure.layout.is_mk()) {
                kept &= self.keeps(self.space.vector(&tables.terms[segment.terms.clone()], 0));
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
                    epoch: segment.epoch as u32,
                    ..Cell::default()
                };
                let mut generator = Generator { start: self.tables.generators.len(), diagonal: 0, bands: 0 };
                if segment.pulse.is_none() {
                    let powers = self.powers_needed(segment, &norms, end - start);
                    generator.diagonal = powers * lanes;
                    generator.bands = segment.generator.bands.min((powers + 1) * series.band_size());
                    series.restrict(whole, window(segment, &cell), generator, &mut self.tables.generators);
                }
                let Accuracy { tolerance, negligible } = self.accuracy;
                let stop =
                    Stop::Within { tolerance, negligible, at_least: self.survival.powers(segment.epoch) + 1 };
                let reached = grid.bucket(end).min(grid.buckets - 1) + 1;
                self.first_cell.resize(reached, self.cells.len() as u32);
                self.sources.push(Source { segment: index, pulse: segment.pulse, generator, stop });
                self.cells.push(cell);
                start = end;
            }
            check_size::<S>(self.tables.generators.len())?;
        }
        self.first_cell.resize(grid.buckets + 1, self.cells.len() as u32 - 1);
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

    #[inline(always)]
    fn fill(&mut self, tips: &[S::Lanes], workers: &Workers) -> Result<()> {
        let (space, series) = (self.space, self.survival.series());
        let mut tips = tips.to_vec();
        let mut room = Vec::new();
        let mut unit = Vec::new();
        if let Some(transfers) = self.transfers {
            self.tables.transfers = transfers.blank(space);
            unit = identity(space);
        }
        let mut matrix = unit.clone();
        for index in 0..self.cells.len() {
            let (Source { pulse, generator, stop, .. }, first_tip) =
                (self.sources[index], self.tables.tips.len());
            let mut length = Length { all: 1, needed: 1 };
            if let Some(pulse) = pulse {
                self.tables.tips.extend_from_slice(&tips);
                for (kind, older) in tips.chunks_exact_mut(space.lanes()).enumerate() {
                    self.survival.cross(pulse, space.vector(&self.tables.tips[first_tip..], kind), older);
                }
                for (younger, older) in
                    unit.chunks_exact(space.lanes()).zip(matrix.chunks_exact_mut(space.lanes()))
                {
                    self.survival.cross(pulse, younger, older);
                }
            } else if self.transfers.is_some() {
                length = self.fill_matrices(index, &unit, &mut matrix, &mut room);
                self.raise_tips(index, &matrix, &mut tips);
            } else if self.kinds > 0 {
                let generator = generator.parts(&self.tables.generators);
                length = series.expand::<1>(generator, stop, (&mut tips, self.kinds), &mut self.tables.tips);
            }
            self.cells[index].tips = Terms::new(first_tip, tips.len(), length);
            if let Some(transfers) = self.transfers {
                space.matrix_mut(&mut self.tables.transfers, transfers.whole(index)).copy_from_slice(&matrix);
            }
            if index % 16 == 15 {
                workers.check()?;
                check_size::<S>(self.tables.tips.len().max(self.tables.rise.len()))?;
            }
        }
        if let Some(transfers) = self.transfers {
            transfers.fill(space, &mut self.tables.transfers);
        }
        Ok(())
    }

    /// Writes the transpose of a cell's generator, running from its older end, to `room`.
    #[inline(always)]
    fn reverse_generator(&self, cell: usize, room: &mut Vec<S::Lanes>) -> Generator {
        let generator = self.sources[cell].generator;
        let reversed = Generator { start: 0, ..generator };
        self.survival.series().restrict(generator.parts(&self.tables.generators), BACKWARDS, reversed, room);
        transpose(self.space, reversed.parts_mut(room).1);
        reversed
    }

    /// Expands the fall and the rise of a cell, and leaves the flow over all of it in `whole`.
    #[inline(always)]
    fn fill_matrices(
        &mut self,
        index: usize,
        unit: &[S::Lanes],
        whole: &mut [S::Lanes],
        room: &mut Vec<S::Lanes>,
    ) -> Length {
        let (space, series) = (self.space, self.survival.series());
        let reversed = self.reverse_generator(index, room);
        let (cell, source) = (&mut self.cells[index], &mut self.sources[index]);
        let CellTables { generators, rise, fall, .. } = &mut self.tables;
        let (mut length, mut needed) = (Length::default(), 0);
        let both = [
            (reversed.parts(room), &mut *fall, &mut cell.fall),
            (source.generator.parts(generators), rise, &mut cell.rise),
        ];
        for (generator, table, terms) in both {
            let start = table.len();
            whole.copy_from_slice(unit);
            length = if space.width() == 2 {
                series.expand::<2>(generator, source.stop, (whole, space.width()), table)
            } else {
                series.expand::<4>(generator, source.stop, (whole, space.width()), table)
            };
            *terms = Terms::new(start, space.square(), length);
            needed = needed.max(length.needed);
        }
        transpose(space, &mut fall[cell.fall.all()]);
        source.stop = Stop::After(needed);
        Length { all: length.needed, ..length }
    }

    #[inline(always)]
    fn raise_tips(&mut self, index: usize, whole: &[S::Lanes], tips: &mut [S::Lanes]) {
        let space = self.space;
        let rise = &self.tables.rise[self.cells[index].rise.needed()];
        let start = self.tables.tips.len();
        self.tables.tips.resize(start + rise.len() / space.square() * tips.len(), space.zero());
        let terms = &mut self.tables.tips[start..];
        for (power, matrix) in rise.chunks_exact(space.square()).enumerate() {
            for (kind, tip) in tips.chunks_exact(space.lanes()).enumerate() {
                multiply(space, matrix, tip, space.vector_mut(terms, power * self.kinds + kind));
            }
        }
        for (kind, tip) in tips.chunks_exact_mut(space.lanes()).enumerate() {
            multiply(space, whole, space.vector(terms, kind), tip);
        }
    }

    pub fn reversed(&self) -> Reversed<S::Lanes> {
        let transposed = |matrices: &Vec<S::Lanes>| {
            let mut matrices = matrices.clone();
            vectorized!(self.space, { transpose(self.space, &mut matrices) });
            matrices
        };
        let CellTables { rise, fall, transfers, .. } = &self.tables;
        Reversed { rise: transposed(rise), fall: transposed(fall), transfers: transposed(transfers) }
    }

    pub fn blank_gradient(&self) -> FlowGradient<S> {
        let blank = |table: &Vec<S::Lanes>| vec![self.space.zero(); table.len()];
        let (survival, cells) = (&self.survival.tables, &self.tables);
        FlowGradient {
            survival: SurvivalTables {
                rates: blank(&survival.rates),
                terms: blank(&survival.terms),
                generators: blank(&survival.generators),
                constants: vec![0.0.into(); survival.constants.len()],
            },
            cells: CellTables {
                generators: blank(&cells.generators),
                tips: blank(&cells.tips),
                rise: blank(&cells.rise),
                fall: blank(&cells.fall),
                transfers: blank(&cells.transfers),
            },
        }
    }

    /// Runs the making of the cells backwards, and returns the derivatives for the shared tips.
    pub fn fill_back(&self, reversed: &Reversed<S::Lanes>, bar: &mut FlowGradient<S>) -> Vec<S::Lanes> {
        let (space, series) = (self.space, self.survival.series());
        let mut tips_bar = space.zeros(self.kinds);
        let mut rooms = [Vec::new(), Vec::new(), Vec::new()];
        vectorized!(space, {
            if let Some(transfers) = self.transfers {
                transfers.fill_back(
                    space,
                    &self.tables.transfers,
                    &reversed.transfers,
                    &mut bar.cells.transfers,
                );
            }
            for (index, (cell, source)) in self.cells.iter().zip(&self.sources).enumerate().rev() {
                let tips = &self.tables.tips[cell.tips.all()];
                if let Some(pulse) = source.pulse {
                    self.cross_back(index, pulse, &mut tips_bar, bar);
                    continue;
                }
                if let Some(transfers) = self.transfers {
                    self.raise_tips_back(
                        cell,
                        transfers.whole(index),
                        reversed,
                        &mut tips_bar,
                        &mut bar.cells,
                    );
                    self.fill_matrices_back(
                        index,
                        transfers.whole(index),
                        reversed,
                        &mut rooms,
                        &mut bar.cells,
                    );
                } else if self.kinds > 0 {
                    series.expand_back(
                        source.generator.parts(&self.tables.generators),
                        source.generator.parts_mut(&mut bar.cells.generators),
                        (&mut tips_bar, self.kinds),
                        (tips, &mut bar.cells.tips[cell.tips.all()]),
                    );
                }
                let segment = &self.survival.segments[source.segment];
                let whole_bar = segment.generator.parts_mut(&mut bar.survival.generators);
                series.restrict_back(
                    whole_bar,
                    window(segment, cell),
                    source.generator.parts_mut(&mut bar.cells.generators),
                );
            }
        });
        tips_bar
    }

    fn cross_back(&self, index: usize, pulse: usize, tips_bar: &mut [S::Lanes], bar: &mut FlowGradient<S>) {
        let (space, lanes) = (self.space, self.space.lanes());
        let tips = self.tables.tips[self.cells[index].tips.all()].chunks(lanes);
        for (younger, value_bar) in tips.zip(tips_bar.chunks_mut(lanes)) {
            self.survival.cross_back(pulse, younger, value_bar, &mut bar.survival.constants);
        }
        if let Some(transfers) = self.transfers {
            let whole_bar = space.matrix_mut(&mut bar.cells.transfers, transfers.whole(index));
            for (younger, value_bar) in identity(space).chunks(lanes).zip(whole_bar.chunks_mut(lanes)) {
                self.survival.cross_back(pulse, younger, value_bar, &mut bar.survival.constants);
            }
        }
    }

    #[inline(always)]
    fn raise_tips_back(
        &self,
        cell: &Cell,
        whole: usize,
        reversed: &Reversed<S::Lanes>,
        tips_bar: &mut [S::Lanes],
        bar: &mut CellTables<S::Lanes>,
    ) {
        let space = self.space;
        let (tips, terms_bar) = (&self.tables.tips[cell.tips.all()], &mut bar.tips[cell.tips.all()]);
        let (rise, rise_bar) = (&reversed.rise[cell.rise.needed()], &mut bar.rise[cell.rise.needed()]);
        for (kind, tip_bar) in tips_bar.chunks_exact_mut(space.lanes()).enumerate() {
            let tip = space.vector(tips, kind);
            add_outer(space, space.matrix_mut(&mut bar.transfers, whole), tip_bar, tip);
            add_multiple(
                space,
                space.matrix(&reversed.transfers, whole),
                tip_bar,
                space.vector_mut(terms_bar, kind),
            );
            tip_bar.copy_from_slice(space.vector(terms_bar, kind));
            for power in 1..rise.len() / space.square() {
                let term_bar = space.vector(terms_bar, power * self.kinds + kind);
                add_outer(space, space.matrix_mut(rise_bar, power), term_bar, tip);
                add_multiple(space, space.matrix(rise, power), term_bar, tip_bar);
            }
        }
    }

    #[inline(always)]
    fn fill_matrices_back(
        &self,
        index: usize,
        whole: usize,
        reversed: &Reversed<S::Lanes>,
        [room, room_bar, sum_bar]: &mut [Vec<S::Lanes>; 3],
        bar: &mut CellTables<S::Lanes>,
    ) {
        let (space, series) = (self.space, self.survival.series());
        let (cell, generator) = (&self.cells[index], self.sources[index].generator);
        series.expand_back(
            generator.parts(&self.tables.generators),
            generator.parts_mut(&mut bar.generators),
            (space.matrix_mut(&mut bar.transfers, whole), space.width()),
            (&self.tables.rise[cell.rise.all()], &mut bar.rise[cell.rise.all()]),
        );
        let backwards = self.reverse_generator(index, room);
        room_bar.clear();
        room_bar.resize(room.len(), space.zero());
        sum_bar.clear();
        sum_bar.resize(space.square(), space.zero());
        let terms = (&reversed.fall[cell.fall.needed()], &mut bar.fall[cell.fall.needed()]);
        series.expand_back(
            backwards.parts(room),
            backwards.parts_mut(room_bar),
            (sum_bar, space.width()),
            terms,
        );
        transpose(space, backwards.parts_mut(room_bar).1);
        series.restrict_back(
            generator.parts_mut(&mut bar.generators),
            BACKWARDS,
            backwards.parts_mut(room_bar),
        );
    }
}

pub(super) const BACKWARDS: Window = Window { start: 1.0, length: -1.0, factor: 1.0 };

#[inline(always)]
fn window(segment: &Segment, cell: &Cell) -> Window {
    let width = segment.end - segment.start;
    Window::of_rate((cell.start - segment.start) / width, (cell.end - cell.start) / width)
}

/// Whether matrices are faster than the direct action on every edge, counting operations on vectors.
fn matrices_pay<S: Space>(series: Series<S>, cells: usize, edges: usize, crossings: f64) -> bool {
    const TERMS: f64 = 12.0;
    let (space, levels) = (series.space, (cells as f64).log2());
    let (width, cells, edges) = (space.width() as f64, cells as f64, edges as f64);
    let fits = (2.0 * TERMS).max(levels + 2.0) * cells * width * width < TABLE_LIMIT as f64;
    let one_series = TERMS * (TERMS / 2.0 + width);
    let with_matrices = cells * width * (2.0 * one_series + levels * width) + edges * 2.0 * TERMS * width;
    let without = (edges + crossings) * (one_series + TERMS * TERMS / 2.0);
    series.pattern.is_dense::<S>() && fits && (S::SMALL || with_matrices < without)
}
