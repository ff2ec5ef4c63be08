//! What can be wrong with a well-formed tree: its lengths and its names.

use std::sync::OnceLock;

use super::{Names, Times, Tree};
use crate::error::{Error, Result};
use crate::pacing::Paced;

const EXAMPLES: usize = 3;
/// Far past any unit of time, and small enough that no sum of lengths overflows.
const MAX_LENGTH: f64 = 1e100;

/// A tree and all its faults. Bad lengths are set to 0, so that a report can go on to other matters.
pub struct Checked {
    pub tree: Tree,
    pub faults: Vec<String>,
}

impl Checked {
    pub fn sound(self) -> Result<Tree> {
        if self.faults.is_empty() { Ok(self.tree) } else { Err(Error::Input(self.faults.join("\n"))) }
    }
}

pub fn check(mut tree: Tree) -> Checked {
    let mut faults = Vec::new();
    let is_sound = |length: &f64| (0.0..=MAX_LENGTH).contains(length);
    if !tree.lengths().iter().all(is_sound) {
        faults = length_faults(&tree);
        let mended = tree.lengths().iter().paced().map(|length| if is_sound(length) { *length } else { 0.0 });
        (tree.times, tree.derived) = (Times::Lengths(mended.collect()), OnceLock::new());
    }
    if let Names::Given(names) = tree.names().as_ref() {
        let unnamed: Vec<usize> = (0..names.len()).paced().filter(|&tip| names.get(tip).is_empty()).collect();
        if !unnamed.is_empty() {
            faults.push(format!(
                "{} no name: {}. Look for a stray comma, or name every tip.",
                counted(unnamed.len(), "tip has", "tips have"),
                examples(&unnamed, |tip| match tip {
                    0 => "the first".into(),
                    _ => format!("number {}, after '{}'", tip + 1, names.get(tip - 1)),
                }),
            ));
        }
        let mut repeats = names.repeats();
        repeats.retain(|&tip| !names.get(tip).is_empty());
        if !repeats.is_empty() {
            faults.push(format!(
                "{} a duplicate name: {}. Often a species was sampled twice, or names were cut short. Keep one tip \
                 for each species, or rename them.",
                counted(repeats.len(), "tip has", "tips have"),
                examples(&repeats, |tip| format!("'{}' (tip number {})", names.get(tip), tip + 1)),
            ));
        }
    }
    Checked { tree, faults }
}

fn length_faults(tree: &Tree) -> Vec<String> {
    let lengths = tree.lengths();
    if tree.edges().all(|(node, _)| lengths[node].is_nan()) {
        return vec![format!(
            "All {} branch lengths are missing, so this is a cladogram. Give a dated tree, saved with its lengths.",
            tree.root()
        )];
    }
    let fault = |kind: &str, is_bad: fn(f64) -> bool, advice: &str| {
        let nodes: Vec<usize> = (0..lengths.len()).paced().filter(|&node| is_bad(lengths[node])).collect();
        let place = |node: usize| match lengths[node] {
            length if length.is_nan() => format!("above {}", describe(tree, node)),
            length => format!("{length:?} above {}", describe(tree, node)),
        };
        let count = counted(nodes.len(), "branch length is", "branch lengths are");
        (!nodes.is_empty()).then(|| format!("{count} {kind}: {}. {advice}", examples(&nodes, place)))
    };
    let faults = [
        fault(
            "missing",
            f64::is_nan,
            "Often tips were added or the tree was rerooted by hand, or lengths have decimal commas. Give every \
             branch a length, with a decimal point.",
        ),
        fault(
            "negative",
            |length| length < 0.0,
            "Summary trees with mean or median node heights often have these, as do neighbour-joining trees. In \
             TreeAnnotator, choose common ancestor heights.",
        ),
        fault(
            "infinite or too large",
            |length| length > MAX_LENGTH,
            "Dating may have failed. Date the tree again.",
        ),
    ];
    faults.into_iter().flatten().collect()
}

/// A node, in words that a user can search the file for.
fn describe(tree: &Tree, node: usize) -> String {
    if node < tree.n_tips() {
        return format!("tip '{}'", tree.names().get(node));
    }
    let mut a_tip: Vec<usize> = (0..=node).paced().collect();
    let mut below = Vec::new();
    for (child, parent) in tree.edges().take(node).filter(|&(_, parent)| parent <= node) {
        a_tip[parent] = a_tip[child];
        if parent == node && below.len() < 2 {
            below.push(format!("'{}'", tree.names().get(a_tip[child])));
        }
    }
    format!("the ancestor of {}", below.join(" and "))
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn examples(items: &[usize], show: impl Fn(usize) -> String) -> String {
    let shown: Vec<String> = items.iter().take(EXAMPLES).map(|&item| show(item)).collect();
    shown.join("; ") + if items.len() > EXAMPLES { "; ..." } else { "" }
}
