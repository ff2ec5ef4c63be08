//! Renumbering a tree so that each clade is one run of tips and one of inner nodes.
//!
//! A simulated tree is numbered by age, and following its edges would wait on memory at every node. These
//! sweeps have no branches to mispredict, so the processor has many fetches under way at once.

use super::Observations;
use crate::pacing::{Paced, filled};
use crate::tree::NO_PARENT;

pub struct Renumbered {
    /// By new number, the old one.
    pub original: Vec<u32>,
    parents: Vec<i32>,
    ages: Vec<f64>,
    kinds: Vec<u32>,
    fossil: Option<Vec<bool>>,
    classes: Option<Vec<u32>>,
}

/// First how many nodes a clade has, and then the numbers below which its next child goes.
#[derive(Clone, Copy)]
struct Span {
    tips: u32,
    inner: u32,
    number: u32,
}

impl Renumbered {
    pub fn new(observations: &Observations) -> Self {
        let (parents, tips) = (observations.parents, observations.kinds.len());
        let root = parents.len() - 1;
        let (tip, mut spans) = (
            Span { tips: 1, inner: 0, number: 0 },
            filled(Span { tips: 0, inner: 1, number: 0 }, root + 1 - tips),
        );
        for node in (0..root).paced() {
            let size = if node < tips { tip } else { spans[node - tips] };
            let parent = &mut spans[parents[node] as usize - tips];
            (parent.tips, parent.inner) = (parent.tips + size.tips, parent.inner + size.inner);
        }
        if let Some(span) = spans.last_mut() {
            *span = Span { tips: tips as u32, inner: root as u32, number: root as u32 };
        }
        let mut places = filled((0, 0), root + 1);
        places[root] = (root as u32, NO_PARENT);
        for node in (0..root).rev().paced() {
            let size = if node < tips { tip } else { spans[node - tips] };
            let parent = &mut spans[parents[node] as usize - tips];
            let end = *parent;
            (parent.tips, parent.inner) = (end.tips - size.tips, end.inner - size.inner);
            let number = if node < tips { end.tips - 1 } else { end.inner - 1 };
            if node >= tips {
                spans[node - tips] = Span { tips: end.tips, inner: number, number };
            }
            places[number as usize] = (node as u32, end.number as i32);
        }
        let (original, parents): (Vec<u32>, _) = places.into_iter().paced().unzip();
        Self {
            parents,
            ages: gather(observations.ages, &original),
            kinds: gather(observations.kinds, &original),
            fossil: observations.fossil.map(|fossil| gather(fossil, &original)),
            classes: observations.classes.map(|classes| gather(classes, &original)),
            original,
        }
    }

    /// The same observations under the new numbers.
    pub fn of<'a>(&'a self, observations: Observations<'a>) -> Observations<'a> {
        let (fossil, classes) = (self.fossil.as_deref(), self.classes.as_deref());
        Observations {
            parents: &self.parents,
            ages: &self.ages,
            kinds: &self.kinds,
            fossil,
            classes,
            ..observations
        }
    }
}

fn gather<T: Copy>(values: &[T], original: &[u32]) -> Vec<T> {
    original[..values.len()].iter().paced().map(|&node| values[node as usize]).collect()
}
