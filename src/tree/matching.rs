//! Finding names that come from elsewhere among a tree's.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use hashbrown::DefaultHashBuilder;
use hashbrown::hash_table::{Entry, HashTable};
use unicode_normalization::UnicodeNormalization;

use super::{Names, PackedNames};

const NO_MATCH: i32 = -1;
const AMBIGUOUS: i32 = -2;

/// Ever looser ways to compare names. The first under which a name matches decides.
const KEYS: [fn(&str, &mut String); 3] = [exact, with_underscores, loose];

fn exact(name: &str, key: &mut String) {
    key.push_str(name);
}

fn with_underscores(name: &str, key: &mut String) {
    key.extend(name.chars().map(|letter| if letter == ' ' { '_' } else { letter }));
}

/// Ignores case, the encoding of accents, and spaces and underscores, except between digits: `t1_2` is not `t12`.
fn loose(name: &str, key: &mut String) {
    let (mut after_digit, mut gap) = (false, false);
    let push = |letter: char| {
        if letter == '_' || letter.is_whitespace() {
            gap = true;
            return;
        }
        if gap && after_digit && letter.is_ascii_digit() {
            key.push('_');
        }
        key.push(letter);
        (after_digit, gap) = (letter.is_ascii_digit(), false);
    };
    if name.is_ascii() {
        name.bytes().map(|byte| char::from(byte.to_ascii_lowercase())).for_each(push);
    } else {
        name.nfkc().flat_map(char::to_lowercase).for_each(push);
    }
}

fn keys_of<'a>(names: impl Iterator<Item = Cow<'a, str>>, make_key: fn(&str, &mut String)) -> PackedNames {
    let (mut keys, mut key) = (PackedNames::default(), String::new());
    for name in names {
        key.clear();
        make_key(&name, &mut key);
        keys.push(&key);
    }
    keys
}

struct Lookup {
    keys: PackedNames,
    hasher: DefaultHashBuilder,
    /// The position of each key, complemented if the key repeats.
    table: HashTable<i32>,
}

impl Lookup {
    fn new(keys: PackedNames) -> Self {
        let (hasher, mut table) = (DefaultHashBuilder::default(), HashTable::with_capacity(keys.len()));
        let key_at = |entry: &i32| keys.get((*entry).max(!entry) as usize);
        for (position, key) in keys.iter().enumerate() {
            match table.entry(hasher.hash_one(key), |at| key_at(at) == key, |at| hasher.hash_one(key_at(at)))
            {
                Entry::Occupied(mut entry) => *entry.get_mut() = (*entry.get()).min(!entry.get()),
                Entry::Vacant(entry) => drop(entry.insert(position as i32)),
            }
        }
        Self { keys, hasher, table }
    }

    fn find(&self, key: &str) -> i32 {
        let is_key = |entry: &i32| self.keys.get((*entry).max(!entry) as usize) == key;
        match self.table.find(self.hasher.hash_one(key), is_key) {
            Some(&entry) if !key.is_empty() => {
                if entry < 0 {
                    AMBIGUOUS
                } else {
                    entry
                }
            }
            _ => NO_MATCH,
        }
    }
}

/// Distinct names, with the tables to look them up, each built when first needed.
pub struct NameIndex {
    pub names: Arc<Names>,
    lookups: [OnceLock<Lookup>; KEYS.len()],
}

impl NameIndex {
    pub fn new(names: Arc<Names>) -> Self {
        Self { names, lookups: Default::default() }
    }

    /// The position of each query: -1 if nothing matches it, and -2 if several names match equally well.
    pub fn find(&self, queries: &Names) -> Vec<i32> {
        if *self.names == *queries {
            return (0..queries.len() as i32).collect();
        }
        let mut found = vec![NO_MATCH; queries.len()];
        let mut open: Vec<usize> = (0..queries.len()).collect();
        for (make_key, lookup) in KEYS.into_iter().zip(&self.lookups) {
            if open.is_empty() {
                break;
            }
            let lookup = lookup.get_or_init(|| Lookup::new(keys_of(self.names.iter(), make_key)));
            let keys = keys_of(open.iter().map(|&query| queries.get(query)), make_key);
            open.iter().zip(keys.iter()).for_each(|(&query, key)| found[query] = lookup.find(key));
            open.retain(|&query| found[query] == NO_MATCH);
        }
        found
    }
}

/// Pairs of a query and a name that differ by a slip or two, closest first. These are hints, so the search is
/// bounded: it compares neighbours in alphabetical order, forwards and backwards.
pub fn near_matches(queries: &Names, names: &Names) -> Vec<(usize, usize)> {
    const MOST_NAMES: usize = 100_000;
    const LONGEST: usize = 200;
    const NEIGHBOURS: usize = 2;
    let [queries, names] = [queries, names].map(|names| keys_of(names.iter().take(MOST_NAMES), loose));
    let mut pairs = Vec::new();
    for backwards in [false, true] {
        let turn = |key: &str| if backwards { key.bytes().rev().collect() } else { key.as_bytes().to_vec() };
        let mut sorted: Vec<(Vec<u8>, usize)> = names.iter().map(turn).zip(0..).collect();
        sorted.sort_unstable();
        for (query, key) in queries.iter().enumerate().filter(|(_, key)| key.len() <= LONGEST) {
            let turned = turn(key);
            let at = sorted.partition_point(|(other, _)| *other < turned);
            for &(_, name) in &sorted[at.saturating_sub(NEIGHBOURS)..sorted.len().min(at + NEIGHBOURS)] {
                pairs.extend(slips(key, names.get(name)).map(|slips| (slips, query, name)));
            }
        }
    }
    pairs.sort_unstable();
    let mut used = vec![false; queries.len()];
    pairs.retain(|&(_, query, _)| !std::mem::replace(&mut used[query], true));
    pairs.into_iter().map(|(_, query, name)| (query, name)).collect()
}

/// The number of typing slips between two names, if it is small. Different numbers are no slip.
fn slips(one: &str, other: &str) -> Option<usize> {
    let allowed = (one.len() / 4).min(2);
    let digits = |name| str::bytes(name).filter(u8::is_ascii_digit);
    let letters = |name: &str| name.bytes().fold(0_u64, |set, byte| set | 1 << (byte % 64));
    let may_be_near = one.len().abs_diff(other.len()) <= allowed
        && (letters(one) ^ letters(other)).count_ones() as usize <= 2 * allowed
        && digits(one).eq(digits(other));
    may_be_near.then(|| strsim::osa_distance(one, other)).filter(|&slips| slips <= allowed)
}
