//! Tip names, node labels and the cells of tables, packed into one string.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::pacing::{Paced, filled, pace, pace_between, sort_paced};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PackedNames {
    text: String,
    ends: Vec<usize>,
}

impl PackedNames {
    #[inline]
    pub fn push(&mut self, name: &str) {
        self.text.push_str(name);
        self.ends.push(self.text.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.text[self.span(index)]
    }

    /// All names, with nothing between them.
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Where a name lies in `text`.
    #[inline]
    pub(super) fn span(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).paced().map(|index| self.get(index))
    }

    /// The positions of the names that repeat an earlier one.
    pub fn repeats(&self) -> Vec<usize> {
        // One bit per hash fits in the cache, and clears all but a few names. Only those enter a real set.
        let hasher = DefaultHashBuilder::default();
        let bits = (self.len() * 16).next_power_of_two().max(64);
        let slots: Vec<u32> =
            self.iter().map(|name| (hasher.hash_one(name) as usize & (bits - 1)) as u32).collect();
        let mut seen = filled([0_u64; 2], bits / 64);
        for &slot in slots.iter().paced() {
            let ([once, twice], bit) = (&mut seen[slot as usize / 64], 1 << (slot % 64));
            *twice |= *once & bit;
            *once |= bit;
        }
        let mut suspects = Distinct::default();
        (0..self.len())
            .paced()
            .filter(|&index| seen[slots[index] as usize / 64][1] >> (slots[index] % 64) & 1 == 1)
            .filter(|&index| !suspects.insert(self.get(index)).1)
            .collect()
    }
}

impl<S: AsRef<str>> FromIterator<S> for PackedNames {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut packed = Self::default();
        names.into_iter().paced().for_each(|name| packed.push(name.as_ref()));
        packed
    }
}

/// Different texts, numbered as they first came, which can be looked up.
#[derive(Default)]
pub struct Distinct {
    pub texts: PackedNames,
    hasher: DefaultHashBuilder,
    table: HashTable<u32>,
}

impl Distinct {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), ..Self::default() }
    }

    /// The number of the text, and whether it is new.
    #[inline]
    pub fn insert(&mut self, text: &str) -> (usize, bool) {
        let Self { texts, hasher, table } = self;
        let hash_again = |&number: &u32| {
            pace(number as usize);
            hasher.hash_one(texts.get(number as usize))
        };
        let entry =
            table.entry(hasher.hash_one(text), |&number| texts.get(number as usize) == text, hash_again);
        let number = *entry.or_insert(texts.len() as u32).get() as usize;
        let is_new = number == texts.len();
        if is_new {
            texts.push(text);
        }
        (number, is_new)
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<usize> {
        let is_text = |&number: &u32| self.texts.get(number as usize) == text;
        self.table.find(self.hasher.hash_one(text), is_text).map(|&number| number as usize)
    }

    /// As `find`, for each. A large table is read in three places, and short loops let those waits overlap.
    pub fn find_each(&self, texts: &PackedNames, mut take: impl FnMut(usize, Option<usize>)) {
        const BATCH: usize = 64;
        for start in (0..texts.len()).step_by(BATCH) {
            let (mut hashes, mut guesses, mut guessed) = ([0; BATCH], [None; BATCH], [None; BATCH]);
            let count = BATCH.min(texts.len() - start);
            pace_between(start, start + count);
            (0..count).for_each(|at| hashes[at] = self.hasher.hash_one(texts.get(start + at)));
            (0..count).for_each(|at| {
                guesses[at] = self.table.find(hashes[at], |_| true).map(|&number| number as usize)
            });
            (0..count).for_each(|at| guessed[at] = guesses[at].map(|number| self.texts.get(number)));
            for at in 0..count {
                let text = texts.get(start + at);
                take(
                    start + at,
                    if guessed[at].is_none_or(|guess| guess == text) { guesses[at] } else { self.find(text) },
                );
            }
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Distinct {
    fn from_iter<I: IntoIterator<Item = S>>(texts: I) -> Self {
        let mut distinct = Self::default();
        for text in texts {
            distinct.insert(text.as_ref());
        }
        distinct
    }
}

#[derive(Debug, Clone)]
pub enum Names {
    /// `t1` to `tn`, which take no memory.
    Numbered(usize),
    Given(PackedNames),
}

impl Names {
    pub fn len(&self) -> usize {
        match self {
            Self::Numbered(count) => *count,
            Self::Given(names) => names.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, tip: usize) -> Cow<'_, str> {
        match self {
            Self::Numbered(_) => ["t", itoa::Buffer::new().format(tip + 1)].concat().into(),
            Self::Given(names) => names.get(tip).into(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cow<'_, str>> {
        (0..self.len()).paced().map(|index| self.get(index))
    }

    /// The names that are flagged.
    pub(super) fn kept(&self, flags: &[bool]) -> PackedNames {
        let Self::Given(names) = self else {
            return (0..self.len()).paced().filter(|&tip| flags[tip]).map(|tip| self.get(tip)).collect();
        };
        let count = flags.iter().filter(|&&is_kept| is_kept).count();
        let text = String::with_capacity((names.text.len() / names.len() + 1) * count);
        let (mut kept, mut first) = (PackedNames { text, ends: Vec::with_capacity(count) }, 0);
        // Neighbours are copied together.
        for run in flags.chunks(1 << 12).flat_map(|part| part.chunk_by(bool::eq)) {
            pace_between(first, first + run.len());
            if run[0] {
                let (start, ends) = (names.span(first).start, &names.ends[first..][..run.len()]);
                let dropped = start - kept.text.len();
                kept.text.push_str(&names.text[start..ends[run.len() - 1]]);
                kept.ends.extend(ends.iter().map(|end| end - dropped));
            }
            first += run.len();
        }
        kept
    }

    /// The distinct texts, as they first appear, and the position of each text among those.
    pub fn factorize(&self) -> (PackedNames, Vec<u32>) {
        let mut distinct = Distinct::default();
        let codes = self.iter().map(|text| distinct.insert(&text).0 as u32).collect();
        (distinct.texts, codes)
    }
}

impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Numbered(one), Self::Numbered(other)) => one == other,
            (Self::Given(one), Self::Given(other)) => one == other,
            _ => self.len() == other.len() && self.iter().eq(other.iter()),
        }
    }
}

/// Labels of internal nodes, in the order of the nodes. Most nodes have none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Labels {
    pub(super) nodes: Vec<u32>,
    texts: PackedNames,
}

impl Labels {
    pub fn get(&self, node: usize) -> Option<&str> {
        self.nodes.binary_search(&(node as u32)).ok().map(|index| self.texts.get(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &str)> {
        self.nodes.iter().map(|&node| node as usize).zip(self.texts.iter())
    }

    pub(super) fn push(&mut self, node: usize, label: &str) {
        self.nodes.push(node as u32);
        self.texts.push(label);
    }
}

impl<S: AsRef<str>> FromIterator<(usize, S)> for Labels {
    fn from_iter<I: IntoIterator<Item = (usize, S)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        sort_paced(&mut pairs, |one, other| one.0.cmp(&other.0));
        let mut labels = Self::default();
        pairs.iter().paced().for_each(|(node, label)| labels.push(*node, label.as_ref()));
        labels
    }
}
