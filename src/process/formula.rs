//! The map from a model's free parameters to its processes, one per clade class, and its reverse pass.

use std::sync::Arc;

use super::table::{Moment, Operation, Slot};
use super::timeline::Timeline;
use super::{Layout, Process};
use crate::error::{Error, Result};

/// How far rounding may carry a value past its range, as in 1 - 0.9 - 0.1.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// A rate or a probability: where the table holds it, and what to call it in a message.
pub struct Output {
    pub slot: Slot,
    pub name: String,
}

/// One process, with slots for its numbers.
pub struct Template {
    pub layout: Layout,
    /// By `RateId`. One or more.
    pub rates: Vec<Output>,
    /// By `ConstantId`.
    pub constants: Vec<Output>,
}

pub struct Formula {
    parameters: usize,
    /// A value for each slot. Only those of numbers matter.
    numbers: Vec<f64>,
    /// The operations that do not depend on age.
    operations: Vec<Operation>,
    layouts: Vec<Arc<Layout>>,
    timelines: Vec<Timeline>,
    constants: Vec<Vec<Output>>,
    oldest_age: f64,
}

impl Output {
    pub(super) fn rate(&self, values: &[f64], age: Option<f64>) -> Result<f64> {
        let value = values[self.slot];
        if (0.0..f64::INFINITY).contains(&value) {
            return Ok(value);
        }
        let (name, when) = (&self.name, age.map_or(String::new(), |age| format!(" at age {age:.6}")));
        Err(Error::OutOfRange(format!(
            "{name} is {value:?}{when}, but a rate must be finite and not negative."
        )))
    }

    fn probability(&self, values: &[f64]) -> Result<f64> {
        let (name, value) = (&self.name, values[self.slot]);
        if (-ROUNDING..=1.0 + ROUNDING).contains(&value) {
            return Ok(value.clamp(0.0, 1.0));
        }
        Err(Error::OutOfRange(format!("{name} is {value:?}, but a probability must be between 0 and 1.")))
    }
}

impl Formula {
    /// Slots `0..parameters` hold the parameters, and the next one the age. Operations come in the order of
    /// their targets, each after its operands. The rates are known up to `oldest_age`.
    pub fn new(
        parameters: usize,
        numbers: Vec<f64>,
        operations: Vec<Operation>,
        templates: Vec<Template>,
        oldest_age: f64,
    ) -> Result<Self> {
        let mut timed = vec![false; numbers.len()];
        timed[parameters] = true;
        let (timed_operations, operations): (Vec<_>, Vec<_>) =
            operations.into_iter().partition(|operation| {
                let depends =
                    !operation.knots().is_empty() || operation.operands.iter().any(|&slot| timed[slot]);
                timed[operation.targets()].fill(depends);
                depends
            });
        let (mut layouts, mut timelines, mut constants) = (Vec::new(), Vec::new(), Vec::new());
        for template in templates {
            if let Some(Output { name, .. }) = template.constants.iter().find(|constant| timed[constant.slot])
            {
                return Err(Error::Input(format!("{name} cannot vary with age. Only rates can.")));
            }
            layouts.push(Arc::new(template.layout));
            timelines.push(Timeline::new(template.rates, &timed_operations, parameters, numbers.len()));
            constants.push(template.constants);
        }
        Ok(Self { parameters, numbers, operations, layouts, timelines, constants, oldest_age })
    }

    /// How many free parameters there are.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// One for each clade class, the background first.
    pub fn layouts(&self) -> &[Arc<Layout>] {
        &self.layouts
    }

    /// Whether no rate depends on age.
    pub fn is_constant(&self) -> bool {
        self.timelines.iter().all(Timeline::is_constant)
    }

    /// The processes, good for ages from 0 to `horizon`, both included. The horizon may be infinite if the
    /// rates are level past their last knot.
    pub fn processes(&self, parameters: &[f64], horizon: f64) -> Result<Vec<Process>> {
        if horizon > self.oldest_age {
            return Err(Error::Input(format!(
                "The curve ends at age {}, but rates are needed back to age {horizon}. Give a longer curve.",
                self.oldest_age
            )));
        }
        let mut values = self.evaluate(parameters)?;
        let classes = self.layouts.iter().zip(&self.timelines).zip(&self.constants);
        classes
            .map(|((layout, timeline), constants)| {
                Ok(Process {
                    layout: Arc::clone(layout),
                    epochs: timeline.epochs(&mut values, horizon)?,
                    constants: constants
                        .iter()
                        .map(|output| output.probability(&values))
                        .collect::<Result<_>>()?,
                })
            })
            .collect()
    }

    /// The gradient by parameter, given that by each number of `self.processes(parameters, horizon)`.
    pub fn gradient(&self, parameters: &[f64], horizon: f64, adjoints: &[Process]) -> Result<Vec<f64>> {
        let mut values = self.evaluate(parameters)?;
        let mut sums = vec![0.0; values.len()];
        for ((adjoint, timeline), constants) in adjoints.iter().zip(&self.timelines).zip(&self.constants) {
            timeline.backward(&adjoint.epochs, horizon, &mut values, &mut sums)?;
            constants
                .iter()
                .zip(&adjoint.constants)
                .for_each(|(output, adjoint)| sums[output.slot] += adjoint);
        }
        Moment::ANY.backward(&self.operations, &values, &mut sums)?;
        sums.truncate(self.parameters);
        Ok(sums)
    }

    fn evaluate(&self, parameters: &[f64]) -> Result<Vec<f64>> {
        if parameters.len() != self.parameters {
            let (given, free) = (parameters.len(), self.parameters);
            return Err(Error::Input(format!("{given} values were given for {free} free parameters.")));
        }
        let mut values = self.numbers.clone();
        values[..self.parameters].copy_from_slice(parameters);
        Moment::ANY.forward(&self.operations, &mut values)?;
        Ok(values)
    }
}
