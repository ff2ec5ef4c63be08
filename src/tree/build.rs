//! Trees from arrays that nobody has checked, with nodes in any order.

use std::sync::Arc;

use super::faults::check;
use super::newick::too_large;
use super::{Labels, MAX_NODES, MAX_TIPS, NO_PARENT, Names, Times, Tree};
use crate::error::{Error, Result};
use crate::pacing::{Paced, pace};

pub struct Draft {
    pub parents: Vec<i64>,
    pub times: Times,
    /// One for each childless node, in the order of the nodes.
    pub names: Option<Arc<Names>>,
    pub labels: Vec<(usize, String)>,
}

impl Draft {
    /// Checks the arrays. Nodes are numbered anew only if they break the rule; tips keep their order.
    pub fn build(self) -> Result<Tree> {
        let refuse = |message: String| Err(Error::Input(message));
        let Self { parents, mut times, names, labels } = self;
        let n_nodes = parents.len();
        if let Times::Ages { ages, .. } = &times
            && let Some(node) = ages.iter().position(|age| !(age.is_finite() && *age >= 0.0))
        {
            return refuse(format!(
                "Node {node} has age {}. Ages run back from the present, at 0.",
                ages[node]
            ));
        }
        let (Times::Lengths(values) | Times::Ages { ages: values, .. }) = &mut times;
        if values.len() != n_nodes {
            return refuse(format!(
                "There are {n_nodes} parents but {} times. Give one for each node.",
                values.len()
            ));
        }
        let (n_tips, order) = children_first(&parents)?;
        let names = names.unwrap_or_else(|| Names::Numbered(n_tips).into());
        if names.len() != n_tips {
            return refuse(format!(
                "There are {n_tips} tips but {} names. Give one for each tip.",
                names.len()
            ));
        }
        let mut numbers = vec![0; n_nodes];
        order.iter().paced().enumerate().for_each(|(new, &old)| numbers[old as usize] = new as i32);
        let is_inner = |node: usize| numbers.get(node).is_some_and(|&new| new as usize >= n_tips);
        if let Some((node, _)) = labels.iter().find(|(node, _)| !is_inner(*node)) {
            return refuse(format!("Labels are for internal nodes, and {node} is not one."));
        }
        *values = order.iter().paced().map(|&old| values[old as usize]).collect();
        let renumbered = |old: i64| usize::try_from(old).map_or(NO_PARENT, |old| numbers[old]);
        let parents = order.iter().paced().map(|&old| renumbered(parents[old as usize])).collect();
        let labels: Labels =
            labels.into_iter().paced().map(|(node, label)| (numbers[node] as usize, label)).collect();
        if let Times::Lengths(lengths) = &mut times
            && lengths[n_nodes - 1].is_nan()
        {
            lengths[n_nodes - 1] = 0.0;
        }
        let mut tree = check(Tree::new(parents, times, names, labels)).sound()?;
        tree.derived.take();
        Ok(tree)
    }
}

/// The number of tips, and the nodes with the tips first and every other after its children.
fn children_first(parents: &[i64]) -> Result<(usize, Vec<u32>)> {
    let refuse = |message: String| Err(Error::Input(message));
    let n_nodes = parents.len();
    let mut pending = vec![0_u32; n_nodes];
    let mut roots = 0;
    for (node, &parent) in parents.iter().enumerate().paced() {
        match usize::try_from(parent) {
            Ok(parent) if parent < n_nodes => pending[parent] += 1,
            _ if parent == i64::from(NO_PARENT) => roots += 1,
            _ => {
                return refuse(format!(
                    "Node {node} has parent {parent}, but nodes run from 0 to {}.",
                    n_nodes - 1
                ));
            }
        }
    }
    if roots != 1 {
        return refuse(format!("{roots} nodes have parent -1. A tree has exactly one root."));
    }
    let mut order: Vec<u32> =
        (0..n_nodes as u32).paced().filter(|&node| pending[node as usize] == 0).collect();
    let n_tips = order.len();
    if n_tips > MAX_TIPS || n_nodes > MAX_NODES {
        return Err(too_large(n_tips, n_nodes));
    }
    let rises = |node: usize| parents[node] > node as i64 && parents[node] >= n_tips as i64;
    if (0..n_nodes - 1).all(rises) && parents[n_nodes - 1] < 0 {
        return Ok((n_tips, (0..n_nodes as u32).collect()));
    }
    let mut done = 0;
    while let Some(&node) = order.get(done) {
        pace(done);
        done += 1;
        if let Ok(parent) = usize::try_from(parents[node as usize]) {
            pending[parent] -= 1;
            if pending[parent] == 0 {
                order.push(parent as u32);
            }
        }
    }
    match pending.iter().position(|&children| children > 0) {
        Some(node) => refuse(format!("Node {node} is its own ancestor. The parents must form a tree.")),
        None => Ok((n_tips, order)),
    }
}
