//! The direct action: carrying one vector along one edge, by a series in each cell that it meets.

use std::ops::Range;

use super::series::Generator;
use super::{Crossing, Edge, Flow, FlowGradient};
use crate::vector::Space;
use crate::vector::algebra::Window;

/// The part of an edge in one cell.
pub(super) struct Piece {
    pub cell: usize,
    window: Window,
    pub generator: Generator,
    pub terms: Range<usize>,
}

/// Room for the series along an edge.
pub struct Walk<L> {
    pub(super) pieces: Vec<Piece>,
    pub(super) generators: Vec<L>,
    pub(super) terms: Vec<L>,
    generator_bar: Vec<L>,
    terms_bar: Vec<L>,
}

impl<L> Default for Walk<L> {
    fn default() -> Self {
        let empty = Vec::new;
        Self {
            pieces: Vec::new(),
            generators: empty(),
            terms: empty(),
            generator_bar: empty(),
            terms_bar: empty(),
        }
    }
}

impl<S: Space> Flow<'_, S> {
    /// Carries `value` up an edge. With `KEEP`, `walk` is left ready for `walk_back`.
    #[inline(always)]
    pub(super) fn walk<const KEEP: bool>(
        &self,
        edge: &Edge,
        crossing: Crossing,
        value: &mut [S::Lanes],
        walk: &mut Walk<S::Lanes>,
    ) {
        let series = self.survival.series();
        walk.pieces.clear();
        for index in crossing.from as usize..crossing.to as usize + 1 {
            if walk.pieces.is_empty() {
                walk.generators.clear();
                walk.terms.clear();
            }
            let (cell, source) = (&self.cells[index], &self.sources[index]);
            let (start, end) = (edge.age.max(cell.start), edge.top.min(cell.end));
            let window =
                Window::of_rate((start - cell.start) * cell.per_width, (end - start) * cell.per_width);
            let generator = Generator { start: walk.generators.len(), ..source.generator };
            let first_term = walk.terms.len();
            if let Some(pulse) = source.pulse {
                walk.terms.extend_from_slice(value);
                self.survival.cross(pulse, &walk.terms[first_term..], value);
            } else if end > start {
                series.restrict(
                    source.generator.parts(&self.tables.generators),
                    window,
                    generator,
                    &mut walk.generators,
                );
                series.expand::<1>(
                    generator.parts(&walk.generators),
                    source.stop,
                    (value, 1),
                    &mut walk.terms,
                );
            } else {
                continue;
            }
            if KEEP {
                walk.pieces.push(Piece {
                    cell: index,
                    window,
                    generator,
                    terms: first_term..walk.terms.len(),
                });
            }
        }
    }

    /// Takes `value_bar` from the top of the edge last walked to its foot.
    #[inline(always)]
    pub(super) fn walk_back(
        &self,
        value_bar: &mut [S::Lanes],
        walk: &mut Walk<S::Lanes>,
        bar: &mut FlowGradient<S>,
    ) {
        let series = self.survival.series();
        for piece in walk.pieces.iter().rev() {
            let (source, terms) = (&self.sources[piece.cell], &walk.terms[piece.terms.clone()]);
            if let Some(pulse) = source.pulse {
                self.survival.cross_back(pulse, terms, value_bar, &mut bar.survival.constants);
                continue;
            }
            let shape = Generator { start: 0, ..piece.generator };
            walk.generator_bar.clear();
            walk.generator_bar.resize(shape.range().end, self.space.zero());
            walk.terms_bar.clear();
            walk.terms_bar.resize(terms.len(), self.space.zero());
            let generator_bar = shape.parts_mut(&mut walk.generator_bar);
            series.expand_back(
                piece.generator.parts(&walk.generators),
                generator_bar,
                (value_bar, 1),
                (terms, &mut walk.terms_bar),
            );
            let whole_bar = source.generator.parts_mut(&mut bar.cells.generators);
            series.restrict_back(whole_bar, piece.window, shape.parts_mut(&mut walk.generator_bar));
        }
    }
}
