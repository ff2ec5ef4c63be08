//! A quicker way to small trees of a given size, whose time would go into the upkeep of a census.
//!
//! Each lineage has a slot, and all slots propose events at one rate. What a state does not use of that rate
//! is a blank, as is every proposal of an empty slot. No draw then waits for the one before it, and no branch
//! depends on the event. That pays while the slots stay in the fastest cache and blanks are few.

use std::mem::MaybeUninit;
use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::Exp1;

use super::census::Step;
use super::draw::{Column, alias_columns, below, split_bits};
use super::events::{Event, Pool};
use super::genealogy::{Genealogy, Tally};
use super::plan::{Plan, Stop};
use super::schedule::Schedule;
use crate::tree::NO_PARENT;
use crate::workers::Random;

/// Few enough proposals that their product stays within a float's range.
const STRETCH: usize = 128;
const MOST_LINEAGES: f64 = 4000.0;
const MOST_EVENTS: usize = 200;
/// The most proposals for each event, and for each lineage gained, that any state may need on average.
const PROPOSALS_PER_EVENT: f64 = 4.0;
const PROPOSALS_PER_GAIN: f64 = 40.0;

/// An event or a blank.
#[derive(Debug, Clone, Copy, Default)]
struct Move {
    growth: i64,
    event: u32,
    from: Pool,
    to: [u16; 2],
    /// What it adds to the empty slots, and to the log.
    vacated: i8,
    logged: u8,
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    /// The pool of its lineage. Once the tree is being built, the node below that lineage.
    held: u32,
    /// An entry in the stack of empty slots.
    vacant: u16,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    /// Its time within the stretch.
    product: f64,
    event: u32,
    /// That of the lineage, and an empty one, which a second daughter takes.
    slots: [u16; 2],
}

/// Proposals among a fixed number of slots. Waits add up as uniform numbers multiply, so only the events that
/// become nodes need a logarithm.
struct Stretch {
    entries: Range<usize>,
    start: f64,
    wait: f64,
}

impl Stretch {
    fn age(&self, product: f64) -> f64 {
        self.start + self.wait * product.ln()
    }
}

#[derive(Debug, Clone, Copy)]
struct State {
    size: i64,
    vacancies: usize,
    product: f64,
}

pub struct Roster {
    moves: Vec<Move>,
    /// An alias table of `width` columns for each pool, and last for an empty slot.
    columns: Vec<Column<Move>>,
    width: usize,
    rates: Vec<f64>,
    slot_rate: f64,
    /// About how many lineages a tree needs.
    lineages: usize,
}

/// A history that reached its size.
pub struct Growth {
    slots: Vec<Slot>,
    log: Vec<Entry>,
    stretches: Vec<Stretch>,
    present: f64,
    /// By pool.
    pub living: Vec<u64>,
}

