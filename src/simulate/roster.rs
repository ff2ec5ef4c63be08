//! A quicker way to small trees of a given size, whose time would go into the upkeep of a census.
//!
//! Each lineage has a slot, and all slots propose events at one rate. What a state does not use of that rate
//! is a blank, as is every proposal of an empty slot. No draw then waits for the one before it, and no branch
//! depends on the event. That pays while the slots stay in the fastest cache and blanks are few.
//!
//! The time goes with the count of instructions, so each table has an entry for every value of its index's
//! type, and no index is checked.

use std::cell::RefCell;
use std::hint::select_unpredictable;

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use super::census::Step;
use super::draw::{Alias, below, logarithm, split_bits};
use super::events::Event;
use super::genealogy::{Genealogy, Tally};
use super::plan::{Plan, Stop};
use super::schedule::Schedule;
use crate::tree::NO_PARENT;
use crate::workers::Random;

/// Few enough proposals that their product stays within a float's range.
const STRETCH: usize = 255;
const MOST_LINEAGES: f64 = 4000.0;
/// The most proposals for each event, and for each lineage gained, that any state may need on average.
const PROPOSALS_PER_EVENT: f64 = 4.0;
const PROPOSALS_PER_GAIN: f64 = 40.0;
const BYTE: usize = 1 << u8::BITS;
const SHORT: usize = 1 << u16::BITS;
/// A cell that several moves share.
const SHARED: u8 = u8::MAX;

/// From the counts of the living, by pool, to those of the tips.
type Sampler<'a> = dyn Fn(&[u64], &mut Random) -> Option<Vec<u64>> + 'a;

/// An event or a blank.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(8))]
struct Move {
    number: u8,
    /// What it adds to the empty slots.
    vacated: i16,
    from: u8,
    to: [u8; 2],
    is_split: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Entry {
    /// Its time within the stretch.
    product: f64,
    event: u8,
    /// That of the lineage, and an empty one, which a second daughter takes.
    slots: [u16; 2],
}

/// Proposals among a fixed number of slots. Waits add up as uniform numbers multiply, so only the events that
/// become nodes need a logarithm.
struct Stretch {
    /// Its first entry in the log.
    first: usize,
    start: f64,
    wait: f64,
}

impl Stretch {
    fn age(&self, product: f64) -> f64 {
        self.start + self.wait * logarithm(product)
    }
}

#[derive(Debug, Clone, Copy)]
struct State {
    size: i64,
    used: usize,
    vacancies: u16,
    product: f64,
    logged: usize,
}

struct Slots {
    pools: [u8; SHORT],
    /// A stack of the empty slots, from entry 1.
    vacant: [u16; SHORT],
    /// As the tree is built, the node below each lineage.
    nodes: [u16; SHORT],
}

struct History {
    slots: Box<Slots>,
    log: Vec<Entry>,
    stretches: Vec<Stretch>,
}

thread_local! {
    static HISTORY: RefCell<History> = RefCell::new(History {
        slots: Box::new(Slots { pools: [0; SHORT], vacant: [0; SHORT], nodes: [0; SHORT] }),
        log: vec![Entry::default(); BYTE],
        stretches: Vec::new(),
    });
}

pub struct Roster {
    /// The events, and then a blank for each pool and for an empty slot.
    moves: [Move; BYTE],
    /// What each move adds to the size.
    growths: [i64; BYTE],
    /// By pool, equally likely cells. Each move has as many as it can fill, and a copy in each spares a fetch.
    cells: Vec<[Move; BYTE]>,
    /// By pool, the rest of each move's chance.
    remainders: Vec<Alias>,
    events: usize,
    rates: Vec<f64>,
    slot_rate: f64,
}

impl Roster {
    /// Nothing unless the plan is for a small plain tree, which every state makes grow at a fair pace.
    pub fn new(schedule: &Schedule, steps: &[Step], plan: &Plan, sampling: &[f64]) -> Option<Box<Self>> {
        let Stop::Tips(tips) = plan.stop else { return None };
        let least = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);
        let (pools, events) = (schedule.pools(), steps.len());
        let has_fossils = schedule.events.iter().any(|event| event.kind.is_fossil());
        if tips as f64 / least(sampling) > MOST_LINEAGES
            || events + pools >= usize::from(SHARED)
            || has_fossils
            || plan.complete
            || plan.history
        {
            return None;
        }
        let mut moves: [Move; BYTE] =
            std::array::from_fn(|number| Move { number: number as u8, ..Move::default() });
        let growths = std::array::from_fn(|number| steps.get(number).map_or(0, |step| step.growth));
        for (own, (&Event { from, .. }, &Step { to, .. })) in
            moves.iter_mut().zip(schedule.events.iter().zip(steps))
        {
            let vacated = to.iter().filter(|&&pool| pool as usize == pools).count() as i16 - 1;
            let to = to.map(|pool| pool as u8);
            *own = Move { vacated, from: from as u8, to, is_split: vacated < 0, ..*own };
        }
        let (mut menus, mut rates, mut gains) = (vec![vec![]; pools + 1], vec![0.0; pools], vec![0.0; pools]);
        for (event, rate) in schedule.rates_at(0, 0.0).enumerate() {
            let from = usize::from(moves[event].from);
            menus[from].push((event, rate));
            rates[from] += rate;
            gains[from] -= rate * f64::from(moves[event].vacated);
        }
        let slot_rate = rates.iter().copied().fold(0.0, f64::max);
        if slot_rate > f64::min(PROPOSALS_PER_EVENT * least(&rates), PROPOSALS_PER_GAIN * least(&gains)) {
            return None;
        }
        let (mut cells, mut remainders) = (vec![[moves[usize::from(SHARED)]; BYTE]; pools + 1], Vec::new());
        for (pool, mut menu) in menus.into_iter().enumerate() {
            moves[events + pool].to = [pool as u8, pools as u8];
            menu.push((events + pool, slot_rate - rates.get(pool).unwrap_or(&0.0)));
            let shares = menu.iter().map(|&(number, rate)| (number, BYTE as f64 * rate / slot_rate));
            let whole =
                shares.clone().flat_map(|(number, share)| std::iter::repeat_n(number, share as usize));
            cells[pool].iter_mut().zip(whole).for_each(|(cell, number)| *cell = moves[number]);
            remainders.push(Alias::new(shares.map(|(number, share)| (number as u32, share.fract()))));
        }
        Some(Box::new(Self { moves, growths, cells, remainders, events, rates, slot_rate }))
    }

