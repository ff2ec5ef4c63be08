//! A table of expressions, evaluated forwards and differentiated backwards.
//!
//! Values live in numbered slots: the parameters, then the age, then numbers and results.

use std::sync::Arc;

use crate::error::Result;

pub type Slot = usize;

/// A function that the table cannot see into. It gives NaN where it is not defined.
pub type Opaque = Arc<dyn Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync>;

#[derive(Clone)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Minimum,
    Maximum,
    Exp,
    Log,
    Sin,
    Cos,
    /// Each operand holds from one of these ages to the next.
    Steps(Vec<f64>),
    /// Straight lines between the operands at these ages, level beyond them.
    Linear(Vec<f64>),
    /// Fills `outputs` slots, from the target on.
    Call {
        function: Opaque,
        outputs: usize,
    },
}

#[derive(Clone)]
pub struct Operation {
    pub operator: Operator,
    pub operands: Vec<Slot>,
    pub target: Slot,
}

/// The degree in age of what is no polynomial.
pub const CURVED: usize = 2;

/// An age, and for each operation how many of its knots lie at or below the stretch being evaluated.
/// The age alone cannot tell, since a stretch is evaluated at both of its ends.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub age: f64,
    pub knots_passed: &'a [usize],
}

impl Operation {
    pub fn knots(&self) -> &[f64] {
        match &self.operator {
            Operator::Steps(ages) | Operator::Linear(ages) => ages,
            _ => &[],
        }
    }

    pub fn targets(&self) -> std::ops::Range<Slot> {
        match self.operator {
            Operator::Call { outputs, .. } => self.target..self.target + outputs,
            _ => self.target..self.target + 1,
        }
    }

    /// The first and last operand in play: the only two, or those of the knots on either side.
    fn pair(&self, passed: usize) -> (Slot, Slot) {
        let last = self.operands.len() - 1;
        let (first, second) = match self.operator {
            Operator::Steps(_) => (passed.saturating_sub(1), passed.saturating_sub(1)),
            Operator::Linear(_) => (passed.saturating_sub(1), passed.min(last)),
            _ => (0, last),
        };
        (self.operands[first], self.operands[second])
    }

    /// The degree in age between two knots, whatever the parameters: 0, 1 or [`CURVED`].
    pub fn degree(&self, passed: usize, degrees: &[usize]) -> usize {
        let (first, second) = self.pair(passed);
        let (a, b) = (degrees[first], degrees[second]);
        let degree = match self.operator {
            Operator::Add | Operator::Subtract | Operator::Steps(_) => a.max(b),
            Operator::Multiply => a + b,
            Operator::Divide => a + CURVED * b,
            Operator::Linear(_) => a.max(b) + usize::from(first != second),
            _ => CURVED * self.operands.iter().map(|&slot| degrees[slot]).sum::<usize>(),
        };
        degree.min(CURVED)
    }

