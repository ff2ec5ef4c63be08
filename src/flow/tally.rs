//! Expected counts of events on the whole tree, from the pass back.
//!
//! Each event is one term of the generator, or of the join at a node. Scaling that term scales the weight of a
//! history by as many factors as it has such events. So with survival held fixed, the expected count is the
//! term times the derivative of the log-likelihood for it.

use super::structure::{Pattern, Place, Slot};
use super::survival::{Segment, Survival, SurvivalTables};
use crate::process::{RateId, Speciation};
use crate::vector::{Lanes, Real, Space, entries};

impl super::Structure {
    /// Whether each event has a derivative of its own. A band of rank one pools them, and so may a pulse.
    pub fn can_tally(&self) -> bool {
        let mut outcomes = self.layout.pulses.iter().flat_map(|pulse| &pulse.outcomes);
        self.pattern != Pattern::RankOne && outcomes.all(|outcome| outcome.from == outcome.to)
    }
}

impl<S: Space> Survival<'_, S> {
    /// In the layout's order: the transitions; for each speciation, its unseen splits in which the left and in
    /// which the right daughter goes on; and then the speciations at nodes.
    pub fn tally(&self, bar: &SurvivalTables<S>) -> Vec<f64> {
        let layout = &self.structure.layout;
        let changes = layout.transitions.iter().map(|change| (change.rate, change.from, change.to, None));
        let unseen = layout.speciations.iter().flat_map(|split| {
            [(split.left, split.right), (split.right, split.left)]
                .map(|(to, other)| (split.rate, split.parent, to, Some(other)))
        });
        let mut term = Vec::new();
        let along = changes.chain(unseen).map(|(rate, from, to, other)| {
            let place = self.structure.pattern.place(from, to);
            let segments = self.segments.iter().filter(|segment| segment.pulse.is_none());
            let counts = segments.map(|segment| {
                self.rate_on(segment, rate, &mut term);
                self.count_on(segment, (&term, other), place, bar)
            });
            counts.sum()
        });
        along.chain(layout.speciations.iter().map(|split| self.count_at_nodes(split, bar))).collect()
    }

    /// The polynomial of a rate, in units of a segment's width.
    fn rate_on(&self, segment: &Segment, rate: RateId, polynomial: &mut Vec<f64>) {
        let (window, rates) = (self.window(segment), self.structure.layout.rates);
        polynomial.clear();
        for power in self.process.epochs[segment.epoch].coefficients.chunks_exact(rates).rev() {
            let mut carried = window.factor * power[rate];
            for coefficient in polynomial.iter_mut() {
                (*coefficient, carried) =
                    (*coefficient * window.start + carried, *coefficient * window.length);
            }
            polynomial.push(carried);
        }
    }

    /// The term of an unseen split is its rate times the chance that the `other` daughter leaves no sample.
    fn count_on(
        &self,
        segment: &Segment,
        (rate, other): (&[f64], Option<usize>),
        place: Place,
        bar: &SurvivalTables<S>,
    ) -> f64 {
        let (shape, survival) = (segment.generator, entries(&self.tables.terms[segment.terms.clone()]));
        let powers = match place.slot {
            Slot::Diagonal => shape.diagonal / self.space.lanes(),
            _ => shape.bands / self.series().band_size(),
        };
        let factor = |power: usize| {
            let seen = other.map_or(0.0, |other| survival[power * self.space.width() + other].to_f64());
            f64::from(power == 0) - seen
        };
        let counts = (0..powers).map(|power| {
            let term: f64 = rate.iter().zip((0..=power).rev()).map(|(rate, rest)| rate * factor(rest)).sum();
            let entry = shape.start * S::Lanes::WIDTH + self.slope_entry(shape, power, place);
            (entries(&bar.generators)[entry] * term.into()).to_f64()
        });
        counts.sum()
    }

    fn count_at_nodes(&self, split: &Speciation, bar: &SurvivalTables<S>) -> f64 {
        let (structure, daughters) =
            (self.structure, (split.left.min(split.right), split.left.max(split.right)));
        let packed = structure
            .packed
            .binary_search_by_key(&(split.parent, daughters), |own| (own.parent, own.daughters));
        let shared = || structure.pairs.iter().position(|&pair| pair == daughters);
        let pair = packed.ok().map(|index| structure.packed[index].slot).or_else(shared);
        let slot = pair.filter(|_| daughters != (split.parent, split.parent)).map_or(Slot::Birth, Slot::Pair);
        let entry = structure.entry(self.space, Place { slot, state: split.parent });
        let powers = self.epochs.iter().zip(&self.process.epochs).flat_map(|(range, epoch)| {
            let slots = bar.rates[range.clone()].chunks(structure.size(self.space));
            slots.zip(epoch.coefficients.chunks(structure.layout.rates))
        });
        powers.map(|(slots, rates)| (entries(slots)[entry] * rates[split.rate].into()).to_f64()).sum()
    }
}