    /// A tree from the root's `split`, after which the size is `size`, until it is `target`. Nothing if all
    /// die.
    pub fn draw<const TALLIES: bool>(
        &self,
        split: u32,
        [size, target]: [i64; 2],
        sample: &Sampler,
        random: &mut Random,
    ) -> Option<Genealogy> {
        HISTORY.with_borrow_mut(|history| {
            let (state, age) = self.grow::<TALLIES>(history, split as u8, size, target, random)?;
            let mut living = vec![0; self.rates.len() + 1];
            history.slots.pools[..state.used].iter().for_each(|&pool| living[usize::from(pool)] += 1);
            let total: f64 = living.iter().zip(&self.rates).map(|(&count, rate)| count as f64 * rate).sum();
            let present = age - random.sample::<f64, _>(Exp1) / total;
            let sampled = sample(&living[..self.rates.len()], random)?;
            let mut tree = self.choose_tips(&mut history.slots, state.used, living, sampled, random);
            self.join::<TALLIES>(history, state.logged, present, &mut tree);
            Some(tree)
        })
    }

    /// The last state, and its age.
    fn grow<const TALLIES: bool>(
        &self,
        History { slots, log, stretches }: &mut History,
        split: u8,
        size: i64,
        target: i64,
        random: &mut Random,
    ) -> Option<(State, f64)> {
        [slots.pools[0], slots.pools[1]] = self.moves[usize::from(split)].to;
        log[0] = Entry { product: 1.0, event: split, slots: [0, 1] };
        stretches.clear();
        stretches.push(Stretch { first: 0, start: 0.0, wait: 0.0 });
        let (mut state, mut age) = (State { size, used: 2, vacancies: 0, product: 1.0, logged: 1 }, 0.0);
        while 0 < state.size && state.size < target {
            if state.vacancies == 0 {
                let fresh = state.used..state.used + 3 + state.used / 6;
                slots.pools[fresh.clone()].fill(self.rates.len() as u8);
                (state.vacancies, state.used) = (fresh.len() as u16, fresh.end);
                slots.vacant[1..].iter_mut().zip(fresh).for_each(|(vacant, slot)| *vacant = slot as u16);
            }
            let first = state.logged;
            log.resize(log.len().max(first + BYTE), Entry::default());
            let room = log[first..].first_chunk_mut().expect("there is room");
            self.propose::<TALLIES>(&mut state, target, slots, room, random);
            let stretch = Stretch { first, start: age, wait: (self.slot_rate * state.used as f64).recip() };
            age = stretch.age(state.product);
            stretches.push(stretch);
        }
        (state.size > 0).then_some((state, age))
    }

