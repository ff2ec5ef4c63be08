//! Working out the rise and the fall of each cell, for a [`Bundle`] of neighbouring cells at a time.
//!
//! The fall's transpose solves the same equation as the rise, with the generator transposed and run backwards.

use std::ops::Range;

use super::Flow;
use super::cells::CellTables;
use super::economy::Economy;
use super::series::{Generator, Series, Stop};
use super::survival::check_size;
use super::transfers::Transfers;
use crate::error::Result;
use crate::vector::algebra::{Window, append, identity, transpose};
use crate::vector::{Bundle, Packed, Space};
use crate::workers::Workers;

/// The error of a shortened polynomial is everywhere near its bound, where a series has it only at the end.
const ECONOMY_SHARE: f64 = 0.2;

/// The series of a bundle of cells: that of the rise, and that of the fall's transpose.
struct Expansion {
    cells: Range<usize>,
    generators: [Generator; 2],
    terms: [Range<usize>; 2],
}

/// What the polynomials of the cells were made from.
pub struct Expansions<S: Space> {
    bundles: Vec<Expansion>,
    generators: Vec<Packed<S>>,
    terms: Vec<Packed<S>>,
}

impl<S: Space> Default for Expansions<S> {
    fn default() -> Self {
        Self { bundles: Vec::new(), generators: Vec::new(), terms: Vec::new() }
    }
}

