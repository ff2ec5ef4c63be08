//! Building the tree from the history of the counts, backward in time.
//!
//! Lineages of one pool are exchangeable. So when k of its n lineages lead to tips, an event that left a
//! lineage in the pool left one of those with chance k / n. Only they are followed, and nodes arise in
//! order of age, which is an order that a tree needs.
//!
//! Deciding which events touch the tree needs only n and k, so it is done for a block of events before any
//! node is made. Neither loop then has a branch that is hard to predict, and cache misses overlap.

use super::census::Entry;
use super::draw::below;
use super::events::{Event, Kind, Pool};
use crate::pacing::{Paced, filled};
use crate::tree::NO_PARENT;
use crate::workers::Random;

const BLOCK: usize = 512;
/// Beyond this many tips, the lists of followed lineages outgrow the cache.
const CACHED_TIPS: usize = 200_000;

/// A change of state on the edge above `node`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Change {
    pub node: u32,
    pub age: f64,
    pub event: u32,
    pub to: Pool,
}

/// How often an event happened.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub total: u64,
    /// As a node, a tip or a change of state in the tree.
    pub in_tree: u64,
}

/// Tips come first: the sampled living ones by pool, any other living ones, and then the rest by age.
#[derive(Debug, Clone, Default)]
pub struct Genealogy {
    pub parents: Vec<i32>,
    pub ages: Vec<f64>,
    /// At an internal node, just before the split.
    pub pools: Vec<Pool>,
    /// The tips that are no samples, which only a complete tree has.
    pub unsampled: Vec<u32>,
    /// By event.
    pub tallies: Vec<Tally>,
    /// Oldest first.
    pub changes: Option<Vec<Change>>,
}

/// An event as this pass needs it.
#[derive(Debug, Clone, Copy)]
pub struct Undoing {
    event: Event,
    makes_tip: bool,
    /// A split that changes no state, or a death that the tree leaves out. Most events are.
    is_plain: bool,
    is_split: bool,
}

impl Undoing {
    pub fn new(event: Event, complete: bool) -> Self {
        let is_split = event.kind == Kind::Speciation;
        let makes_tip = event.kind.is_fossil() || (complete && event.kind.is_death());
        let is_plain =
            if is_split { event.to == [event.from; 2] } else { event.kind.is_death() && !complete };
        Self { event, makes_tip, is_plain, is_split }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    all: u64,
    followed: u64,
}

/// An entry of a block that touches the tree.
#[derive(Debug, Clone, Copy, Default)]
struct Touch {
    index: u16,
    /// Which of the lineages that it left are followed.
    followed: [bool; 2],
    /// The place of the lineage that it befell among the followed ones. At first, how many places there are.
    place: u32,
}

/// The tips that a tree will have.
pub struct Tips<'a> {
    /// By pool.
    pub living: &'a [u64],
    pub sampled: &'a [u64],
    /// With the fossils, and everything else if the tree is complete.
    pub total: usize,
}

pub struct Builder<'a> {
    undoings: &'a [Undoing],
    /// The age, on the census's clock, at which the simulation ended.
    present: f64,
    counts: Vec<Count>,
    /// By pool: the nodes below the lineages that are followed. Their order is kept random, so the last will
    /// do for a random one.
    followed: Vec<Vec<u32>>,
    next_tip: usize,
    next_node: usize,
    /// The daughters of the latest nodes, which do not yet know their parents.
    daughters: Vec<[u32; 2]>,
    tree: Genealogy,
}

impl<'a> Builder<'a> {
    pub fn new(undoings: &'a [Undoing], tips: &Tips, present: f64, history: bool) -> Self {
        let nodes = 2 * tips.total - 1;
        let mut tree = Genealogy {
            parents: filled(0, nodes),
            ages: vec![0.0; nodes],
            pools: vec![0; nodes],
            unsampled: Vec::new(),
            tallies: vec![Tally::default(); undoings.len()],
            changes: history.then(Vec::new),
        };
        tree.parents[nodes - 1] = NO_PARENT;
        let counts =
            tips.living.iter().zip(tips.sampled).map(|(&all, &followed)| Count { all, followed }).collect();
        // The samples of one pool are alike, so any order of them is as good as a random one.
        let mut next_tip = 0;
        let number_tips = |(pool, &sampled)| {
            let first = next_tip;
            next_tip += sampled as usize;
            tree.pools[first..next_tip].iter_mut().paced().for_each(|tip| *tip = pool);
            (first as u32..next_tip as u32).paced().collect()
        };
        let followed = (0..).zip(tips.sampled).map(number_tips).collect();
        Self {
            undoings,
            present,
            counts,
            followed,
            next_tip,
            next_node: tips.total,
            daughters: Vec::with_capacity(BLOCK),
            tree,
        }
    }

