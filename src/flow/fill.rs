//! Working out what each cell holds: its rise and fall, the flow over all of it, and the shared tips.

use super::cells::{BACKWARDS, TIP_SUMS, window};
use super::series::{Generator, Stop};
use super::survival::check_size;
use super::{Flow, FlowGradient};
use crate::error::Result;
use crate::vector::algebra::{add, add_outer, add_transposed, append, identity, multiply, transpose};
use crate::vector::{Space, vectorized};
use crate::workers::Workers;

/// Room for the work on one cell.
struct Rooms<L> {
    generator: Vec<L>,
    generator_bar: Vec<L>,
    /// The series of the rise, and that of the fall's transpose.
    terms: [Vec<L>; 2],
    terms_bar: [Vec<L>; 2],
    whole: Vec<L>,
}

impl<L: Copy> Rooms<L> {
    fn new(whole: Vec<L>) -> Self {
        let empty = Vec::new;
        Self {
            generator: empty(),
            generator_bar: empty(),
            terms: [empty(), empty()],
            terms_bar: [empty(), empty()],
            whole,
        }
    }
}

impl<S: Space> Flow<'_, S> {
    #[inline(always)]
    pub(super) fn fill(&mut self, tips: &[S::Lanes], workers: &Workers) -> Result<()> {
        let (space, series, lanes) = (self.space, self.survival.series(), self.space.lanes());
        let (mut tips, mut unit) = (tips.to_vec(), Vec::new());
        if let Some(transfers) = self.transfers {
            self.tables.transfers = transfers.blank(space);
            unit = identity(space);
        }
        let mut rooms = Rooms::new(unit.clone());
        for index in 0..self.cells.len() {
            let (source, first_tip) = (self.sources[index], self.tables.tips.len());
            if let Some(transfers) = self.transfers {
                if let Some(pulse) = source.pulse {
                    for (younger, older) in unit.chunks_exact(lanes).zip(rooms.whole.chunks_exact_mut(lanes))
                    {
                        self.survival.cross(pulse, younger, older);
                    }
                } else {
                    self.fill_matrices(index, &unit, &mut rooms);
                }
                let whole = space.matrix(&rooms.whole, 0);
                space.matrix_mut(&mut self.tables.transfers, transfers.over(index)).copy_from_slice(whole);
                self.tables.tips.extend_from_slice(&tips);
                for (kind, older) in tips.chunks_exact_mut(lanes).enumerate() {
                    multiply(space, whole, space.vector(&self.tables.tips[first_tip..], kind), older);
                }
            } else if let Some(pulse) = source.pulse {
                self.tables.tips.extend_from_slice(&tips);
                for (kind, older) in tips.chunks_exact_mut(lanes).enumerate() {
                    self.survival.cross(pulse, space.vector(&self.tables.tips[first_tip..], kind), older);
                }
            } else if self.kinds > 0 {
                let (generator, stop) = (
                    source.generator.parts(&self.tables.generators),
                    source.stop.for_any_vector(source.norm),
                );
                series.expand::<1>(generator, stop, (&mut tips, self.kinds), &mut self.tables.tips);
            }
            self.cells[index].tips = first_tip..self.tables.tips.len();
            if index % 64 == 63 || !S::SMALL {
                workers.check()?;
                check_size::<S>(self.tables.tips.len().max(self.tables.matrices.len()))?;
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

    /// Expands the fall and the rise of a cell, and leaves the flow over all of it in `rooms.whole`.
    #[inline(always)]
    fn fill_matrices(&mut self, index: usize, unit: &[S::Lanes], rooms: &mut Rooms<S::Lanes>) {
        let (space, series, source) = (self.space, self.survival.series(), self.sources[index]);
        let reversed = self.reverse_generator(index, &mut rooms.generator);
        let generators = [source.generator.parts(&self.tables.generators), reversed.parts(&rooms.generator)];
        let (mut needed, whole) = (0, space.matrix_mut(&mut rooms.whole, 0));
        for (generator, terms) in generators.into_iter().zip(&mut rooms.terms).rev() {
            terms.clear();
            whole.copy_from_slice(space.matrix(unit, 0));
            let length = if space.width() == 2 {
                series.expand::<2>(generator, source.stop, (whole, space.width()), terms)
            } else {
                series.expand::<4>(generator, source.stop, (whole, space.width()), terms)
            };
            needed = length.needed.max(needed);
        }
        // The whole cell took all terms, since an edge may cross many cells. Fewer do for its two ends.
        let (count, first) = (needed, self.tables.matrices.len());
        for terms in &mut rooms.terms {
            terms.resize(count * space.square(), space.zero());
        }
        transpose(space, &mut rooms.terms[1]);
        for power in 0..count {
            for terms in &rooms.terms {
                let coefficient = space.matrix(terms, power);
                append(&mut self.tables.matrices, space.square(), |lane| coefficient[lane]);
            }
        }
        self.cells[index].matrices = first..self.tables.matrices.len();
        self.sources[index].stop = Stop::After(needed);
    }

    /// The inverse of how `fill_matrices` interleaves its two series.
    #[inline(always)]
    fn separate(&self, polynomial: &[S::Lanes], terms: &mut [Vec<S::Lanes>; 2]) {
        let space = self.space;
        terms.iter_mut().for_each(Vec::clear);
        for (index, coefficient) in polynomial.chunks_exact(space.square()).enumerate() {
            append(&mut terms[index % 2], space.square(), |lane| coefficient[lane]);
        }
        transpose(space, &mut terms[1]);
    }

    /// Runs the making of the cells backwards, and returns the derivatives for the shared tips.
    pub fn fill_back(&self, bar: &mut FlowGradient<S>) -> Vec<S::Lanes> {
        let (space, series, lanes) = (self.space, self.survival.series(), self.space.lanes());
        let mut tips_bar = space.zeros(self.kinds);
        let mut rooms = Rooms::new(space.zeros(self.transfers.map_or(0, |_| space.width())));
        vectorized!(space, {
            for (index, sum) in bar.tip_sums.chunks_exact(lanes).enumerate() {
                add(space.vector_mut(&mut bar.cells.tips, index / TIP_SUMS), sum);
            }
            if let Some(transfers) = self.transfers {
                transfers.fill_back(space, &self.tables.transfers, &mut bar.cells.transfers);
            }
            for (index, (cell, source)) in self.cells.iter().zip(&self.sources).enumerate().rev() {
                let (tips, terms_bar) =
                    (&self.tables.tips[cell.tips.clone()], &mut bar.cells.tips[cell.tips.clone()]);
                if let Some(transfers) = self.transfers {
                    let whole = space.matrix(&self.tables.transfers, transfers.over(index));
                    let whole_bar = space.matrix_mut(&mut bar.cells.transfers, transfers.over(index));
                    for (kind, older_bar) in tips_bar.chunks_exact(lanes).enumerate() {
                        add_outer(space, whole_bar, older_bar, space.vector(tips, kind));
                        add_transposed(space, whole, older_bar, space.vector_mut(terms_bar, kind));
                    }
                    tips_bar.copy_from_slice(terms_bar);
                    match source.pulse {
                        Some(pulse) => self.cross_all_back(
                            pulse,
                            &identity(space),
                            whole_bar,
                            &mut bar.survival.constants,
                        ),
                        None => self.fill_matrices_back(index, transfers.over(index), &mut rooms, bar),
                    }
                } else if let Some(pulse) = source.pulse {
                    self.cross_all_back(pulse, tips, &mut tips_bar, &mut bar.survival.constants);
                } else if self.kinds > 0 {
                    series.expand_back(
                        source.generator.parts(&self.tables.generators),
                        source.generator.parts_mut(&mut bar.cells.generators),
                        (&mut tips_bar, self.kinds),
                        (tips, terms_bar),
                    );
                }
                if source.pulse.is_none() {
                    let segment = &self.survival.segments[source.segment];
                    let whole_bar = segment.generator.parts_mut(&mut bar.survival.generators);
                    series.restrict_back(
                        whole_bar,
                        window(segment, cell),
                        source.generator.parts_mut(&mut bar.cells.generators),
                    );
                }
            }
        });
        tips_bar
    }

    fn cross_all_back(
        &self,
        pulse: usize,
        younger: &[S::Lanes],
        values_bar: &mut [S::Lanes],
        constants_bar: &mut [S::Real],
    ) {
        let lanes = self.space.lanes();
        for (younger, value_bar) in younger.chunks(lanes).zip(values_bar.chunks_mut(lanes)) {
            self.survival.cross_back(pulse, younger, value_bar, constants_bar);
        }
    }

    #[inline(always)]
    fn fill_matrices_back(
        &self,
        index: usize,
        whole: usize,
        rooms: &mut Rooms<S::Lanes>,
        bar: &mut FlowGradient<S>,
    ) {
        let (space, series, bar) = (self.space, self.survival.series(), &mut bar.cells);
        let (range, generator) = (self.cells[index].matrices.clone(), self.sources[index].generator);
        self.separate(&self.tables.matrices[range.clone()], &mut rooms.terms);
        self.separate(&bar.matrices[range], &mut rooms.terms_bar);
        let reversed = self.reverse_generator(index, &mut rooms.generator);
        rooms.generator_bar.clear();
        rooms.generator_bar.resize(rooms.generator.len(), space.zero());
        rooms.whole.fill(space.zero());
        let sides = [
            (
                generator.parts(&self.tables.generators),
                generator.parts_mut(&mut bar.generators),
                space.matrix_mut(&mut bar.transfers, whole),
            ),
            (
                reversed.parts(&rooms.generator),
                reversed.parts_mut(&mut rooms.generator_bar),
                &mut rooms.whole[..],
            ),
        ];
        for (side, (generator, generator_bar, sum_bar)) in sides.into_iter().enumerate() {
            let terms = (&rooms.terms[side][..], &mut rooms.terms_bar[side][..]);
            series.expand_back(generator, generator_bar, (sum_bar, space.width()), terms);
        }
        transpose(space, reversed.parts_mut(&mut rooms.generator_bar).1);
        series.restrict_back(
            generator.parts_mut(&mut bar.generators),
            BACKWARDS,
            reversed.parts_mut(&mut rooms.generator_bar),
        );
    }
}