impl<'a, S: Space> Flow<'a, S> {
    #[inline(always)]
    fn bundled_series(&self) -> Series<'a, Bundle<S>> {
        Series { space: Bundle(self.space), pattern: &self.survival.structure.pattern }
    }

    /// Gives each cell its polynomials, and the table of transfers the flow over it.
    #[inline(always)]
    pub(super) fn expand_cells(&mut self, transfers: Transfers, workers: &Workers) -> Result<()> {
        let (space, bundle, square) = (self.space, Bundle(self.space), self.space.square());
        let unit: Vec<_> = identity(space).into_iter().map(|lanes| bundle.repeated(lanes)).collect();
        let (mut whole, mut polynomial, mut room) = (unit.clone(), Vec::new(), unit.repeat(2));
        let bundles = Bundle::<S>::needed(self.cells.len());
        self.expansions.generators.reserve(2 * (self.tables.generators.len() / Bundle::<S>::SIZE + 32));
        self.expansions.terms.reserve(2 * 16 * square * (bundles + 1).min(64));
        for index in 0..bundles {
            let cells = index * Bundle::<S>::SIZE..self.cells.len().min((index + 1) * Bundle::<S>::SIZE);
            let expansion = self.expand(cells.clone(), &unit, &mut whole);
            let count = expansion.terms[0].len() / square;
            polynomial.clear();
            for power in 0..count {
                for terms in &expansion.terms {
                    let term = bundle.matrix(&self.expansions.terms[terms.start..], power);
                    append(&mut polynomial, square, |lane| term[lane]);
                }
            }
            let tolerance = ECONOMY_SHARE * self.accuracy.tolerance;
            let length = Economy(bundle).shorten(&mut polynomial, tolerance, &mut room);
            for (part, cell) in cells.enumerate() {
                let (over, start) = (transfers.over(cell), self.tables.matrices.len());
                let over = space.matrix_mut(&mut self.tables.transfers, over);
                over.fill(space.zero());
                bundle.add_part(over, &whole, part);
                append(&mut self.tables.matrices, length, |_| space.zero());
                bundle.add_part(&mut self.tables.matrices[start..], &polynomial, part);
                transpose_falls(space, &mut self.tables.matrices[start..]);
                (self.cells[cell].matrices, self.sources[cell].stop) =
                    (start..start + length, Stop::After(count));
            }
            self.expansions.bundles.push(expansion);
            if index % 64 == 63 || !S::SMALL {
                workers.check()?;
                let Expansions { generators, terms, .. } = &self.expansions;
                check_size::<Bundle<S>>(generators.len() + terms.len())?;
            }
        }
        Ok(())
    }

    /// Leaves the flow over each of the cells in `whole`.
    #[inline(always)]
    fn expand(&mut self, cells: Range<usize>, unit: &[Packed<S>], whole: &mut [Packed<S>]) -> Expansion {
        let (bundle, series, generators) =
            (Bundle(self.space), self.bundled_series(), self.pack(cells.clone()));
        let Expansions { generators: list, terms, .. } = &mut self.expansions;
        let powers = self.cells[cells.clone()].iter().map(|cell| self.survival.powers(cell.epoch));
        let stop = Stop::within(self.accuracy, powers.fold(0, usize::max) + 1);
        let (mut needed, mut ranges) = (0, [0..0, 0..0]);
        for side in [1, 0] {
            let (start, generator) = (terms.len(), generators[side].parts(list));
            whole.copy_from_slice(unit);
            let length = if bundle.width() == 2 {
                series.expand::<2>(generator, stop, (whole, bundle.width()), terms)
            } else {
                series.expand::<4>(generator, stop, (whole, bundle.width()), terms)
            };
            (needed, ranges[side]) = (length.needed.max(needed), start..terms.len());
        }
        // The whole cell took all terms, since an edge may cross many cells. Fewer do for its two ends.
        let size = needed * bundle.square();
        // The fall was listed first, so any zeros that it lacks go in front of the rise.
        if let Some(lack) = size.checked_sub(ranges[1].len()).filter(|&lack| lack > 0) {
            terms.splice(ranges[1].end..ranges[1].end, std::iter::repeat_n(bundle.zero(), lack));
            ranges[0].start += lack;
        }
        terms.resize(ranges[0].start + size, bundle.zero());
        Expansion { cells, generators, terms: ranges.map(|range| range.start..range.start + size) }
    }

    /// Lists the generators of the rises of these cells side by side, and then those of the falls.
    #[inline(always)]
    fn pack(&mut self, cells: Range<usize>) -> [Generator; 2] {
        let (bundle, list, sources) =
            (Bundle(self.space), &mut self.expansions.generators, &self.sources[cells]);
        let mut rise = Generator { start: list.len(), diagonal: bundle.lanes(), bands: 0 };
        for source in sources {
            rise.diagonal = rise.diagonal.max(source.generator.diagonal);
            rise.bands = rise.bands.max(source.generator.bands);
        }
        append(list, rise.range().len(), |_| bundle.zero());
        for (part, source) in sources.iter().enumerate() {
            let ((diagonal, bands), packed) =
                (source.generator.parts(&self.tables.generators), rise.parts_mut(list));
            bundle.set_part(packed.0, part, diagonal);
            bundle.set_part(packed.1, part, bands);
        }
        let fall = Generator { start: list.len(), ..rise };
        list.extend_from_within(rise.range());
        let (diagonal, bands) = fall.parts_mut(list);
        Window::BACKWARDS.apply(diagonal, bundle.lanes(), fall.diagonal);
        Window::BACKWARDS.apply(bands, bundle.square(), fall.bands);
        transpose(bundle, bands);
        [rise, fall]
    }

    /// Adds the derivatives for the generators that those for the polynomials and the transfers imply.
    #[inline(always)]
    pub(super) fn expand_cells_back(&self, transfers: Transfers, bar: &mut CellTables<S::Lanes>) {
        let (space, bundle, square) = (self.space, Bundle(self.space), self.space.square());
        let (mut polynomial_bar, mut terms_bar) = (Vec::new(), Vec::new());
        let (mut whole_bar, mut generators_bar) = (bundle.zeros(bundle.width()), [Vec::new(), Vec::new()]);
        for Expansion { cells, generators, terms } in &self.expansions.bundles {
            polynomial_bar.clear();
            append(&mut polynomial_bar, 2 * terms[0].len(), |_| bundle.zero());
            whole_bar.fill(bundle.zero());
            for (part, cell) in cells.clone().enumerate() {
                let matrices_bar = &mut bar.matrices[self.cells[cell].matrices.clone()];
                transpose_falls(space, matrices_bar);
                bundle.set_part(&mut polynomial_bar, part, matrices_bar);
                bundle.set_part(&mut whole_bar, part, space.matrix(&bar.transfers, transfers.over(cell)));
            }
            Economy(bundle).shorten_back(&mut polynomial_bar, self.cells[cells.start].matrices.len());
            let shape = Generator { start: 0, ..generators[0] };
            for (side, generator_bar) in generators_bar.iter_mut().enumerate() {
                terms_bar.clear();
                for pair in polynomial_bar.chunks_exact(2 * square) {
                    append(&mut terms_bar, square, |lane| pair[side * square + lane]);
                }
                generator_bar.clear();
                append(generator_bar, shape.range().end, |_| bundle.zero());
                self.bundled_series().expand_back(
                    generators[side].parts(&self.expansions.generators),
                    shape.parts_mut(generator_bar),
                    (&mut whole_bar, bundle.width()),
                    (&self.expansions.terms[terms[side].clone()], &mut terms_bar),
                );
                whole_bar.fill(bundle.zero());
            }
            let [rise_bar, fall_bar] = &mut generators_bar;
            transpose(bundle, shape.parts_mut(fall_bar).1);
            self.bundled_series().restrict_back(
                shape.parts_mut(rise_bar),
                Window::BACKWARDS,
                shape.parts_mut(fall_bar),
            );
            for (part, source) in self.sources[cells.clone()].iter().enumerate() {
                let ((diagonal, bands), packed) =
                    (source.generator.parts_mut(&mut bar.generators), shape.parts(rise_bar));
                bundle.add_part(diagonal, packed.0, part);
                bundle.add_part(bands, packed.1, part);
            }
        }
    }
}

#[inline(always)]
fn transpose_falls<S: Space>(space: S, polynomial: &mut [S::Lanes]) {
    for pair in polynomial.chunks_exact_mut(2 * space.square()) {
        transpose(space, space.matrix_mut(pair, 1));
    }
}
