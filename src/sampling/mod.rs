//! Drawing from a posterior with the No-U-Turn sampler of nuts-rs, and [`leaps`] between its trajectories.
//!
//! A chain runs in legs. All that passes from one to the next is a [`State`], so a leg can run anywhere.

mod chart;
mod density;
mod leaps;
mod prior;
mod start;

use nuts_rs::KineticEnergyKind::{Euclidean, ExactNormal};
use nuts_rs::{Chain, CpuMath, FlowNutsSettings, NutsError, Settings, StepSizeAdaptMethod};

use chart::Bend;
pub use chart::{Chart, Lean};
use density::Density;
use leaps::Leaper;
use prior::log_prior;
pub use prior::{Posterior, Prior};
pub use start::start;

use crate::error::{Error, Result};
use crate::workers::Random;

/// A chain that leaps takes this many trajectories, and then this many steps of leaps, in turn.
const TRAJECTORIES: usize = 3;
const LEAPING_STEPS: usize = 22;
const LEAPS_PER_STEP: usize = 3;
/// A chart is judged by this many leaps, whose mean chance must reach `ENOUGH`.
const TRIAL: usize = 40;
const ENOUGH: f64 = 0.55;
/// A chain gives up leaps after a leg in which its typical step was one of over this many on the same point.
const STUCK: f64 = 3.0;
/// A posterior that suits leaps needs no trajectory of more doublings than this.
const SHALLOW: u64 = 4;
/// The fewest steps from which a chart and a step size can be fitted.
const SHORTEST_WARMUP: u64 = 50;