    /// Makes tips of the living lineages that were not sampled.
    pub fn add_unsampled(&mut self, random: &mut Random) {
        for pool in 0..self.counts.len() {
            let Count { all, followed } = self.counts[pool];
            self.counts[pool].followed = all;
            for _ in followed..all {
                let tip = self.add_tip(pool as Pool, 0.0, false);
                self.follow(pool as Pool, tip, random);
            }
        }
    }

    /// Undoes a stretch of the log, from its end.
    pub fn undo(&mut self, entries: &[Entry], random: &mut Random) {
        let mut touching = [Touch::default(); BLOCK];
        for block in entries.rchunks(BLOCK) {
            let found = self.find_touching(block, &mut touching, random);
            let touching = &mut touching[..found];
            touching.iter_mut().for_each(|touch| touch.place = below(touch.place.into(), random) as u32);
            if self.next_tip > CACHED_TIPS {
                self.fetch_places(block, touching);
            }
            self.draw_touching(block, touching);
            self.set_parents();
        }
    }

    /// Undoes events of one instant, none of which can act on the outcome of another.
    pub fn undo_together(&mut self, events: &[(u32, u64)], age: f64, random: &mut Random) {
        let mut nodes = Vec::new();
        for &(event, times) in events {
            let Undoing { event: Event { from, to, .. }, makes_tip, is_plain, is_split } =
                self.undoings[event as usize];
            for _ in 0..if is_plain && !is_split { 0 } else { times } {
                let followed = to.map(|pool| take(&mut self.counts, pool, random));
                if makes_tip || followed != [false; 2] {
                    nodes.push((from, self.trace(event, followed, age - self.present)));
                }
            }
        }
        for &(event, times) in events {
            self.tree.tallies[event as usize].total += times;
            self.counts[self.undoings[event as usize].event.from as usize].all += times;
        }
        for (pool, node) in nodes {
            self.counts[pool as usize].followed += 1;
            self.follow(pool, node, random);
        }
    }

    /// The changes of state kept so far.
    pub fn changes(&self) -> usize {
        self.tree.changes.as_ref().map_or(0, Vec::len)
    }

    pub fn finish(mut self) -> Genealogy {
        self.set_parents();
        debug_assert_eq!(self.next_node, self.tree.parents.len());
        self.tree.changes.iter_mut().for_each(|changes| changes.reverse());
        self.tree
    }

    /// Takes the counts back through a block. Lists the entries that touch the tree, and returns their number.
    #[inline(never)]
    fn find_touching(&mut self, block: &[Entry], found: &mut [Touch; BLOCK], shared: &mut Random) -> usize {
        let (undoings, counts) = (self.undoings, &mut self.counts[..]);
        let tallies = &mut self.tree.tallies[..undoings.len()];
        // A local copy stays in registers.
        let (mut random, mut length) = (shared.clone(), 0);
        for (index, entry) in block.iter().enumerate().rev() {
            let Undoing { event, makes_tip, is_plain, is_split } = &undoings[entry.event as usize];
            tallies[entry.event as usize].total += 1;
            if *is_plain {
                let count = &mut counts[event.from as usize];
                let pairs = |lineages: u64| lineages * lineages.wrapping_sub(1);
                let joins = is_split & (below(pairs(count.all), &mut random) < pairs(count.followed));
                count.all = count.all + 1 - 2 * u64::from(*is_split);
                count.followed -= u64::from(joins);
                found[length % BLOCK] =
                    Touch { index: index as u16, followed: [true; 2], place: count.followed as u32 };
                length += usize::from(joins);
            } else {
                let followed =
                    [take(counts, event.to[0], &mut random), take(counts, event.to[1], &mut random)];
                let touches = makes_tip | followed[0] | followed[1];
                let count = &mut counts[event.from as usize];
                count.all += 1;
                count.followed += u64::from(touches);
                found[length % BLOCK] = Touch { index: index as u16, followed, place: count.followed as u32 };
                length += usize::from(touches);
            }
        }
        *shared = random;
        length
    }

