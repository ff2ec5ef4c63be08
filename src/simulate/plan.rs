//! What tree is asked for, and whether a process can give one.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::process::{Formula, Process};

/// The most lineages, sampled or not, that may be alive at once.
pub const MAX_LINEAGES: u64 = 200_000_000;
pub const MAX_EVENTS: u64 = 4_000_000_000;
const RATES: RangeInclusive<f64> = 1e-100..=1e100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    /// When this many living lineages are expected to be sampled. Exactly so many then are.
    Tips(u64),
    /// After this many events, the split at the root aside.
    Events(u64),
    /// At the present, from a root of this age whose daughters both leave a sample.
    Age(f64),
}

/// A split that is known to have happened: the root, or the start of a named clade.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Founding {
    pub age: f64,
    pub class: usize,
    pub daughters: [usize; 2],
    /// It lies beyond the ages that the process covers. Each lineage that it leaves starts there as a root does.
    pub is_cut: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub stop: Stop,
    /// By state.
    pub root_weights: Vec<f64>,
    /// Oldest first, from the root. Empty if all lineages are of one class.
    pub foundings: Vec<Founding>,
    /// Draw only the lineages that leave a sample. This needs an age.
    pub reconstructed: bool,
    /// Keep the lineages that leave no sample.
    pub complete: bool,
    pub history: bool,
    /// Keep the fossils that have sampled descendants. Only the reconstructed process can leave them out.
    pub ancestors: bool,
    /// The allowed numbers of samples, fossils included: for the whole tree, or by class. Empty allows any.
    pub sizes: Vec<RangeInclusive<u64>>,
    /// The number of living samples that a tree of given age must have.
    pub living: Option<u64>,
}

impl Plan {
    /// The most samples that a tree may have, if the plan sets a limit.
    pub fn largest(&self, has_fossils: bool) -> Option<u64> {
        let sizes = (!self.sizes.is_empty()).then(|| self.sizes.iter().map(|size| size.end()).sum());
        sizes.into_iter().chain(self.living.filter(|_| !has_fossils)).min()
    }

    /// The processes over the ages that the plan needs. Refuses at once what could never finish.
    pub fn processes(&self, formula: &Formula) -> Result<Vec<Process>> {
        let refuse = |message: String| Err(Error::Input(message));
        let has_pulses = formula.layouts().iter().any(|layout| !layout.pulses.is_empty());
        let processes = match self.stop {
            Stop::Age(age) => formula.processes(&[], age)?,
            _ if formula.is_constant() && !has_pulses => formula.processes(&[], 1.0)?,
            _ => {
                return refuse(
                    "This process has rates or pulses that depend on age, which counts back from the present, \
                     so the time from the root to the present must be known in advance. A count of events \
                     does not set it. Give `age`, `tips` or `size`."
                        .into(),
                );
            }
        };
        let sampling = processes.iter().flat_map(sampling).fold(0.0, f64::max);
        let rates = processes.iter().flat_map(|process| &process.epochs[0].coefficients);
        let fastest = rates.copied().fold(0.0, f64::max);
        match self.stop {
            Stop::Tips(_) | Stop::Events(_) if fastest > 0.0 && !RATES.contains(&fastest) => refuse(format!(
                "The largest rate is {fastest:e}, which would take ages out of a float's range. Use another \
                 unit of time."
            )),
            stop if sampling == 0.0 && (matches!(stop, Stop::Tips(_)) || !has_fossils(&processes)) => {
                refuse("No living lineage is ever sampled. Give a sampling fraction above 0.".into())
            }
            Stop::Tips(tips) if tips as f64 > sampling * MAX_LINEAGES as f64 => refuse(format!(
                "{tips} tips at a sampling fraction of {sampling} need more than {MAX_LINEAGES} living lineages. \
                 Ask for fewer, or give `age`, which follows the sampled lineages alone."
            )),
            Stop::Events(events) if events > MAX_EVENTS => {
                refuse(format!("{events} events are past the limit of {MAX_EVENTS}. Ask for fewer."))
            }
            _ => Ok(processes),
        }
    }
}

/// By state.
pub fn sampling(process: &Process) -> impl Iterator<Item = f64> {
    process.layout.sampling.iter().map(|&fraction| process.constants[fraction])
}

pub fn has_fossils(processes: &[Process]) -> bool {
    processes.iter().any(|process| process.layout.fossils.is_some())
}
