//! The series of the survival probability on one segment of age, and its derivative.

use super::Accuracy;
use super::series::{Generator, reciprocal};
use super::structure::{Place, Slot, UnseenSplit};
use super::survival::{DEGREE, Segment, Survival, SurvivalTables};
use crate::vector::algebra::{Window, add, add_product, add_scaled, evaluate_back, largest_magnitude, scale};
use crate::vector::{Lanes, Real, Space, entries, entries_mut};

/// What the series of one segment is made from.
pub struct Step<S: Space> {
    /// The slots, in units of the segment's width.
    rates: Vec<S::Lanes>,
    /// `L - B(·, p)`, which maps `p` to its slope.
    slope: Vec<S::Lanes>,
    pub shape: Generator,
    pub terms: Vec<S::Lanes>,
    splits: Vec<Entries>,
}

/// An [`UnseenSplit`] by its places among the entries of the slots, of `p`, and of a coefficient of the slope.
#[derive(Clone, Copy)]
struct Entries {
    rate: u32,
    sister: u32,
    target: u32,
    is_in_bands: bool,
}

impl<S: Space> Survival<'_, S> {
    pub(super) fn new_step(&self) -> Step<S> {
        let room = || Vec::with_capacity((DEGREE + 1 + self.space.width()) * self.space.lanes());
        let place = |&UnseenSplit { rate, sister, target }: &UnseenSplit| {
            let (is_in_bands, target) = self.within_coefficient(target);
            Entries {
                rate: self.structure.entry(self.space, rate) as u32,
                sister: sister as u32,
                target: target as u32,
                is_in_bands,
            }
        };
        let splits = self.structure.unseen_splits.iter().map(place).collect();
        Step { rates: room(), slope: room(), shape: Generator::default(), terms: room(), splits }
    }

    #[inline(always)]
    pub(super) fn window(&self, segment: &Segment) -> Window {
        let width = segment.end - segment.start;
        let length = width / self.process.epochs[segment.epoch].width;
        Window { start: self.position_in_epoch(segment.epoch, segment.start), length, factor: width }
    }

    /// On a grid, diffusion keeps segments so short that `p` hardly changes in one. The bands that jumps at
    /// speciation fill then need few of its terms.
    #[inline(always)]
    pub(super) fn band_powers_needed(&self, epoch: usize, step: &Step<S>, accuracy: Accuracy) -> usize {
        let (lanes, structure) = (self.space.lanes(), self.structure);
        if S::SMALL || accuracy.negligible == 0.0 || structure.pair_slots == 0 {
            return usize::MAX;
        }
        let size = |vector: &[S::Lanes]| largest_magnitude(vector).to_f64();
        let first = structure.index(self.space, Slot::Birth) * lanes;
        let powers = step.rates.chunks_exact(structure.size(self.space));
        let slots =
            powers.flat_map(|slots| slots[first..].chunks_exact(lanes).take(1 + structure.pair_slots));
        let splits: f64 = slots.map(size).sum();
        // A term can be 0 where its derivative is not, as when no lineage dies.
        let (mut last, mut sensitivity) = (0, 1.0);
        for (power, term) in step.terms.chunks_exact(lanes).enumerate() {
            if splits * size(term).max(1e-3 * sensitivity) > 0.1 * accuracy.tolerance {
                last = power;
            }
            sensitivity *= splits / (power + 1) as f64;
        }
        last + self.powers(epoch)
    }

    /// The bands get no more than `most_band_powers` coefficients.
    #[inline(always)]
    pub(super) fn expand(
        &self,
        segment: &Segment,
        (degree, most_band_powers): (usize, usize),
        survival: &[S::Lanes],
        step: &mut Step<S>,
    ) {
        let (space, lanes, series) = (self.space, self.space.lanes(), self.series());
        let (size, band_size, powers) =
            (self.structure.size(space), series.band_size(), self.powers(segment.epoch));
        step.rates.clear();
        step.rates.extend_from_slice(&self.tables.rates[self.epochs[segment.epoch].clone()]);
        self.window(segment).apply(&mut step.rates, size, powers * size);
        let band_powers =
            if self.structure.pair_slots == 0 { powers } else { degree.min(most_band_powers).max(powers) };
        step.shape = Generator { start: 0, diagonal: degree * lanes, bands: band_powers * band_size };
        step.slope.clear();
        step.slope.resize(step.shape.range().end, space.zero());
        self.add_linear(&step.rates, 1.0, step.shape, &mut step.slope);
        step.terms.clear();
        step.terms.extend_from_slice(survival);
        step.terms.resize((degree + 1) * lanes, space.zero());
        for power in 0..degree {
            let (terms, next) = step.terms.split_at_mut((power + 1) * lanes);
            for lag in 0..powers.min(power + 1) {
                let (rates, term) = (&step.rates[lag * size..], space.vector(terms, power - lag));
                let slope = space.vector_mut(&mut step.slope, power);
                for ((slope, &birth), &term) in slope.iter_mut().zip(self.slot(rates, Slot::Birth)).zip(term)
                {
                    *slope = *slope - birth * term;
                }
                self.subtract_unseen((rates, term), (step.shape, power), &step.splits, &mut step.slope);
            }
            let next = &mut next[..lanes];
            series.convolve::<1>(step.shape.parts(&step.slope), terms, 1, next);
            if power < powers {
                add(next, self.slot(&step.rates[power * size..], Slot::Fossil));
            }
            scale(next, space.of(reciprocal(power + 1)));
        }
    }

    /// Takes the part of `B(·, p)` that changes state from one coefficient of the slope.
    #[inline(always)]
    fn subtract_unseen(
        &self,
        (rates, survival): (&[S::Lanes], &[S::Lanes]),
        (shape, power): (Generator, usize),
        splits: &[Entries],
        slope: &mut [S::Lanes],
    ) {
        let (space, pairs, firsts) = (self.space, &self.structure.pairs, self.first_entries(shape, power));
        if !S::SMALL || splits.len() <= 4 * pairs.len() {
            let has_bands = power * self.series().band_size() < shape.bands;
            for split in splits.iter().filter(|split| has_bands || !split.is_in_bands) {
                entries_mut(slope)[firsts[usize::from(split.is_in_bands)] + split.target as usize] +=
                    S::Real::from(-0.5)
                        * entries(rates)[split.rate as usize]
                        * entries(survival)[split.sister as usize];
            }
            return;
        }
        // Where most pairs have many parents, whole columns cost less than their entries one by one.
        let (halves, mut columns) = ([survival[0] * space.of(-0.5)], [space.zero(); 8]);
        for (&rate, &(first, second)) in rates[self.structure.index(space, Slot::Pair(0))..].iter().zip(pairs)
        {
            columns[first] = rate.times_plus(space.entry(&halves, second), columns[first]);
            columns[second] = rate.times_plus(space.entry(&halves, first), columns[second]);
        }
        for state in 0..space.width() {
            let own =
                std::mem::replace(&mut entries_mut(&mut columns)[state * (space.width() + 1)], 0.0.into());
            entries_mut(slope)[firsts[0] + state] += own;
        }
        add(&mut slope[firsts[1] / space.width()..], &columns[..space.width()]);
    }

    /// Where one coefficient of a generator starts, in its diagonal and in its bands.
    #[inline(always)]
    fn first_entries(&self, shape: Generator, power: usize) -> [usize; 2] {
        [power * self.space.width(), (shape.diagonal + power * self.series().band_size()) * S::Lanes::WIDTH]
    }

    pub(super) fn slope_entry(&self, shape: Generator, power: usize, place: Place) -> usize {
        let (is_in_bands, entry) = self.within_coefficient(place);
        self.first_entries(shape, power)[usize::from(is_in_bands)] + entry
    }

    fn within_coefficient(&self, place: Place) -> (bool, usize) {
        match place.slot {
            Slot::Band(band) => (true, band * self.space.width() + place.state),
            _ => (false, place.state),
        }
    }

    /// Adds a multiple of `L` to a generator.
    #[inline(always)]
    fn add_linear(&self, rates: &[S::Lanes], factor: f64, shape: Generator, list: &mut [S::Lanes]) {
        let (space, band_size) = (self.space, self.series().band_size());
        let (diagonal, bands) = shape.parts_mut(list);
        for (power, slots) in rates.chunks(self.structure.size(space)).enumerate() {
            add_scaled(space.vector_mut(diagonal, power), slots, space.of(factor));
            add_scaled(
                &mut bands[power * band_size..][..band_size],
                &slots[space.lanes()..],
                space.of(factor),
            );
        }
    }

    #[inline(always)]
    fn add_linear_back(
        &self,
        rates_bar: &mut [S::Lanes],
        factor: f64,
        (diagonal, bands): (&[S::Lanes], &[S::Lanes]),
    ) {
        let (space, band_size) = (self.space, self.series().band_size());
        for (power, slots) in rates_bar.chunks_mut(self.structure.size(space)).enumerate() {
            add_scaled(slots, space.vector(diagonal, power), space.of(factor));
            add_scaled(
                &mut slots[space.lanes()..],
                &bands[power * band_size..][..band_size],
                space.of(factor),
            );
        }
    }

    /// The states in which a fossil may have been taken without the tree showing it, with their removals.
    fn unseen_ancestors(&self) -> impl Iterator<Item = (usize, usize)> {
        let fossils = self.structure.layout.fossils.as_ref().filter(|_| self.structure.unseen_ancestors);
        fossils.into_iter().flat_map(|fossils| fossils.removal.iter().copied().enumerate())
    }

    /// Stores `A = 2 (L - B(·, p)) - L`, and returns a bound on its norm.
    #[inline(always)]
    pub(super) fn append_generator(&mut self, step: &Step<S>) -> f64 {
        let space = self.space;
        let mut generators = std::mem::take(&mut self.tables.generators);
        let start = generators.len();
        generators.extend_from_slice(&step.slope);
        let generator = &mut generators[start..];
        scale(generator, space.of(2.0));
        self.add_linear(&step.rates, -1.0, step.shape, generator);
        // This rate leaves the generator, but still pulls on `p`. Where `p` is level no error shows that a
        // step is too wide for it, and the pass back would blow up.
        let mut unseen: f64 = 0.0;
        for (state, removal) in self.unseen_ancestors() {
            let stays = S::Real::from(1.0) - self.tables.constants[removal];
            for (power, slots) in step.rates.chunks(self.structure.size(space)).enumerate() {
                let rate = stays * entries(self.slot(slots, Slot::Fossil))[state];
                entries_mut(generator)[power * space.width() + state] += rate;
                unseen = unseen.max(rate.to_f64());
            }
        }
        let mut norm = space.zero();
        for lane in 0..space.lanes() {
            let mut row_sums = space.zero();
            for vector in generator.chunks_exact(space.lanes()) {
                row_sums += vector[lane].magnitude();
            }
            norm = norm.larger(row_sums);
        }
        self.tables.generators = generators;
        norm.largest().to_f64().max(unseen)
    }

    /// Takes `survival_bar` from the older end of a segment to the younger.
    #[inline(always)]
    pub(super) fn expand_back(
        &self,
        segment: &Segment,
        (step, step_bar): (&Step<S>, &mut Step<S>),
        survival_bar: &mut [S::Lanes],
        bar: &mut SurvivalTables<S>,
    ) {
        let (space, lanes, structure) = (self.space, self.space.lanes(), self.structure);
        let (size, powers) = (structure.size(space), self.powers(segment.epoch));
        let (birth, fossil) = (structure.index(space, Slot::Birth), structure.index(space, Slot::Fossil));
        let generator_bar = &bar.generators[segment.generator.range()];
        let Step { rates: rates_bar, slope: slope_bar, terms: terms_bar, .. } = step_bar;
        rates_bar.clear();
        rates_bar.resize(step.rates.len(), space.zero());
        self.add_linear_back(rates_bar, -1.0, step.shape.parts(generator_bar));
        for (state, removal) in self.unseen_ancestors() {
            for power in 0..powers {
                let entry_bar = entries(generator_bar)[power * space.width() + state];
                let rate = power * size * S::Lanes::WIDTH + fossil * space.width() + state;
                entries_mut(rates_bar)[rate] +=
                    entry_bar * (S::Real::from(1.0) - self.tables.constants[removal]);
                bar.constants[removal] += S::Real::from(-1.0) * entry_bar * entries(&step.rates)[rate];
            }
        }
        slope_bar.clear();
        slope_bar.extend_from_slice(generator_bar);
        scale(slope_bar, space.of(2.0));
        terms_bar.clear();
        terms_bar.extend_from_slice(&bar.terms[segment.terms.clone()]);
        evaluate_back(terms_bar, space.of(1.0), survival_bar);
        for power in (0..step.shape.diagonal / lanes).rev() {
            let (earlier_bar, next_bar) = terms_bar.split_at_mut((power + 1) * lanes);
            let next_bar = &mut next_bar[..lanes];
            scale(next_bar, space.of(reciprocal(power + 1)));
            if power < powers {
                add(space.vector_mut(&mut rates_bar[power * size..], fossil), next_bar);
            }
            let terms = (&step.terms[..(power + 1) * lanes], &mut *earlier_bar);
            self.series().convolve_back(
                step.shape.parts(&step.slope),
                step.shape.parts_mut(slope_bar),
                terms,
                1,
                next_bar,
            );
            let unseen_bar = next_bar;
            unseen_bar.copy_from_slice(space.vector(slope_bar, power));
            scale(unseen_bar, space.of(-1.0));
            for lag in 0..powers.min(power + 1) {
                let (rates, rates_bar) = (&step.rates[lag * size..], &mut rates_bar[lag * size..]);
                let (term, term_bar) =
                    (space.vector(&step.terms, power - lag), space.vector_mut(earlier_bar, power - lag));
                add_product(space.vector_mut(rates_bar, birth), unseen_bar, term);
                add_product(term_bar, unseen_bar, space.vector(rates, birth));
                let firsts = self.first_entries(step.shape, power);
                let has_bands = power * self.series().band_size() < step.shape.bands;
                for split in step.splits.iter().filter(|split| has_bands || !split.is_in_bands) {
                    let (rate, sister) = (split.rate as usize, split.sister as usize);
                    let half = S::Real::from(-0.5)
                        * entries(slope_bar)[firsts[usize::from(split.is_in_bands)] + split.target as usize];
                    entries_mut(rates_bar)[rate] += half * entries(term)[sister];
                    entries_mut(term_bar)[sister] += half * entries(rates)[rate];
                }
            }
        }
        survival_bar.copy_from_slice(space.vector(terms_bar, 0));
        self.add_linear_back(rates_bar, 1.0, step.shape.parts(slope_bar));
        self.window(segment).apply_back(&mut bar.rates[self.epochs[segment.epoch].clone()], size, rates_bar);
    }
}