    fn forward(&self, age: f64, passed: usize, values: &mut [f64]) -> Result<()> {
        let (first, second) = self.pair(passed);
        let (a, b) = (values[first], values[second]);
        values[self.target] = match &self.operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            Operator::Power => a.powf(b),
            Operator::Minimum | Operator::Maximum if a.is_nan() || b.is_nan() => f64::NAN,
            Operator::Minimum => a.min(b),
            Operator::Maximum => a.max(b),
            Operator::Exp => a.exp(),
            Operator::Log => a.ln(),
            Operator::Sin => a.sin(),
            Operator::Cos => a.cos(),
            Operator::Steps(_) => a,
            Operator::Linear(ages) => {
                let along = progress(ages, passed, age);
                a * (1.0 - along) + b * along
            }
            Operator::Call { function, .. } => {
                let results = function(&self.arguments(values))?;
                values[self.targets()].copy_from_slice(&results);
                return Ok(());
            }
        };
        Ok(())
    }

    /// Moves the adjoint of the result onto the operands.
    fn backward(&self, age: f64, passed: usize, values: &[f64], adjoints: &mut [f64]) -> Result<()> {
        if adjoints[self.targets()].iter().all(|&adjoint| adjoint == 0.0) {
            return Ok(());
        }
        let (first, second) = self.pair(passed);
        let (a, b, result) = (values[first], values[second], values[self.target]);
        let (by_a, by_b) = match &self.operator {
            Operator::Add => (1.0, 1.0),
            Operator::Subtract => (1.0, -1.0),
            Operator::Multiply => (b, a),
            Operator::Divide => (1.0 / b, -result / b),
            Operator::Power => (b * a.powf(b - 1.0), if a > 0.0 { result * a.ln() } else { 0.0 }),
            Operator::Minimum | Operator::Maximum if result == a => (1.0, 0.0),
            Operator::Minimum | Operator::Maximum => (0.0, 1.0),
            Operator::Exp => (result, 0.0),
            Operator::Log => (1.0 / a, 0.0),
            Operator::Sin => (a.cos(), 0.0),
            Operator::Cos => (-a.sin(), 0.0),
            Operator::Steps(_) => (1.0, 0.0),
            Operator::Linear(ages) => {
                let along = progress(ages, passed, age);
                (1.0 - along, along)
            }
            Operator::Call { function, .. } => return self.difference(function, values, adjoints),
        };
        let adjoint = std::mem::take(&mut adjoints[self.target]);
        // A factor of exactly 0 wins over an infinite one, as in (age / scale)^0.5 at age 0.
        for (slot, factor) in [(first, by_a), (second, by_b)] {
            if factor != 0.0 {
                adjoints[slot] += adjoint * factor;
            }
        }
        Ok(())
    }

    fn arguments(&self, values: &[f64]) -> Vec<f64> {
        self.operands.iter().map(|&slot| values[slot]).collect()
    }

    /// Central differences, or one-sided ones of the same order at the edge of the function's domain.
    fn difference(&self, function: &Opaque, values: &[f64], adjoints: &mut [f64]) -> Result<()> {
        let weights = adjoints[self.targets()].to_vec();
        adjoints[self.targets()].fill(0.0);
        let mut arguments = self.arguments(values);
        for (index, &slot) in self.operands.iter().enumerate() {
            let step = 1e-5 * values[slot].abs().max(1e-3);
            let mut change = |steps: f64| -> Result<f64> {
                arguments[index] = values[slot] + steps * step;
                let results = function(&arguments)?;
                arguments[index] = values[slot];
                let changes = results.iter().zip(&values[self.targets()]).map(|(new, old)| new - old);
                Ok(changes.zip(&weights).map(|(change, weight)| change * weight).sum())
            };
            let twice = match (change(1.0)?, change(-1.0)?) {
                (up, down) if !down.is_finite() => 4.0 * up - change(2.0)?,
                (up, down) if !up.is_finite() => change(-2.0)? - 4.0 * down,
                (up, down) => up - down,
            };
            adjoints[slot] += twice / (2.0 * step);
        }
        Ok(())
    }
}

/// How far `age` lies from the last knot passed to the next, from 0 to 1.
fn progress(ages: &[f64], passed: usize, age: f64) -> f64 {
    if passed == 0 || passed == ages.len() {
        return 0.0;
    }
    ((age - ages[passed - 1]) / (ages[passed] - ages[passed - 1])).clamp(0.0, 1.0)
}

impl Moment<'_> {
    /// For operations that do not depend on age.
    pub const ANY: Moment<'static> = Moment { age: 0.0, knots_passed: &[] };

    fn passed(&self, operation: usize) -> usize {
        self.knots_passed.get(operation).copied().unwrap_or(0)
    }

    pub fn forward(&self, operations: &[Operation], values: &mut [f64]) -> Result<()> {
        let mut numbered = operations.iter().enumerate();
        numbered.try_for_each(|(index, operation)| operation.forward(self.age, self.passed(index), values))
    }

    /// Leaves the adjoints of the operations' own results at 0, ready for another moment.
    pub fn backward(&self, operations: &[Operation], values: &[f64], adjoints: &mut [f64]) -> Result<()> {
        let mut numbered = operations.iter().enumerate().rev();
        numbered.try_for_each(|(index, step)| step.backward(self.age, self.passed(index), values, adjoints))
    }
}
