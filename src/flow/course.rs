//! The vectors at every age along one edge, as polynomials on the pieces of its direct action.

use std::ops::Range;

use super::direct::Walk;
use super::series::{Generator, Series};
use super::structure::Pattern;
use super::{Flow, Spot};
use crate::vector::algebra::{Window, add, dot, evaluate, scale};
use crate::vector::{Real, Space, entries, entries_mut, vectorized};

/// The two vectors at one age. Their product is the chance of each state there.
pub struct Point<'a, L> {
    pub inside: &'a [L],
    pub outside: &'a [L],
}

/// One edge at a time. Pieces are numbered from its foot, and a position runs from 0 to 1 up a piece.
pub struct Course<'a, S: Space> {
    pub flow: &'a Flow<'a, S>,
    transposed: Pattern,
    ages: (f64, f64),
    walk: Walk<S::Lanes>,
    /// By piece: the series of the outside vector, from the older end, and that of the inside vector
    /// over the histories in which the state has not changed since the foot.
    series: Vec<[Range<usize>; 2]>,
    terms: Vec<S::Lanes>,
    /// The outside vector at the foot.
    foot: Vec<S::Lanes>,
    /// The chance that the state never changes on the edge.
    pub no_change: f64,
    generator: Vec<S::Lanes>,
    rooms: [Vec<S::Lanes>; 4],
}

impl<'a, S: Space> Course<'a, S> {
    pub fn new(flow: &'a Flow<'a, S>) -> Self {
        Self {
            flow,
            transposed: flow.survival.structure.pattern.transposed(),
            ages: (0.0, 0.0),
            walk: Walk::default(),
            series: Vec::new(),
            terms: Vec::new(),
            foot: flow.space.zeros(1),
            no_change: 1.0,
            generator: Vec::new(),
            rooms: std::array::from_fn(|_| flow.space.zeros(1)),
        }
    }

    /// Follows the inside vector up an edge, from its value at the foot.
    pub fn climb(&mut self, (age, top): (f64, f64), below: &[S::Lanes]) {
        let spot = |age| Spot { age, cell: self.flow.locator().cell(age) };
        self.ages = (age, top);
        self.flow.walk((spot(age), spot(top)), below, true, &mut self.walk);
    }

    /// After `climb`: follows the outside vector down from its value at the top.
    pub fn descend(&mut self, below: &[S::Lanes], outside: &[S::Lanes]) {
        let (flow, space) = (self.flow, self.flow.space);
        self.foot.copy_from_slice(outside);
        self.terms.clear();
        self.series.clear();
        self.series.resize(self.walk.pieces.len(), [0..0, 0..0]);
        vectorized!(space, {
            let series = Series { space, pattern: &self.transposed };
            for (piece, [range, _]) in self.walk.pieces.iter().zip(&mut self.series).rev() {
                let (source, first) = (&flow.sources[piece.cell], self.terms.len());
                if let Some(pulse) = source.pulse {
                    self.terms.extend_from_slice(&self.foot);
                    let mut unused = flow.survival.tables.constants.clone();
                    flow.survival.cross_back(pulse, below, &mut self.foot, &mut unused);
                } else {
                    let (shape, reversed) = (Generator { start: 0, ..piece.generator }, &mut self.generator);
                    series.restrict(
                        piece.generator.parts(&self.walk.generators),
                        Window::BACKWARDS,
                        shape,
                        reversed,
                    );
                    flow.survival.structure.pattern.transpose(space, shape.parts_mut(reversed).1);
                    series.expand::<1>(
                        shape.parts(reversed),
                        source.stop,
                        (&mut self.foot, 1),
                        &mut self.terms,
                    );
                }
                *range = first..self.terms.len();
            }
            let unchanged = &mut self.rooms[0][..];
            unchanged.copy_from_slice(below);
            for (piece, [_, range]) in self.walk.pieces.iter().zip(&mut self.series) {
                let (source, first) = (&flow.sources[piece.cell], self.terms.len());
                if let Some(pulse) = source.pulse {
                    self.terms.extend_from_slice(unchanged);
                    unchanged.fill(space.zero());
                    let outcomes = &flow.survival.structure.layout.pulses[pulse].outcomes;
                    for stay in outcomes.iter().filter(|outcome| outcome.from == outcome.to) {
                        entries_mut(unchanged)[stay.from] += flow.survival.tables.constants[stay.probability]
                            * entries(&self.terms[first..])[stay.from];
                    }
                } else {
                    flow.diagonal(piece.generator.parts(&self.walk.generators), &mut self.generator);
                    series.expand::<1>((&self.generator, &[]), source.stop, (unchanged, 1), &mut self.terms);
                }
                *range = first..self.terms.len();
            }
            // The two vectors' product sums to 1, but for the error of the series.
            let share = 1.0 / dot(&self.foot, below).to_f64();
            self.no_change = (dot(outside, unchanged).to_f64() * share).clamp(0.0, 1.0);
            let share = space.of(share);
            scale(&mut self.foot, share);
            for [range, _] in &self.series {
                scale(&mut self.terms[range.clone()], share);
            }
        });
    }

    pub fn pieces(&self) -> usize {
        self.walk.pieces.len()
    }

    /// The younger and the older end of a piece.
    pub fn ages(&self, piece: usize) -> (f64, f64) {
        let cell = &self.flow.cells[self.walk.pieces[piece].cell];
        (cell.start.max(self.ages.0), cell.end.min(self.ages.1))
    }

    /// The age at a position. It is below the older end, where other rates may begin.
    pub fn age(&self, piece: usize, position: f64) -> f64 {
        let (start, end) = self.ages(piece);
        (start + position * (end - start)).min(end.next_down()).max(start)
    }