    /// One stretch.
    #[inline(never)]
    fn propose<const TALLIES: bool>(
        &self,
        state: &mut State,
        target: i64,
        slots: &mut Slots,
        log: &mut [Entry; BYTE],
        shared: &mut Random,
    ) {
        // Local copies stay in registers. One comparison of `above_least` sees both ends of its range.
        let (mut random, State { used, mut vacancies, .. }) = (shared.clone(), *state);
        let (mut product, mut logged, mut above_least) = (1.0, 0u8, state.size - 1);
        let cells = &self.cells[..];
        for _ in 0..STRETCH {
            // The high bits choose, and the low ones give the time.
            let bits = random.next_u64();
            product *= f64::from(bits as u32 | 1) / (1u64 << 32) as f64;
            let (slot, bits) = split_bits(bits, used as u64);
            let (slot, spare) = (slot as u16, slots.vacant[usize::from(vacancies)]);
            let pool = usize::from(slots.pools[usize::from(slot)]);
            let mut step = &cells[pool][(bits >> 56) as usize];
            if step.number == SHARED {
                step = self.remainder(pool, random.next_u64());
            }
            let event = step.number;
            log[usize::from(logged)] = Entry { product, event, slots: [slot, spare] };
            slots.pools[usize::from(slot)] = step.to[0];
            slots.pools[usize::from(spare)] = step.to[1];
            slots.vacant[usize::from(vacancies.wrapping_add(1))] = slot;
            vacancies = vacancies.wrapping_add_signed(step.vacated);
            // A tree needs only the splits.
            logged += u8::from(if TALLIES { usize::from(event) < self.events } else { step.is_split });
            above_least += self.growths[usize::from(event)];
            if vacancies == 0 || above_least as u64 >= (target - 1) as u64 {
                break;
            }
        }
        let logged = state.logged + usize::from(logged);
        (*shared, *state) = (random, State { size: above_least + 1, used, vacancies, product, logged });
    }

    #[cold]
    #[inline(always)]
    fn remainder(&self, pool: usize, bits: u64) -> &Move {
        &self.moves[self.remainders[pool].choose(bits) as usize]
    }

    /// A tree of tips alone, as many from each pool as `sampled` says, with room for its nodes.
    fn choose_tips(
        &self,
        slots: &mut Slots,
        used: usize,
        mut living: Vec<u64>,
        mut sampled: Vec<u64>,
        random: &mut Random,
    ) -> Genealogy {
        // One node past the root stands for none, and takes the writes that a branch would have skipped.
        let none = 2 * sampled.iter().sum::<u64>() as usize - 1;
        let (mut pools, mut next) = (vec![0; none + 1], 0);
        let is_all = living.starts_with(&sampled);
        sampled.push(0);
        for (&pool, node) in slots.pools[..used].iter().zip(&mut slots.nodes) {
            pools[next] = pool.into();
            let pool = usize::from(pool);
            let mut is_tip = pool < self.rates.len();
            if !is_all {
                is_tip = below(living[pool], random) < sampled[pool];
                living[pool] -= 1;
                sampled[pool] -= u64::from(is_tip);
            }
            *node = select_unpredictable(is_tip, next, none) as u16;
            next += usize::from(is_tip);
        }
        Genealogy { parents: vec![0; none + 1], ages: vec![0.0; none + 1], pools, ..Genealogy::default() }
    }

    /// Goes back through the log, and joins the tips.
    #[inline(never)]
    fn join<const TALLIES: bool>(
        &self,
        history: &mut History,
        mut end: usize,
        present: f64,
        tree: &mut Genealogy,
    ) {
        let (below, nodes) = (&mut history.slots.nodes, tree.parents.len() - 1);
        let (parents, ages, pools) =
            (&mut tree.parents[..=nodes], &mut tree.ages[..=nodes], &mut tree.pools[..=nodes]);
        let (none, mut next) = (nodes as u16, nodes.div_ceil(2));
        tree.tallies = vec![Tally::default(); if TALLIES { self.events } else { 0 }];
        for stretch in history.stretches.iter().rev() {
            let first = next;
            for &Entry { product, event, slots: [own, spare] } in history.log[stretch.first..end].iter().rev()
            {
                let Move { from, to, .. } = self.moves[usize::from(event)];
                let right = std::mem::replace(&mut below[usize::from(spare)], none);
                let left = below[usize::from(own)];
                let joins = left.max(right) != none;
                below[usize::from(own)] = select_unpredictable(joins, next as u16, left.min(right));
                // The last write to a node's parent is the one that joins it.
                (parents[usize::from(left)], parents[usize::from(right)]) = (next as i32, next as i32);
                (ages[next], pools[next]) = (product, from.into());
                if TALLIES {
                    let changes = (left != none && to[0] != from) || (right != none && to[1] != from);
                    let tally = &mut tree.tallies[usize::from(event)];
                    tally.total += 1;
                    tally.in_tree += u64::from(joins || (changes && next < nodes));
                }
                next += usize::from(joins);
            }
            ages[first..next].iter_mut().for_each(|age| *age = stretch.age(*age) - present);
            end = stretch.first;
        }
        parents[nodes - 1] = NO_PARENT;
        tree.parents.pop();
        tree.ages.pop();
        tree.pools.pop();
    }
}
