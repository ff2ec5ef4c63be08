//! The likelihood of a continuous trait, from its parts.
//!
//! Each grid gives the ratio of the model's likelihood to that of the trait's motion alone, which is known
//! exactly. The error of a ratio goes with the square of the step, so two grids can cancel it.

use std::sync::Arc;

use super::Part;
use crate::error::Result;
use crate::workers::Workers;

pub struct Extrapolation {
    /// The exact motion, then the model and the motion on the fine grid, and then on any coarse one.
    pub parts: Vec<Arc<dyn Part>>,
    /// The error of the fine grid, over the gap between the two.
    pub gain: f64,
    /// A wider gap shows that the grids do not follow the rates. The correction then fades, since a search
    /// would otherwise climb it for ever.
    pub widest_gap: f64,
}

impl Extrapolation {
    /// The whole, and its slope in each part.
    fn combined(&self, values: &[f64]) -> (f64, [f64; 5]) {
        if !values.iter().all(|value| value.is_finite()) {
            return (f64::NEG_INFINITY, [0.0; 5]);
        }
        let fine = values[1] - values[2];
        let gap = if let [_, _, _, model, motion] = values { fine - (model - motion) } else { 0.0 };
        let kept = 1.0 / (1.0 + (gap / self.widest_gap).powi(4));
        let slope = self.gain * kept * (4.0 * kept - 3.0);
        (values[0] + fine + self.gain * kept * gap, [1.0, 1.0 + slope, -1.0 - slope, -slope, slope])
    }
}

impl Part for Extrapolation {
    fn value(&self, parameters: &[f64], workers: &Workers) -> Result<f64> {
        let values = self.parts.iter().map(|part| part.value(parameters, workers));
        Ok(self.combined(&values.collect::<Result<Vec<_>>>()?).0)
    }

    fn value_and_gradient(&self, parameters: &[f64], workers: &Workers) -> Result<(f64, Vec<f64>)> {
        let results = self.parts.iter().map(|part| part.value_and_gradient(parameters, workers));
        let (values, gradients): (Vec<_>, Vec<_>) = results.collect::<Result<_>>()?;
        let (value, slopes) = self.combined(&values);
        let total = |index: usize| gradients.iter().zip(slopes).map(|(own, slope)| slope * own[index]).sum();
        Ok((value, (0..parameters.len()).map(total).collect()))
    }
}
