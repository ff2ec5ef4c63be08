//! The states that the lineages may have at a split which is known to have happened.

use std::sync::Arc;

use super::events::{Event, Kind, Pool};
use super::plan::Founding;
use super::schedule::Schedule;

/// One way in which a founding can happen.
pub struct Split {
    pub event: u32,
    pub from: Pool,
    /// For each lineage of its pool.
    pub weight: f64,
}

/// The ways in which a founding can happen. Each is weighted by its rate and, in the reconstructed process, by
/// the chance that both daughters leave a sample given that their mother would have.
pub fn splits(schedule: &mut Schedule, founding: &Founding) -> Arc<[Split]> {
    let Founding { age, class, daughters, .. } = *founding;
    let pool = |class: usize, state: usize| (class * schedule.states + state) as Pool;
    let process = &schedule.processes[class];
    let mut ways = Vec::new();
    for split in &process.layout.speciations {
        for states in [[split.left, split.right], [split.right, split.left]] {
            let (from, to) =
                (pool(class, split.parent), [0, 1].map(|side| pool(daughters[side], states[side])));
            let after: f64 = to.iter().map(|&pool| schedule.log_survival(pool, age)).sum();
            let log_weight = process.rate_at(split.rate, age).ln() + after - schedule.log_survival(from, age);
            if log_weight.is_finite() {
                ways.push((Event { kind: Kind::Speciation, from, to }, log_weight));
            }
        }
    }
    let heaviest = ways.iter().map(|&(_, log_weight)| log_weight).fold(f64::NEG_INFINITY, f64::max);
    let split = |(event, log_weight): (Event, f64)| {
        let weight = (log_weight - heaviest).exp().max(f64::MIN_POSITIVE);
        Split { event: schedule.add_event(event), from: event.from, weight }
    };
    ways.into_iter().map(split).collect()
}

/// The ways of a founding beyond the oldest age. One daughter keeps the state that her mother drew, and the
/// other draws her own by these weights, so that all are independent.
pub fn fresh_starts(schedule: &mut Schedule, founding: &Founding, weights: &[f64]) -> Arc<[Split]> {
    let (states, age) = (schedule.states, schedule.windows[0].old);
    let pool = |class: usize, state: usize| (class * states + state) as Pool;
    let [firsts, seconds] = founding.daughters.map(|class| {
        let survives = |state: usize| schedule.log_survival(pool(class, state), age).is_finite();
        (0..states).filter(|&state| weights[state] > 0.0 && survives(state)).collect::<Vec<_>>()
    });
    let mut ways = Vec::new();
    for (&first, &second) in firsts.iter().flat_map(|first| seconds.iter().map(move |second| (first, second)))
    {
        let from = pool(founding.class, first);
        let to = [pool(founding.daughters[0], first), pool(founding.daughters[1], second)];
        let event = schedule.add_event(Event { kind: Kind::Speciation, from, to });
        ways.push(Split { event, from, weight: weights[second] });
    }
    ways.into()
}
