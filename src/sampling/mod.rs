//! Drawing from a posterior with the No-U-Turn sampler of nuts-rs.
//!
//! A chain runs in legs. All that passes from one to the next is a [`State`], so a leg can run anywhere.

mod chart;
mod density;
mod prior;
mod start;

use nuts_rs::KineticEnergyKind::{Euclidean, ExactNormal};
use nuts_rs::{Chain, CpuMath, FlowNutsSettings, NutsError, Settings, StepSizeAdaptMethod};

pub use chart::{Chart, Lean};
use density::Density;
pub use prior::{Posterior, Prior};
pub use start::start;

use crate::error::{Error, Result};
use crate::workers::Random;

#[derive(Debug, Clone)]
pub struct State {
    pub parameters: Vec<f64>,
    pub chart: Chart,
    /// None until the chain is tuned.
    pub step_size: Option<f64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Leg {
    /// The steps that an untuned chain first takes, to fit its chart and step size.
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
    /// The share of the steps since the last draw that diverged.
    pub divergence: f64,
    /// Their mean number of gradients.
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

/// Fits the chain's chart, and returns its step size.
fn tune(posterior: &mut Posterior, state: &mut State, leg: &Leg, random: &mut Random) -> Result<f64> {
    let posterior = Posterior { likelihood: &mut *posterior.likelihood, priors: posterior.priors };
    let density = Density { posterior, chart: &mut state.chart };
    let mut chain = settings(leg, None).new_chain(0, CpuMath::new(density), random).map_err(unwrapped)?;
    chain.set_position(&state.parameters).map_err(unwrapped)?;
    for _ in 0..leg.warmup {
        chain.draw().map_err(unwrapped)?;
    }
    let (parameters, progress) = chain.draw().map_err(unwrapped)?;
    state.parameters = parameters.into();
    Ok(progress.step_size)
}

/// Moves the chain on by one leg.
pub fn advance(
    mut posterior: Posterior,
    state: &mut State,
    leg: &Leg,
    random: &mut Random,
) -> Result<Vec<Draw>> {
    if state.step_size.is_none() {
        state.step_size = Some(tune(&mut posterior, state, leg, random)?);
    }
    let (settings, priors) = (settings(leg, state.step_size), posterior.priors);
    let density = Density { posterior, chart: &mut state.chart };
    let mut chain = settings.new_chain(0, CpuMath::new(density), random).map_err(unwrapped)?;
    chain.set_position(&state.parameters).map_err(unwrapped)?;
    let mut draws = Vec::with_capacity(leg.draws);
    let (mut divergence, mut gradients) = (0.0, 0.0);
    for step in 1..=leg.draws * leg.spacing {
        let (parameters, _, statistics, progress) = chain.expanded_draw().map_err(unwrapped)?;
        divergence += f64::from(progress.diverging) / leg.spacing as f64;
        gradients += progress.num_gradients as f64 / leg.spacing as f64;
        if step % leg.spacing == 0 {
            let prior: f64 = priors.iter().zip(&parameters).map(|(prior, &x)| prior.at(x).0).sum();
            let (loglik, energy) = (statistics.point.logp - prior, statistics.point.energy);
            state.parameters = parameters.to_vec();
            draws.push(Draw { parameters: parameters.into(), loglik, energy, divergence, gradients });
            (divergence, gradients) = (0.0, 0.0);
        }
    }
    Ok(draws)
}