impl Roster {
    /// Nothing unless the plan is for a small plain tree, which every state makes grow at a fair pace.
    pub fn new(schedule: &Schedule, steps: &[Step], plan: &Plan, sampling: &[f64]) -> Option<Self> {
        let Stop::Tips(tips) = plan.stop else { return None };
        let least = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);
        let lineages = tips as f64 / least(sampling);
        let has_fossils = schedule.events.iter().any(|event| event.kind.is_fossil());
        if lineages > MOST_LINEAGES
            || steps.len() > MOST_EVENTS
            || has_fossils
            || plan.complete
            || plan.history
        {
            return None;
        }
        let pools = schedule.pools();
        let moves: Vec<Move> = ((0..).zip(&schedule.events).zip(steps))
            .map(|((event, &Event { from, .. }), &Step { to, growth })| {
                let vacated = to.iter().filter(|&&pool| pool as usize == pools).count() as i8 - 1;
                Move { growth, event, from, to: to.map(|pool| pool as u16), vacated, logged: 1 }
            })
            .collect();
        let (mut menus, mut rates, mut gains) = (vec![vec![]; pools + 1], vec![0.0; pools], vec![0.0; pools]);
        for (step @ &Move { from, vacated, .. }, rate) in moves.iter().zip(schedule.rates_at(0, 0.0)) {
            menus[from as usize].push((*step, rate));
            rates[from as usize] += rate;
            gains[from as usize] -= rate * f64::from(vacated);
        }
        let slot_rate = rates.iter().copied().fold(0.0, f64::max);
        if slot_rate > f64::min(PROPOSALS_PER_EVENT * least(&rates), PROPOSALS_PER_GAIN * least(&gains)) {
            return None;
        }
        for (from, menu) in (0..).zip(&mut menus) {
            let blank = Move { from, to: [from as u16, pools as u16], ..Move::default() };
            menu.push((blank, slot_rate - rates.get(from as usize).unwrap_or(&0.0)));
        }
        let width = menus.iter().map(Vec::len).max()?;
        let columns = menus.into_iter().flat_map(|menu| alias_columns(menu.into_iter(), width)).collect();
        Some(Self { moves, columns, width, rates, slot_rate, lineages: lineages as usize })
    }

    /// From the root's `split`, after which the size is `size`, until it is `target`. Nothing if all die.
    pub fn grow(&self, split: u32, size: i64, target: i64, random: &mut Random) -> Option<Growth> {
        let empty = self.rates.len() as Pool;
        let mut slots = vec![Slot { held: empty, vacant: 0 }; 2 * self.lineages + 16];
        [slots[0].held, slots[1].held] = self.moves[split as usize].to.map(Pool::from);
        let mut log = Vec::with_capacity(4 * self.lineages + STRETCH);
        log.push(Entry { product: 1.0, event: split, slots: [0, 1] });
        let (mut stretches, mut age, mut used) = (Vec::with_capacity(32), 0.0, 2);
        let mut state = State { size, vacancies: 0, product: 1.0 };
        while stretches.is_empty() || (0 < state.size && state.size < target) {
            if state.vacancies == 0 {
                state.vacancies = 4 + used / 4;
                let fresh = used..used + state.vacancies;
                slots.iter_mut().zip(fresh).for_each(|(slot, fresh)| slot.vacant = fresh as u16);
                used += state.vacancies;
            }
            let first = if stretches.is_empty() { 0 } else { log.len() };
            log.reserve(STRETCH);
            let room = log.spare_capacity_mut().first_chunk_mut().expect("it was reserved");
            let logged = self.propose(&mut state, target, &mut slots[..=used], room, random);
            // SAFETY: `propose` wrote that many entries.
            unsafe { log.set_len(log.len() + logged) };
            let stretch = Stretch {
                entries: first..log.len(),
                start: age,
                wait: (self.slot_rate * used as f64).recip(),
            };
            age = stretch.age(state.product);
            stretches.push(stretch);
        }
        if state.size <= 0 {
            return None;
        }
        slots.truncate(used);
        let mut living = vec![0; self.rates.len() + 1];
        slots.iter().for_each(|slot| living[slot.held as usize] += 1);
        living.pop();
        let total: f64 = living.iter().zip(&self.rates).map(|(&count, rate)| count as f64 * rate).sum();
        Some(Growth { slots, log, stretches, present: age - random.sample::<f64, _>(Exp1) / total, living })
    }

    /// One stretch, among all slots but the last. Returns how many events it logged.
    #[inline(never)]
    fn propose(
        &self,
        state: &mut State,
        target: i64,
        slots: &mut [Slot],
        log: &mut [MaybeUninit<Entry>; STRETCH],
        shared: &mut Random,
    ) -> usize {
        let (columns, width, used) = (&self.columns[..], self.width, slots.len() as u64 - 1);
        // Local copies stay in registers.
        let (mut random, State { mut size, mut vacancies, .. }) = (shared.clone(), *state);
        let (mut product, mut logged) = (1.0, 0);
        for _ in 0..STRETCH {
            if size <= 0 || size >= target || vacancies == 0 {
                break;
            }
            // The high bits choose, and the low ones give the time.
            let bits = random.next_u64();
            product *= (f64::from(bits as u32) + 0.5) / (1u64 << 32) as f64;
            let (slot, bits) = split_bits(bits, used);
            let (column, bits) = split_bits(bits, width as u64);
            let step = columns[slots[slot as usize].held as usize * width + column as usize].choose(bits);
            let spare = slots[vacancies - 1].vacant;
            slots[slot as usize].held = step.to[0].into();
            slots[usize::from(spare)].held = step.to[1].into();
            slots[vacancies].vacant = slot as u16;
            vacancies = vacancies.wrapping_add_signed(step.vacated.into());
            log[logged % STRETCH].write(Entry { product, event: step.event, slots: [slot as u16, spare] });
            logged += usize::from(step.logged);
            size += step.growth;
        }
        (*shared, *state) = (random, State { size, vacancies, product });
        logged
    }

    /// The tree of the samples, which `sampled` counts by pool.
    pub fn build(&self, growth: Growth, mut sampled: Vec<u64>, random: &mut Random) -> Genealogy {
        let Growth { mut slots, log, stretches, present, mut living } = growth;
        let nodes = 2 * sampled.iter().sum::<u64>() as usize - 1;
        // One node past the root stands for none, and takes the writes that a branch would have skipped.
        let (none, mut next) = (nodes as u32, 0);
        let (mut parents, mut ages, mut pools) =
            (vec![0; nodes + 1], vec![0.0; nodes + 1], vec![0; nodes + 1]);
        let is_all = sampled == living;
        sampled.push(0);
        living.push(slots.len() as u64);
        for Slot { held, .. } in &mut slots {
            let pool = *held as usize;
            let mut is_tip = pool < self.rates.len();
            if !is_all {
                is_tip = below(living[pool], random) < sampled[pool];
                living[pool] -= 1;
                sampled[pool] -= u64::from(is_tip);
            }
            pools[next] = std::mem::replace(held, if is_tip { next as u32 } else { none });
            next += usize::from(is_tip);
        }

        let mut tallies = vec![Tally::default(); self.moves.len()];
        for stretch in stretches.iter().rev() {
            let first = next;
            for &Entry { product, event, slots: [own, spare] } in log[stretch.entries.clone()].iter().rev() {
                let Move { from, to, .. } = self.moves[event as usize];
                let right = std::mem::replace(&mut slots[usize::from(spare)].held, none);
                let held = &mut slots[usize::from(own)].held;
                let (left, joins) = (*held, right.max(*held) != none);
                *held = std::hint::select_unpredictable(joins, next as u32, left.min(right));
                // The last write to a node's parent is the one that joins it.
                (parents[left as usize], parents[right as usize]) = (next as i32, next as i32);
                (ages[next], pools[next]) = (product, from);
                let changes =
                    ((left != none) & (to[0] != from as u16)) | ((right != none) & (to[1] != from as u16));
                let tally = &mut tallies[event as usize];
                tally.total += 1;
                tally.in_tree += u64::from(joins | (changes & (next < nodes)));
                next += usize::from(joins);
            }
            ages[first..next].iter_mut().for_each(|age| *age = stretch.age(*age) - present);
        }
        parents[nodes - 1] = NO_PARENT;
        parents.pop();
        ages.pop();
        pools.pop();
        Genealogy { parents, ages, pools, tallies, ..Genealogy::default() }
    }
}
