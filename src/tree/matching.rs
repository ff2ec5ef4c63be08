//! Finding names that come from elsewhere among a tree's.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use unicode_normalization::UnicodeNormalization;

use super::{Distinct, Names, PackedNames, kept_in};
use crate::pacing::{Paced, pace_between};

const NO_MATCH: i32 = -1;
const AMBIGUOUS: i32 = -2;
/// Queries are few if the names are this many times more.
const FEW: usize = 16;
/// A table of all names costs about as much as this many scans for a few.
const SCANS: usize = 4;

/// The second argument is empty room for the key.
type MakeKey = for<'a> fn(&'a str, &'a mut String) -> &'a str;

/// Ever looser ways to compare names. The first under which a name matches decides.
const KEYS: [MakeKey; 3] = [exact, with_underscores, loose];

fn exact<'a>(name: &'a str, _: &'a mut String) -> &'a str {
    name
}

fn with_underscores<'a>(name: &'a str, key: &'a mut String) -> &'a str {
    if !name.bytes().any(|byte| byte == b' ') {
        return name;
    }
    key.extend(name.chars().map(|letter| if letter == ' ' { '_' } else { letter }));
    key
}

/// Ignores case, the encoding of accents, and spaces, underscores and invisible marks, except between digits:
/// `t1_2` is not `t12`.
fn loose<'a>(name: &'a str, key: &'a mut String) -> &'a str {
    let (mut after_digit, mut gap) = (false, false);
    let push = |letter: char| {
        let is_invisible = matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
        if letter == '_' || letter.is_whitespace() || is_invisible {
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
    key
}

fn for_each_key<'a>(
    names: impl Iterator<Item = Cow<'a, str>>,
    make_key: MakeKey,
    mut take: impl FnMut(usize, &str),
) {
    let mut key = String::new();
    for (position, name) in names.enumerate() {
        key.clear();
        take(position, make_key(&name, &mut key));
    }
}

fn keys_of<'a>(names: impl Iterator<Item = Cow<'a, str>>, make_key: MakeKey) -> PackedNames {
    let mut keys = PackedNames::default();
    for_each_key(names, make_key, |_, key| keys.push(key));
    keys
}

/// What each key matches among some names.
struct Lookup {
    keys: Distinct,
    /// Empty while each key has the number of its name.
    matches: Vec<i32>,
}

impl Lookup {
    fn of_all(names: &Names, make_key: MakeKey) -> Self {
        let (mut keys, mut matches) = (Distinct::with_capacity(names.len()), Vec::new());
        for_each_key(names.iter(), make_key, |position, key| match keys.insert(key) {
            (_, true) => matches.extend((!matches.is_empty()).then_some(position as i32)),
            (number, false) => {
                matches.extend(matches.len() as i32..keys.texts.len() as i32);
                matches[number] = AMBIGUOUS;
            }
        });
        Self { keys, matches }
    }

    /// Knows only the wanted keys. Its table stays in the cache, however many the names are.
    fn of_few(names: &Names, make_key: MakeKey, wanted: &PackedNames) -> Self {
        let keys: Distinct = wanted.iter().collect();
        let mut matches = vec![NO_MATCH; keys.texts.len()];
        for_each_key(names.iter(), make_key, |position, key| {
            if let Some(number) = keys.find(key) {
                matches[number] = if matches[number] == NO_MATCH { position as i32 } else { AMBIGUOUS };
            }
        });
        Self { keys, matches }
    }

    fn find_each(&self, keys: &PackedNames, mut take: impl FnMut(usize, i32)) {
        self.keys.find_each(keys, |query, number| {
            if let Some(number) = number.filter(|_| !keys.get(query).is_empty()) {
                take(query, self.matches.get(number).copied().unwrap_or(number as i32));
            }
        });
    }
}

/// Distinct names, with the tables to look them up, each built once it would pay.
pub struct NameIndex {
    pub names: Arc<Names>,
    lookups: [OnceLock<Lookup>; KEYS.len()],
    scans: [AtomicUsize; KEYS.len()],
}

impl NameIndex {
    pub fn new(names: Arc<Names>) -> Self {
        Self { names, lookups: Default::default(), scans: Default::default() }
    }

    /// The position of each query: -1 if nothing matches it, and -2 if several names match equally well.
    pub fn find(&self, queries: &Names) -> Vec<i32> {
        if *self.names == *queries {
            return (0..queries.len() as i32).collect();
        }
        let mut found = vec![NO_MATCH; queries.len()];
        let mut open: Vec<u32> = (0..queries.len() as u32).collect();
        for ((make_key, lookup), scans) in KEYS.into_iter().zip(&self.lookups).zip(&self.scans) {
            if open.is_empty() {
                break;
            }
            let keys = keys_of(open.iter().paced().map(|&query| queries.get(query as usize)), make_key);
            let is_few = keys.len() < self.names.len() / FEW;
            let lookup = if is_few && lookup.get().is_none() && scans.fetch_add(1, Ordering::Relaxed) < SCANS
            {
                &Lookup::of_few(&self.names, make_key, &keys)
            } else {
                kept_in(lookup, || Lookup::of_all(&self.names, make_key))
            };
            lookup.find_each(&keys, |query, position| found[open[query] as usize] = position);
            open.retain(|&query| found[query as usize] == NO_MATCH);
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
            pace_between(query * LONGEST, (query + 1) * LONGEST);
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
