//! The posterior and its chart, in the form that nuts-rs asks for.

use std::collections::HashMap;

use nuts_rs::{CpuLogpFunc, CpuMathError, HasDims, LogpError};
use rand::Rng;

use super::chart::Chart;
use super::prior::Posterior;
use crate::error::{Error, Result};

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        matches!(self, Error::OutOfRange(_))
    }
}

/// The chart is held here, and not by the library, so that it outlives the chain and can be saved.
pub struct Density<'a, 'b> {
    pub posterior: Posterior<'a, 'b>,
    pub chart: &'a mut Chart,
}

/// How often the chart was refitted, by which the library knows that its positions are stale.
type Version = i64;

impl HasDims for Density<'_, '_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::new()
    }
}

impl CpuLogpFunc for Density<'_, '_> {
    type LogpError = Error;
    type FlowParameters = Version;
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.posterior.priors.len()
    }

    fn logp(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.posterior.at(x, gradient)
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(Vec::new())
    }

    fn inv_transform_normalize(
        &mut self,
        _: &Version,
        x: &[f64],
        gradient: &[f64],
        position: &mut [f64],
        slope: &mut [f64],
    ) -> Result<f64> {
        position.copy_from_slice(self.chart.position(x).as_slice());
        Ok(self.pull_back(x, gradient, slope))
    }

    fn init_from_untransformed_position(
        &mut self,
        version: &Version,
        x: &[f64],
        gradient: &mut [f64],
        position: &mut [f64],
        slope: &mut [f64],
        _: Option<f64>,
    ) -> Result<(f64, f64)> {
        Ok((self.logp(x, gradient)?, self.inv_transform_normalize(version, x, gradient, position, slope)?))
    }

    fn init_from_transformed_position(
        &mut self,
        _: &Version,
        x: &mut [f64],
        gradient: &mut [f64],
        position: &[f64],
        slope: &mut [f64],
        _: Option<f64>,
    ) -> Result<(f64, f64)> {
        self.chart.natural(position, x);
        Ok((self.logp(x, gradient)?, self.pull_back(x, gradient, slope)))
    }

    fn update_transformation<'a, R: Rng + ?Sized>(
        &'a mut self,
        _: &mut R,
        draws: impl ExactSizeIterator<Item = &'a [f64]>,
        gradients: impl ExactSizeIterator<Item = &'a [f64]>,
        _: impl ExactSizeIterator<Item = &'a f64>,
        version: &'a mut Version,
    ) -> Result<()> {
        let early = draws.len() / 5;
        let recent: Vec<_> = draws.zip(gradients).skip(early).collect();
        if !recent.is_empty()
            && let Some(chart) = self.chart.refitted(self.posterior.priors, &recent)
        {
            *self.chart = chart;
            *version += 1;
        }
        Ok(())
    }

    fn init_transformation<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
        _: &[f64],
        _: u64,
    ) -> Result<Version> {
        Ok(0)
    }

    fn new_transformation<R: Rng + ?Sized>(&mut self, _: &mut R, _: usize, _: u64) -> Result<Version> {
        Ok(0)
    }

    fn transformation_id(&self, version: &Version) -> Result<i64> {
        Ok(*version)
    }
}

impl Density<'_, '_> {
    fn pull_back(&self, x: &[f64], gradient: &[f64], slope: &mut [f64]) -> f64 {
        let (pulled, log_volume) = self.chart.pull_back(x, gradient);
        slope.copy_from_slice(pulled.as_slice());
        log_volume
    }
}
