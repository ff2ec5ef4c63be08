//! Rates on every branch and at every tip, with their intervals, from the sampler's draws.

use super::branches::Topology;
use super::sampler::Event;
use crate::error::Result;
use crate::workers::Workers;

/// The mean, the lower and the upper quantile, of speciation, extinction and their difference.
pub type Summary = [[f64; 3]; 3];

/// For each event, the one in whose regime it lies. Events are in preorder within each draw, so a draw
/// starts with the root's event, which encloses itself.
pub fn enclosing_events(tree: &Topology, events: &[Event]) -> Vec<usize> {
    let mut parents: Vec<usize> = Vec::with_capacity(events.len());
    for (index, event) in events.iter().enumerate() {
        let parent = match event.place.node {
            0 => index,
            node => in_force(tree, events, &parents, index - 1, node),
        };
        parents.push(parent);
    }
    parents
}

/// The regime at the old end of a node's branch, given the last event before it in preorder.
#[inline]
fn in_force(tree: &Topology, events: &[Event], parents: &[usize], mut event: usize, node: usize) -> usize {
    while tree.ends[events[event].place.node] <= node {
        event = parents[event];
    }
    event
}

/// By node: the rates averaged along its branch, or with `tips` the rates today, for the tips alone.
pub fn summarise_rates(
    tree: &Topology,
    events: &[Event],
    tips: bool,
    tail: f64,
    workers: &Workers,
) -> Result<Vec<Summary>> {
    let parents = enclosing_events(tree, events);
    let draws: Vec<&[Event]> = events.chunk_by(|_, next| next.place.node != 0).collect();
    let nodes: Vec<usize> =
        (0..tree.ages.len()).filter(|&node| !tips || tree.children(node).is_empty()).collect();
    let blocks = workers.map(nodes.chunks(64), |block| {
        workers.check()?;
        let mut values = vec![[0.0; 2]; block.len() * draws.len()];
        let mut first = 0;
        for (index, draw) in draws.iter().enumerate() {
            let mut next = first + draw.partition_point(|event| event.place.node < block[0]).max(1);
            let (end, mut regime) = (first + draw.len(), next - 1);
            for (row, &node) in block.iter().enumerate() {
                while next < end && events[next].place.node < node {
                    (regime, next) = (next, next + 1);
                }
                regime = in_force(tree, events, &parents, regime, node);
                let (mut top, mut sums) = (tree.ages[tree.parents[node]], [0.0; 2]);
                let length = if tips { 0.0 } else { tree.length(node) };
                let mut add_piece = |Event { place, rates }: Event, bottom: f64| {
                    let share = (top - bottom) / length;
                    sums[0] += share * rates.mean_birth(place.age - top, top - bottom);
                    sums[1] += share * rates.death;
                    top = bottom;
                    sums
                };
                while next < end && events[next].place.node == node {
                    add_piece(events[regime], events[next].place.age);
                    (regime, next) = (next, next + 1);
                }
                let Event { place, rates } = events[regime];
                values[row * draws.len() + index] = if length > 0.0 {
                    add_piece(events[regime], tree.ages[node])
                } else {
                    [rates.birth_after(place.age - tree.ages[node]), rates.death]
                };
            }
            first = end;
        }
        Ok(values.chunks(draws.len()).map(|values| summarise(values, tail)).collect::<Vec<_>>())
    })?;
    Ok(blocks.concat())
}

fn summarise(values: &[[f64; 2]], tail: f64) -> Summary {
    [[1.0, 0.0], [0.0, 1.0], [1.0, -1.0]].map(|[on_birth, on_death]| {
        let mut rates: Vec<f64> =
            values.iter().map(|[birth, death]| on_birth * birth + on_death * death).collect();
        let (count, cut) = (rates.len(), (tail * rates.len() as f64) as usize);
        let mean = rates.iter().sum::<f64>() / count as f64;
        let [lower, upper] =
            [cut, count - 1 - cut].map(|rank| *rates.select_nth_unstable_by(rank, f64::total_cmp).1);
        [mean, lower, upper]
    })
}
