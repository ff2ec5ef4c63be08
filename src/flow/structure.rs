//! Where each rate of a layout goes in the equations. This is worked out once, whatever the rates.
//!
//! With `L` linear, `B` the bilinear form of speciation and `ψ` the rate of fossils, the equations are
//!
//! ```text
//! p' = ψ + L p - B(p, p)        D' = A D,  A = L - 2 B(·, p)
//! ```
//!
//! A fossil tip also takes `E = 1 - p`, which can be too small to be had from `p`. Its equation, the
//! *complement*, has the same form: with deaths for `ψ`, with `-B` for `B`, and with no births in `L`.
//!
//! The rates of an epoch are arranged as a list of vectors, the *slots*: the diagonal of `L`, its bands,
//! the rates of splits that keep the state, those of each other pair of daughters, and `ψ`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::process::{Layout, RateId};
use crate::vector::algebra::{add_multiple, add_outer, add_scaled, add_transposed, dot, transpose};
use crate::vector::{Space, entries, entries_mut};

/// Up to this many states a vector is one `Lanes`, and nothing beats a dense matrix.
const ALWAYS_DENSE: usize = 8;

/// How the entries of `L` and `A` off the diagonal are held, as a list of vectors: the *bands*.
#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    /// A band is a column.
    Dense,
    /// Entry `i` of a band is entry `(i, i + offset)` of the matrix.
    Diagonals(Vec<isize>),
    /// Every row is the single band.
    RankOne,
    /// Every column is. Only [`Pattern::transposed`] gives this, and it has no derivative.
    RankOneTransposed,
}

impl Pattern {
    #[inline(always)]
    pub fn bands<S: Space>(&self, space: S) -> usize {
        match self {
            _ if self.is_dense::<S>() => space.width(),
            Self::Diagonals(offsets) => offsets.len(),
            _ => 1,
        }
    }

    #[inline(always)]
    pub fn is_dense<S: Space>(&self) -> bool {
        S::SMALL || matches!(self, Self::Dense)
    }

    /// Whether each state changes only into the one before and the one after it.
    #[inline(always)]
    pub fn is_neighbours(&self) -> bool {
        matches!(self, Self::Diagonals(offsets) if offsets == &[-1, 1])
    }

    /// `out += bands * x`.
    #[inline(always)]
    pub fn apply<S: Space>(&self, space: S, bands: &[S::Lanes], x: &[S::Lanes], out: &mut [S::Lanes]) {
        match self {
            _ if self.is_dense::<S>() => add_multiple(space, bands, x, out),
            Self::Diagonals(offsets) => {
                for (band, &offset) in offsets.iter().enumerate() {
                    let (row, column) = first_entry(offset);
                    let band = entries(space.vector(bands, band));
                    add_entrywise(&mut entries_mut(out)[row..], &band[row..], &entries(x)[column..]);
                }
            }
            Self::RankOneTransposed => {
                let total = x.iter().fold(space.zero(), |sum, &lane| sum + lane);
                add_scaled(out, bands, space.splat(crate::vector::Lanes::total(total)));
            }
            _ => {
                let inflow = space.splat(dot(bands, x));
                for lane in out {
                    *lane += inflow;
                }
            }
        }
    }

    #[inline(always)]
    pub fn apply_back<S: Space>(
        &self,
        space: S,
        (bands, bands_bar): (&[S::Lanes], &mut [S::Lanes]),
        (x, x_bar): (&[S::Lanes], &mut [S::Lanes]),
        out_bar: &[S::Lanes],
    ) {
        match self {
            _ if self.is_dense::<S>() => {
                add_outer(space, bands_bar, out_bar, x);
                add_transposed(space, bands, out_bar, x_bar);
            }
            Self::Diagonals(offsets) => {
                for (band, &offset) in offsets.iter().enumerate() {
                    let (row, column) = first_entry(offset);
                    let out_bar = &entries(out_bar)[row..];
                    let band_bar = entries_mut(space.vector_mut(bands_bar, band));
                    add_entrywise(&mut band_bar[row..], out_bar, &entries(x)[column..]);
                    let band = entries(space.vector(bands, band));
                    add_entrywise(&mut entries_mut(x_bar)[column..], &band[row..], out_bar);
                }
            }
            _ => {
                let mut inflow_bar = space.zero();
                for &lane in out_bar {
                    inflow_bar += lane;
                }
                let inflow_bar = space.splat(crate::vector::Lanes::total(inflow_bar));
                add_scaled(bands_bar, x, inflow_bar);
                add_scaled(x_bar, bands, inflow_bar);
            }
        }
    }

