//! The direct action: carrying one vector along one edge, by a series in each cell that it meets.

use std::ops::Range;

use super::series::Generator;
use super::{Flow, FlowGradient, Spot};
use crate::vector::algebra::{Window, append};
use crate::vector::{Space, vectorized};

/// In so many cells, no entry can go from a safe size to 0.
const CELLS_UNWATCHED: usize = 32;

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
    value: Vec<L>,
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
            value: empty(),
            generator_bar: empty(),
            terms_bar: empty(),
        }
    }
}

impl<S: Space> Flow<'_, S> {
    /// Returns `below` carried up an edge. With `keep`, `walk` is left ready for the way back.
    /// Without it or a floor, the walk ends where an entry nears underflow, so that the caller sees as much.
    #[inline(never)]
    pub fn walk<'w>(
        &self,
        (foot, top): (Spot, Spot),
        below: &[S::Lanes],
        keep: bool,
        walk: &'w mut Walk<S::Lanes>,
    ) -> &'w [S::Lanes] {
        let (space, series) = (self.space, self.survival.series());
        let Walk { pieces, generators, terms, value, .. } = walk;
        pieces.clear();
        value.resize(space.lanes(), space.zero());
        vectorized!(space, {
            let value = &mut value[..space.lanes()];
            value.copy_from_slice(&below[..space.lanes()]);
            let is_watched = !keep && self.accuracy.floor == 0.0;
            for index in foot.cell..top.cell + 1 {
                if is_watched && (index - foot.cell + 1).is_multiple_of(CELLS_UNWATCHED) && !self.keeps(value)
                {
                    break;
                }
                if pieces.is_empty() {
                    generators.clear();
                    terms.clear();
                }
                let (cell, source) = (&self.cells[index], &self.sources[index]);
                let (start, end) = (foot.age.max(cell.start), top.age.min(cell.end));
                let window =
                    Window::of_rate((start - cell.start) * cell.per_width, (end - start) * cell.per_width);
                let (generator, first_term) =
                    (Generator { start: generators.len(), ..source.generator }, terms.len());
                if let Some(pulse) = source.pulse {
                    terms.extend_from_slice(value);
                    self.survival.cross(pulse, &terms[first_term..], value);
                } else if !S::SMALL && !keep && start == cell.start && end == cell.end {
                    series.expand::<1>(
                        source.generator.parts(&self.tables.generators),
                        source.stop,
                        (value, 1),
                        terms,
                    );
                } else if end > start {
                    series.restrict(
                        source.generator.parts(&self.tables.generators),
                        window,
                        generator,
                        generators,
                    );
                    let stop = if keep {
                        source.stop.for_any_vector(source.norm * window.length)
                    } else {
                        source.stop
                    };
                    series.expand::<1>(generator.parts(generators), stop, (value, 1), terms);
                } else {
                    continue;
                }
                if keep {
                    pieces.push(Piece { cell: index, window, generator, terms: first_term..terms.len() });
                }
            }
        });
        value
    }

    /// Takes `value_bar` from the top of the edge last walked to its foot.
    #[inline(never)]
    pub fn walk_back(
        &self,
        value_bar: &mut [S::Lanes],
        walk: &mut Walk<S::Lanes>,
        bar: &mut FlowGradient<S>,
    ) {
        vectorized!(self.space, { self.pieces_back(value_bar, walk, bar) });
    }

    #[inline(always)]
    fn pieces_back(&self, value_bar: &mut [S::Lanes], walk: &mut Walk<S::Lanes>, bar: &mut FlowGradient<S>) {
        let series = self.survival.series();
        for piece in walk.pieces.iter().rev() {
            let (source, terms) = (&self.sources[piece.cell], &walk.terms[piece.terms.clone()]);
            if let Some(pulse) = source.pulse {
                self.survival.cross_back(pulse, terms, value_bar, &mut bar.survival.constants);
                continue;
            }
            let shape = Generator { start: 0, ..piece.generator };
            walk.generator_bar.clear();
            append(&mut walk.generator_bar, shape.range().end, |_| self.space.zero());
            walk.terms_bar.clear();
            append(&mut walk.terms_bar, terms.len(), |_| self.space.zero());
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
