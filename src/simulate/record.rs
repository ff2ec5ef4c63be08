//! What a sample shows of its state: its label, another by mistake, or nothing.

use rand::Rng;

use super::draw::Alias;
use super::events::Pool;
use crate::process::Process;
use crate::workers::Random;

#[derive(Debug)]
pub enum Recorder {
    /// Each pool shows one label for certain.
    Faithful(Vec<u32>),
    Noisy(Vec<Alias>),
}

impl Recorder {
    pub fn new(processes: &[Process]) -> Self {
        let mut outcomes: Vec<Vec<(u32, f64)>> = Vec::new();
        for Process { layout, constants, .. } in processes {
            let revealed =
                |state: usize| layout.reveal.as_ref().map_or(1.0, |reveal| constants[reveal[state]]);
            let first = outcomes.len();
            outcomes
                .extend((0..layout.states).map(|state| vec![(layout.labels as u32, 1.0 - revealed(state))]));
            for record in &layout.records {
                let chance = revealed(record.from) * constants[record.probability];
                outcomes[first + record.from].push((record.to as u32, chance));
            }
        }
        outcomes.iter_mut().for_each(|outcomes| outcomes.retain(|&(_, chance)| chance > 0.0));
        if outcomes.iter().all(|outcomes| outcomes.len() == 1) {
            Self::Faithful(outcomes.iter().map(|outcomes| outcomes[0].0).collect())
        } else {
            Self::Noisy(outcomes.into_iter().map(|outcomes| Alias::new(outcomes.into_iter())).collect())
        }
    }

    pub fn record(&self, tips: &[Pool], random: &mut Random) -> Vec<u32> {
        match self {
            Self::Faithful(labels) => tips.iter().map(|&pool| labels[pool as usize]).collect(),
            Self::Noisy(tables) => {
                tips.iter().map(|&pool| tables[pool as usize].choose(random.next_u64())).collect()
            }
        }
    }
}