    /// The pattern that bands have after `transpose`.
    pub fn transposed(&self) -> Self {
        match self {
            Self::Dense => Self::Dense,
            Self::Diagonals(offsets) => Self::Diagonals(offsets.iter().map(|offset| -offset).collect()),
            Self::RankOne => Self::RankOneTransposed,
            Self::RankOneTransposed => Self::RankOne,
        }
    }

    /// Transposes each coefficient of a polynomial of bands.
    #[inline(always)]
    pub fn transpose<S: Space>(&self, space: S, bands: &mut [S::Lanes]) {
        if self.is_dense::<S>() {
            transpose(space, bands);
        } else if let Self::Diagonals(offsets) = self {
            for (band, offset) in entries_mut(bands).chunks_mut(space.width()).zip(offsets.iter().cycle()) {
                band.rotate_right(offset.rem_euclid(space.width() as isize) as usize);
            }
        }
    }

    fn of(layout: &Layout) -> Self {
        let states = layout.states;
        if states <= ALWAYS_DENSE {
            return Self::Dense;
        }
        let mut rate_into = BTreeMap::new();
        let mut transitions = layout.transitions.iter();
        if layout.transitions.len() == states * (states - 1)
            && !layout.changes_at_speciation()
            && transitions.all(|change| *rate_into.entry(change.to).or_insert(change.rate) == change.rate)
        {
            return Self::RankOne;
        }
        let along = layout.transitions.iter().map(|change| (change.from, change.to));
        let at_splits = layout.speciations.iter().flat_map(|s| [(s.parent, s.left), (s.parent, s.right)]);
        let changes = along.chain(at_splits).filter(|(from, to)| from != to);
        let offsets: BTreeSet<isize> = changes.map(|(from, to)| to as isize - from as isize).collect();
        if 2 * offsets.len() <= states { Self::Diagonals(offsets.into_iter().collect()) } else { Self::Dense }
    }

    pub(super) fn place(&self, row: usize, column: usize) -> Place {
        match self {
            _ if row == column => Place { slot: Slot::Diagonal, state: row },
            Self::Dense => Place { slot: Slot::Band(column), state: row },
            Self::RankOne | Self::RankOneTransposed => Place { slot: Slot::Band(0), state: column },
            Self::Diagonals(offsets) => {
                let band = offsets.partition_point(|&offset| offset < column as isize - row as isize);
                Place { slot: Slot::Band(band), state: row }
            }
        }
    }
}

#[inline(always)]
fn first_entry(offset: isize) -> (usize, usize) {
    ((-offset).max(0) as usize, offset.max(0) as usize)
}