#[derive(Debug, Clone)]
pub struct State {
    pub parameters: Vec<f64>,
    pub chart: Chart,
    /// None until the chain is tuned.
    pub step_size: Option<f64>,
    /// Whether most steps are [`leaps`]. In an untuned chain, whether they are still to be tried.
    pub leaps: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Leg {
    /// The steps that an untuned chain first takes, to fit its chart and step size. Leaps need a third.
    pub warmup: u64,
    pub target_accept: f64,
    /// Whether to integrate the normal part of the density exactly. Where that is nearly all of it, this saves
    /// two thirds of the gradients. Elsewhere it ends trajectories too soon.
    pub near_normal: bool,
    pub draws: usize,
    /// Steps per draw.
    pub spacing: usize,
}

#[derive(Debug, Clone)]
pub struct Draw {
    pub parameters: Vec<f64>,
    pub loglik: f64,
    pub energy: f64,
    /// The share of the trajectories since the last draw that diverged, or NaN if there was none.
    pub divergence: f64,
    /// The mean number of gradients in a step since then.
    pub gradients: f64,
}

/// Those of warm-up, or those that follow it with this step size.
fn settings(leg: &Leg, step_size: Option<f64>) -> FlowNutsSettings {
    let mut settings = FlowNutsSettings { num_tune: leg.warmup, ..Default::default() };
    settings.adapt_options.transform_update_freq = 40;
    settings.adapt_options.step_size_window = 0.25;
    settings.trajectory_kind = if leg.near_normal { ExactNormal } else { Euclidean };
    let steps = &mut settings.adapt_options.step_size_settings;
    steps.target_accept = leg.target_accept;
    steps.initial_step = 0.5;
    if let Some(step_size) = step_size {
        steps.adapt_options.method = StepSizeAdaptMethod::Fixed(step_size);
        settings.num_tune = 0;
    } else {
        steps.jitter = None;
    }
    settings
}

/// Our own error, such as an interruption, from the library's wrapping of it.
fn unwrapped(error: impl AsRef<dyn std::error::Error>) -> Error {
    let cause = match error.as_ref().downcast_ref() {
        Some(NutsError::LogpFailure(cause) | NutsError::BadInitGrad(cause)) => cause.downcast_ref().cloned(),
        _ => None,
    };
    cause.unwrap_or_else(|| Error::Input(format!("The sampler could not go on: {}", error.as_ref())))
}

/// Fits the chain's chart and step size, and returns whether a trajectory in the later half diverged.
fn tune(posterior: Posterior, state: &mut State, leg: &Leg, random: &mut Random) -> Result<bool> {
    let mut settings = settings(leg, None);
    // A short warm-up learns from every point of its trajectories, which are short too.
    settings.adapt_options.use_orbit_for_training = state.leaps;
    settings.maxdepth = if state.leaps { SHALLOW } else { settings.maxdepth };
    let bend = if state.leaps { Bend::Skews } else { Bend::Bounds };
    let density = Density { posterior, chart: &mut state.chart, bend };
    let mut chain = settings.new_chain(0, CpuMath::new(density), random).map_err(unwrapped)?;
    chain.set_position(&state.parameters).map_err(unwrapped)?;
    let mut diverged = false;
    for step in 0..=leg.warmup {
        let (parameters, progress) = chain.draw().map_err(unwrapped)?;
        diverged |= progress.diverging && 2 * step > leg.warmup;
        (state.parameters, state.step_size) = (parameters.into(), Some(progress.step_size));
    }
    Ok(diverged)
}

/// Tunes the chain briefly for leaps or, where they do poorly, in full for trajectories alone.
fn warm_up(mut posterior: Posterior, state: &mut State, leg: &Leg, random: &mut Random) -> Result<()> {
    let brief = Leg { warmup: (leg.warmup / 3).max(SHORTEST_WARMUP), ..*leg };
    if state.leaps && leg.near_normal && !tune(posterior.borrowed(), state, &brief, random)? {
        let density = posterior.value(&state.parameters)?;
        let mut leaper = Leaper::new(&state.chart, state.parameters.clone(), density);
        let chances: Result<f64> = (0..TRIAL).map(|_| leaper.leap(&mut posterior, random)).sum();
        if chances? >= ENOUGH * TRIAL as f64 {
            return Ok(());
        }
    }
    state.leaps = false;
    tune(posterior, state, leg, random).map(drop)
}

/// Adds `count` trajectories to the steps.
fn follow_trajectories(
    posterior: Posterior,
    state: &mut State,
    (leg, count): (&Leg, usize),
    random: &mut Random,
    steps: &mut Vec<Draw>,
) -> Result<()> {
    let (settings, priors) = (settings(leg, state.step_size), posterior.priors);
    let density = Density { posterior, chart: &mut state.chart, bend: Bend::Bounds };
    let mut chain = settings.new_chain(0, CpuMath::new(density), random).map_err(unwrapped)?;
    chain.set_position(&state.parameters).map_err(unwrapped)?;
    for _ in 0..count {
        let (parameters, _, statistics, progress) = chain.expanded_draw().map_err(unwrapped)?;
        state.parameters = parameters.to_vec();
        steps.push(Draw {
            loglik: statistics.point.logp - log_prior(priors, &parameters),
            parameters: parameters.into(),
            energy: statistics.point.energy,
            divergence: f64::from(progress.diverging),
            gradients: progress.num_gradients as f64,
        });
    }
    Ok(())
}

/// Adds `count` steps of leaps to the steps, from the last of them.
fn take_leaps(
    mut posterior: Posterior,
    state: &mut State,
    count: usize,
    random: &mut Random,
    steps: &mut Vec<Draw>,
) -> Result<()> {
    let (last, priors) = (&steps[steps.len() - 1], posterior.priors);
    let density = last.loglik + log_prior(priors, &last.parameters);
    let mut leaper = Leaper::new(&state.chart, last.parameters.clone(), density);
    for _ in 0..count {
        for _ in 0..LEAPS_PER_STEP {
            leaper.leap(&mut posterior, random)?;
        }
        steps.push(Draw {
            parameters: leaper.parameters.clone(),
            loglik: leaper.density - log_prior(priors, &leaper.parameters),
            energy: leaper.energy(random),
            divergence: f64::NAN,
            gradients: 0.0,
        });
    }
    state.parameters = leaper.parameters;
    Ok(())
}

/// The last of some steps, with the statistics of them all.
fn thinned(steps: &[Draw]) -> Draw {
    let known = steps.iter().map(|step| step.divergence).filter(|share| !share.is_nan());
    Draw {
        divergence: known.clone().sum::<f64>() / known.count() as f64,
        gradients: steps.iter().map(|step| step.gradients).sum::<f64>() / steps.len() as f64,
        ..steps[steps.len() - 1].clone()
    }
}

/// Moves the chain on by one leg.
pub fn advance(
    mut posterior: Posterior,
    state: &mut State,
    leg: &Leg,
    random: &mut Random,
) -> Result<Vec<Draw>> {
    if state.step_size.is_none() {
        warm_up(posterior.borrowed(), state, leg, random)?;
    }
    let total = leg.draws * leg.spacing;
    let mut steps = Vec::with_capacity(total);
    while steps.len() < total {
        let count = (total - steps.len()).min(if state.leaps { TRAJECTORIES } else { total });
        follow_trajectories(posterior.borrowed(), state, (leg, count), random, &mut steps)?;
        let count = (total - steps.len()).min(LEAPING_STEPS);
        take_leaps(posterior.borrowed(), state, count, random, &mut steps)?;
    }
    let stays = steps.chunk_by(|one, next| one.parameters == next.parameters);
    let stuck = stays.map(|stay| stay.len().pow(2)).sum::<usize>() as f64 > STUCK * total as f64;
    // The few trajectories of a leaping chain could not tell how common divergences are.
    if state.leaps && (stuck || steps.iter().any(|step| step.divergence > 0.0)) {
        (state.leaps, state.step_size) = (false, None);
    }
    Ok(steps.chunks(leg.spacing).map(thinned).collect())
}