    /// Reads the places that a block will write, in a loop short enough to have many misses under way.
    #[inline(never)]
    fn fetch_places(&self, block: &[Entry], touching: &[Touch]) {
        let mut places = [&0; BLOCK];
        for (place, touch) in places.iter_mut().zip(touching) {
            let from = self.undoings[block[usize::from(touch.index)].event as usize].event.from;
            *place = self.followed[from as usize].get(touch.place as usize).unwrap_or(&0);
        }
        std::hint::black_box(places[..touching.len()].iter().fold(0, |all, &node| all ^ node));
    }

    #[inline(never)]
    fn draw_touching(&mut self, block: &[Entry], touching: &[Touch]) {
        for &Touch { index, followed, place } in touching {
            let Entry { age, event } = block[usize::from(index)];
            let Undoing { event: Event { from, .. }, is_plain, .. } = self.undoings[event as usize];
            if is_plain {
                let (node, nodes) = (self.next_node as u32, &mut self.followed[from as usize]);
                let [left, right] = *nodes.last_chunk().expect("two are followed");
                nodes.pop();
                let (last, place) = (nodes.len() - 1, place as usize);
                nodes[last] = nodes[place];
                nodes[place] = node;
                self.join([left, right], event, from, age - self.present);
            } else {
                let node = self.trace(event, followed, age - self.present);
                self.follow_at(from, node, place as usize);
            }
        }
    }

    #[inline(never)]
    fn set_parents(&mut self) {
        let (parents, first) = (&mut self.tree.parents[..], (self.next_node - self.daughters.len()) as i32);
        for (node, [left, right]) in (first..).zip(self.daughters.drain(..)) {
            parents[left as usize] = node;
            parents[right as usize] = node;
        }
    }

    /// Stops following the lineages that an event left, and returns the node below the one that it befell.
    #[inline(never)]
    fn trace(&mut self, event: u32, followed: [bool; 2], age: f64) -> u32 {
        let Undoing { event: Event { kind, from, to }, makes_tip, .. } = self.undoings[event as usize];
        let is_below_root = self.next_node < self.tree.parents.len();
        let (mut nodes, mut shows) = ([None; 2], makes_tip);
        for side in (0..2).filter(|&side| followed[side]) {
            let (to, node) = (to[side], self.followed[to[side] as usize].pop().expect("one is followed"));
            nodes[side] = Some(node);
            if to != from && is_below_root {
                shows = true;
                self.tree
                    .changes
                    .iter_mut()
                    .for_each(|changes| changes.push(Change { node, age, event, to }));
            }
        }
        if makes_tip {
            nodes[1] = Some(self.add_tip(from, age, kind.is_fossil()));
        }
        if let [Some(left), Some(right)] = nodes {
            return self.join([left, right], event, from, age);
        }
        self.tree.tallies[event as usize].in_tree += u64::from(shows);
        nodes[0].or(nodes[1]).expect("the event touches the tree")
    }

    fn follow(&mut self, pool: Pool, node: u32, random: &mut Random) {
        let places = self.followed[pool as usize].len() as u64 + 1;
        self.follow_at(pool, node, below(places, random) as usize);
    }

    #[inline(always)]
    fn follow_at(&mut self, pool: Pool, node: u32, place: usize) {
        let nodes = &mut self.followed[pool as usize];
        let last = nodes.len();
        nodes.push(node);
        nodes.swap(last, place);
    }

    fn add_tip(&mut self, pool: Pool, age: f64, is_sample: bool) -> u32 {
        let tip = self.next_tip;
        (self.tree.pools[tip], self.tree.ages[tip]) = (pool, age);
        self.tree.unsampled.extend((!is_sample).then_some(tip as u32));
        self.next_tip += 1;
        tip as u32
    }

    #[inline(always)]
    fn join(&mut self, daughters: [u32; 2], event: u32, pool: Pool, age: f64) -> u32 {
        let node = self.next_node;
        self.daughters.push(daughters);
        (self.tree.pools[node], self.tree.ages[node]) = (pool, age);
        self.tree.tallies[event as usize].in_tree += 1;
        self.next_node += 1;
        node as u32
    }
}

/// Removes a random lineage from a pool's count, and tells whether it was followed.
#[inline(always)]
fn take(counts: &mut [Count], pool: Pool, random: &mut Random) -> bool {
    counts.get_mut(pool as usize).is_some_and(|count| {
        let is_followed = below(count.all, random) < count.followed;
        count.all -= 1;
        count.followed -= u64::from(is_followed);
        is_followed
    })
}