#[inline(always)]
fn add_entrywise<R: crate::vector::Real>(sum: &mut [R], a: &[R], b: &[R]) {
    for ((sum, &a), &b) in sum.iter_mut().zip(a).zip(b) {
        *sum += a * b;
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Diagonal,
    Band(usize),
    Birth,
    Pair(usize),
    /// In a complement, deaths.
    Fossil,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub slot: Slot,
    pub state: usize,
}

/// One entry of `B(·, p)`: half the rate at `rate`, times `p[sister]`, goes to `target`.
#[derive(Debug, Clone, Copy)]
pub struct UnseenSplit {
    pub rate: Place,
    pub sister: usize,
    pub target: Place,
}

/// A split that shares its slot with those of other parents, whatever their daughters.
#[derive(Debug, Clone, Copy)]
pub struct PackedSplit {
    pub slot: usize,
    pub parent: usize,
    pub daughters: (usize, usize),
}

/// Whether a slot for each pair of daughters would be nearly all zeros, as on the grid of a continuous trait.
fn are_splits_sparse(layout: &Layout) -> bool {
    let pairs: BTreeSet<_> = layout.speciations.iter().map(|split| (split.left, split.right)).collect();
    layout.states > ALWAYS_DENSE && 16 * layout.speciations.len() < pairs.len() * layout.states
}

#[derive(Debug)]
pub struct Structure {
    pub layout: Arc<Layout>,
    pub pattern: Pattern,
    /// The daughters of the splits that change state.
    pub pairs: Vec<(usize, usize)>,
    /// Those splits themselves, in place of `pairs`, if each pair has few parents. In order of their parents.
    pub packed: Vec<PackedSplit>,
    /// How many slots they take, either way.
    pub pair_slots: usize,
    /// The slots are the sum of these multiples of rates.
    pub terms: Vec<(Place, RateId, f64)>,
    pub unseen_splits: Vec<UnseenSplit>,
    /// Whether sampled ancestors may have been left out of the tree.
    pub unseen_ancestors: bool,
    /// Only with fossils.
    pub complement: Option<Box<Structure>>,
    pub is_complement: bool,
}

impl Structure {
    pub fn new(layout: Arc<Layout>, ancestors_recorded: bool) -> Self {
        Self {
            unseen_ancestors: layout.fossils.is_some() && !ancestors_recorded,
            complement: layout.fossils.is_some().then(|| Box::new(Self::of(layout.clone(), true))),
            ..Self::of(layout, false)
        }
    }

    fn of(layout: Arc<Layout>, is_complement: bool) -> Self {
        let pattern = Pattern::of(&layout);
        let sign = if is_complement { -1.0 } else { 1.0 };
        let mut terms = BTreeMap::new();
        let mut put =
            |place: Place, rate: RateId, weight: f64| *terms.entry((place, rate)).or_insert(0.0) += weight;
        let diagonal = |state| pattern.place(state, state);
        let (mut pairs, mut unseen_splits) = (BTreeMap::new(), Vec::new());
        let mut own_pairs = vec![BTreeMap::new(); if are_splits_sparse(&layout) { layout.states } else { 0 }];
        for split in &layout.speciations {
            let parent = split.parent;
            put(diagonal(parent), split.rate, -1.0);
            if !is_complement {
                put(pattern.place(parent, split.left), split.rate, 1.0);
                put(pattern.place(parent, split.right), split.rate, 1.0);
            }
            if split.left == parent && split.right == parent {
                put(Place { slot: Slot::Birth, state: parent }, split.rate, sign);
                continue;
            }
            let pairs = own_pairs.get_mut(parent).unwrap_or(&mut pairs);
            let count = pairs.len();
            let pair =
                *pairs.entry((split.left.min(split.right), split.left.max(split.right))).or_insert(count);
            let rate = Place { slot: Slot::Pair(pair), state: parent };
            put(rate, split.rate, sign);
            unseen_splits.extend([(rate, split.left, split.right), (rate, split.right, split.left)]);
        }
        let fossil_rates = layout.fossils.as_ref().map_or(&[][..], |fossils| &fossils.rate);
        for (rates, is_source) in [(&layout.deaths[..], is_complement), (fossil_rates, !is_complement)] {
            for (state, &rate) in rates.iter().enumerate() {
                put(diagonal(state), rate, -1.0);
                if is_source {
                    put(Place { slot: Slot::Fossil, state }, rate, 1.0);
                }
            }
        }
        for change in &layout.transitions {
            put(diagonal(change.from), change.rate, -1.0);
            if pattern != Pattern::RankOne {
                put(pattern.place(change.from, change.to), change.rate, 1.0);
            } else if change.from == (change.to + 1) % layout.states {
                // One transition stands for all into its state. The band covers the diagonal too.
                put(pattern.place(change.from, change.to), change.rate, 1.0);
                put(diagonal(change.to), change.rate, -1.0);
            }
        }
        // An event that is listed twice has one slot, and must count once.
        let mut unseen_splits: Vec<_> =
            unseen_splits.chunks(2).map(|both| [both[0].min(both[1]), both[0].max(both[1])]).collect();
        unseen_splits.sort_unstable();
        unseen_splits.dedup();
        let unseen_splits = unseen_splits.into_iter().flatten();
        let unseen_splits = unseen_splits
            .map(|(rate, seen, sister)| UnseenSplit { rate, sister, target: pattern.place(rate.state, seen) })
            .collect();
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_unstable_by_key(|&(_, index)| index);
        let packed = own_pairs.iter().enumerate().flat_map(|(parent, pairs)| {
            pairs.iter().map(move |(&daughters, &slot)| PackedSplit { slot, parent, daughters })
        });
        Self {
            packed: packed.collect(),
            pair_slots: own_pairs.iter().map(BTreeMap::len).max().unwrap_or(pairs.len()),
            pairs: pairs.into_iter().map(|(daughters, _)| daughters).collect(),
            terms: terms.into_iter().map(|((place, rate), weight)| (place, rate, weight)).collect(),
            unseen_splits,
            unseen_ancestors: false,
            complement: None,
            is_complement,
            pattern,
            layout,
        }
    }

    /// The position of a slot in the list.
    #[inline(always)]
    pub fn index<S: Space>(&self, space: S, slot: Slot) -> usize {
        let birth = 1 + self.pattern.bands(space);
        match slot {
            Slot::Diagonal => 0,
            Slot::Band(band) => 1 + band,
            Slot::Birth => birth,
            Slot::Pair(pair) => birth + 1 + pair,
            Slot::Fossil => birth + 1 + self.pair_slots,
        }
    }

    /// The position of one number among the entries of all slots.
    #[inline(always)]
    pub fn entry<S: Space>(&self, space: S, place: Place) -> usize {
        self.index(space, place.slot) * space.width() + place.state
    }

    /// How many `Lanes` all slots take.
    #[inline(always)]
    pub fn size<S: Space>(&self, space: S) -> usize {
        (self.index(space, Slot::Fossil) + 1) * space.lanes()
    }
}