    /// At a pulse, inside vectors are those of its younger side, and outside vectors those of its older.
    pub fn pulse(&self, piece: usize) -> Option<usize> {
        self.flow.sources[self.walk.pieces[piece].cell].pulse
    }

    /// The series of the inside vector.
    pub fn inside(&self, piece: usize) -> &[S::Lanes] {
        &self.walk.terms[self.walk.pieces[piece].terms.clone()]
    }

    /// The series of the diagonal of `A`, in units of the piece's width.
    pub fn diagonal(&self, piece: usize, out: &mut Vec<S::Lanes>) {
        self.flow.diagonal(self.walk.pieces[piece].generator.parts(&self.walk.generators), out);
    }

    /// The outside vector at the foot. This and the rest need `descend`.
    pub fn foot(&self) -> &[S::Lanes] {
        &self.foot
    }

    /// The series of the inside vector, over the histories with no change between the foot and there.
    pub fn unchanged(&self, piece: usize) -> &[S::Lanes] {
        &self.terms[self.series[piece][1].clone()]
    }

    /// The most terms that a piece's series have.
    pub fn terms(&self, piece: usize) -> usize {
        let [outside, unchanged] = &self.series[piece];
        outside.len().max(unchanged.len()).max(self.inside(piece).len()) / self.flow.space.lanes()
    }

    #[inline(always)]
    pub fn point(&mut self, piece: usize, position: f64) -> Point<'_, S::Lanes> {
        let (space, [inside, outside, ..]) = (self.flow.space, &mut self.rooms);
        evaluate(&self.walk.terms[self.walk.pieces[piece].terms.clone()], space.of(position), inside);
        evaluate(&self.terms[self.series[piece][0].clone()], space.of(1.0 - position), outside);
        Point { inside, outside }
    }

    /// After `point`: the density in position of a change of state there, and of the youngest on the edge.
    #[inline(always)]
    pub fn changes(&mut self, piece: usize, position: f64) -> [f64; 2] {
        let (space, series) = (self.flow.space, self.flow.survival.series());
        let [inside, outside, unchanged, inflow] = &mut self.rooms;
        evaluate(&self.terms[self.series[piece][1].clone()], space.of(position), unchanged);
        let mut bands = self.walk.pieces[piece].generator.parts(&self.walk.generators).1;
        if bands.len() > series.band_size() {
            self.generator.resize(series.band_size(), space.zero());
            evaluate(bands, space.of(position), &mut self.generator);
            bands = &self.generator;
        }
        let mut densities = [0.0; 2];
        for (density, vector) in densities.iter_mut().zip([&*inside, &*unchanged]) {
            inflow.fill(space.zero());
            if *series.pattern == Pattern::RankOne {
                for ((inflow, &band), &own) in inflow.iter_mut().zip(bands).zip(vector) {
                    *inflow = *inflow - band * own;
                }
            }
            series.pattern.apply(space, bands, vector, inflow);
            *density = dot(outside, inflow).to_f64();
        }
        densities
    }
}

/// For each state, the diagonal of `A` integrated from the present. Between two ages its difference is
/// the logarithm of the flow over the histories that stay in that state.
pub struct Stays<'a, S: Space> {
    flow: &'a Flow<'a, S>,
    /// By cell: where its polynomials start, how many coefficients each has, and the pulses below it.
    cells: Vec<(usize, usize, u32)>,
    coefficients: Vec<f64>,
}

impl<'a, S: Space> Stays<'a, S> {
    pub fn new(flow: &'a Flow<'a, S>) -> Self {
        let mut stays = Self { flow, cells: Vec::new(), coefficients: Vec::new() };
        let (mut sums, mut pulses) = (vec![0.0; flow.survival.structure.layout.states], 0);
        let (mut diagonal, width) = (Vec::new(), flow.space.width());
        for source in &flow.sources {
            flow.diagonal(source.generator.parts(&flow.tables.generators), &mut diagonal);
            stays.cells.push((stays.coefficients.len(), entries(&diagonal).len() / width + 1, pulses));
            pulses += u32::from(source.pulse.is_some());
            for (state, sum) in sums.iter_mut().enumerate() {
                stays.coefficients.push(*sum);
                for (vector, power) in entries(&diagonal).chunks(width).zip(1..) {
                    let coefficient = vector[state].to_f64() / f64::from(power);
                    stays.coefficients.push(coefficient);
                    *sum += coefficient;
                }
            }
        }
        stays
    }

    /// The integral up to an age, and the number of pulses that it leaves out.
    #[inline]
    pub fn at(&self, state: usize, age: f64) -> (f64, u32) {
        if age == 0.0 {
            return (0.0, 0);
        }
        let index = self.flow.locator().cell(age);
        let (cell, (first, count, pulses)) = (&self.flow.cells[index], self.cells[index]);
        let position = (age - cell.start) * cell.per_width;
        let coefficients = self.coefficients[first + state * count..][..count].iter();
        (coefficients.rfold(0.0, |sum, coefficient| sum * position + coefficient), pulses)
    }
}

impl<S: Space> Flow<'_, S> {
    /// The whole diagonal of a generator. A band of rank one holds a part of it.
    #[inline(always)]
    fn diagonal(&self, (diagonal, bands): (&[S::Lanes], &[S::Lanes]), out: &mut Vec<S::Lanes>) {
        out.clear();
        out.extend_from_slice(diagonal);
        if self.survival.structure.pattern == Pattern::RankOne {
            out.resize(diagonal.len().max(bands.len()), self.space.zero());
            add(out, bands);
        }
    }
}
