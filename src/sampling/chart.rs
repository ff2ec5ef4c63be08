//! Coordinates in which the posterior is close to a standard normal.
//!
//! Each parameter is first freed of its bounds by a softplus, which is logarithmic within a `knee` of a bound
//! and linear beyond. Logarithms alone would bend the straight ridge on which birth and death rise together.
//! A linear map then removes scales and correlations.

use nalgebra::{DMatrix, DVector};

use super::Prior;

/// Knees lie this many standard deviations from the bound.
const KNEE: f64 = 0.8;
/// In a refit, the chart so far counts as this many draws.
const MEMORY: f64 = 5.0;

fn softplus(z: f64) -> f64 {
    z.max(0.0) + (-z.abs()).exp().ln_1p()
}

fn logistic(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}

/// One parameter as a function of an unbounded `z`.
#[derive(Debug, Clone, Copy)]
struct Axis {
    /// A finite bound, or 0 if there is none.
    origin: f64,
    /// Negative if `origin` is the upper bound.
    knee: f64,
    /// The distance to the other bound, in knees. None without bounds.
    width: Option<f64>,
}

impl Axis {
    fn new(prior: &Prior, knee: f64) -> Self {
        let width = Some((prior.upper - prior.lower) / knee);
        match (prior.lower.is_finite(), prior.upper.is_finite()) {
            (true, _) => Self { origin: prior.lower, knee, width },
            (false, true) => Self { origin: prior.upper, knee: -knee, width },
            (false, false) => Self { origin: 0.0, knee, width: None },
        }
    }

    fn natural(&self, z: f64) -> f64 {
        self.origin + self.knee * self.width.map_or(z, |width| softplus(z) - softplus(z - width))
    }

    fn free(&self, x: f64) -> f64 {
        let knees = (x - self.origin) / self.knee;
        self.width.map_or(knees, |width| knees + (-(-knees).exp_m1() / -(knees - width).exp_m1()).ln())
    }

    /// `dx/dz`, and the derivative of the logarithm of its size.
    fn stretch(&self, z: f64) -> (f64, f64) {
        self.width.map_or((self.knee, 0.0), |width| {
            let stretch = -(-width).exp_m1() * logistic(z) * logistic(width - z);
            (self.knee * stretch, logistic(-z) - logistic(z - width))
        })
    }
}

/// The unbounded coordinates are `centre + factor * position`.
#[derive(Debug, Clone)]
pub struct Chart {
    axes: Vec<Axis>,
    pub centre: DVector<f64>,
    /// Lower triangular.
    pub factor: DMatrix<f64>,
}

impl Chart {
    pub fn new(priors: &[Prior], knees: &[f64], centre: DVector<f64>, factor: DMatrix<f64>) -> Self {
        let axes = priors.iter().zip(knees).map(|(prior, &knee)| Axis::new(prior, knee)).collect();
        Self { axes, centre, factor }
    }

    /// For a posterior around `middle` whose covariance there is `root * root'`, with `root` lower triangular.
    pub fn around(priors: &[Prior], middle: &[f64], root: DMatrix<f64>) -> Self {
        let knees: Vec<f64> = root.row_iter().map(|row| KNEE * row.norm()).collect();
        Self::with_knees(priors, &knees, middle, root)
    }

    fn with_knees(priors: &[Prior], knees: &[f64], middle: &[f64], root: DMatrix<f64>) -> Self {
        let mut chart = Self::new(priors, knees, DVector::zeros(middle.len()), root);
        for (index, axis) in chart.axes.iter().enumerate() {
            chart.centre[index] = axis.free(middle[index]);
            chart.factor.row_mut(index).unscale_mut(axis.stretch(chart.centre[index]).0);
        }
        chart
    }

    pub fn knees(&self) -> Vec<f64> {
        self.axes.iter().map(|axis| axis.knee.abs()).collect()
    }

    pub fn natural(&self, position: &[f64], x: &mut [f64]) {
        let free = &self.centre + &self.factor * DVector::from_column_slice(position);
        self.axes.iter().zip(&free).zip(x).for_each(|((axis, &z), x)| *x = axis.natural(z));
    }

    pub fn position(&self, x: &[f64]) -> DVector<f64> {
        let free = DVector::from_iterator(x.len(), self.axes.iter().zip(x).map(|(axis, &x)| axis.free(x)));
        self.factor.solve_lower_triangular_unchecked(&(free - &self.centre))
    }

    /// From the gradient of a log density at `x`: that of the density of the position, and the logarithm of the
    /// factor between the two densities, up to a constant.
    pub fn pull_back(&self, x: &[f64], gradient: &[f64]) -> (DVector<f64>, f64) {
        let mut log_volume = 0.0;
        let slopes = self.axes.iter().zip(x).zip(gradient).map(|((axis, &x), slope)| {
            let (stretch, change) = axis.stretch(axis.free(x));
            log_volume += (stretch / axis.knee).ln();
            slope * stretch + change
        });
        (self.factor.tr_mul(&DVector::from_iterator(x.len(), slopes)), log_volume)
    }

    /// The chart that suits these draws and their gradients, if they determine one.
    ///
    /// Its linear map minimises the Fisher divergence from a standard normal. That is exact for a normal
    /// posterior from a handful of draws, wherever they lie.
    pub fn refitted(&self, priors: &[Prior], draws: &[(&[f64], &[f64])]) -> Option<Self> {
        let naturals = columns(draws.iter().map(|(x, _)| DVector::from_column_slice(x)));
        let (middle, count) = (naturals.column_mean(), draws.len() as f64);
        let mut root = self.factor.clone();
        let mut knees = self.knees();
        for (index, axis) in self.axes.iter().enumerate() {
            root.row_mut(index).scale_mut(axis.stretch(axis.free(middle[index])).0);
            let squares = count * KNEE.powi(2) * naturals.row(index).variance() + MEMORY * axis.knee.powi(2);
            knees[index] = (squares / (count + MEMORY)).sqrt();
        }
        let mut chart = Self::with_knees(priors, &knees, middle.as_slice(), root);
        let (mean, spread) = moments(columns(draws.iter().map(|(x, _)| chart.position(x))));
        let (slope, steepness) =
            moments(columns(draws.iter().map(|(x, gradient)| chart.pull_back(x, gradient).0)));
        let (half, inverse_half) = (power(&steepness, 0.5)?, power(&steepness, -0.5)?);
        let covariance = &inverse_half * power(&(&half * spread * &half), 0.5)? * &inverse_half;
        chart.centre += &chart.factor * (mean + &covariance * slope);
        chart.factor *= covariance.cholesky()?.l();
        chart.centre.iter().chain(&chart.factor).all(|entry| entry.is_finite()).then_some(chart)
    }
}

fn columns(vectors: impl Iterator<Item = DVector<f64>>) -> DMatrix<f64> {
    DMatrix::from_columns(&vectors.collect::<Vec<_>>())
}

/// The mean of the columns, and their covariance drawn towards the identity.
fn moments(mut columns: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let (mean, (size, count)) = (columns.column_mean(), columns.shape());
    columns.column_iter_mut().for_each(|mut column| column -= &mean);
    let squares = &columns * columns.transpose() + MEMORY * DMatrix::identity(size, size);
    (mean, squares / (count as f64 + MEMORY))
}

/// A power of a symmetric matrix, whose eigenvalues count by their size.
pub fn power(matrix: &DMatrix<f64>, exponent: f64) -> Option<DMatrix<f64>> {
    let mut eigen = matrix.clone().try_symmetric_eigen(f64::EPSILON, 100 * matrix.nrows())?;
    eigen.eigenvalues.apply(|value| *value = value.abs().powf(exponent));
    Some(eigen.recompose())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_maps_back_and_has_the_stated_derivatives() {
        let infinite = f64::INFINITY;
        for (lower, upper) in [(0.0, infinite), (0.5, 1.0), (-infinite, 2.0), (-infinite, infinite)] {
            let axis = Axis::new(&Prior { lower, upper, ..Prior::default() }, 0.3);
            for z in [-8.0, -0.5, 0.7, 9.0] {
                let slope = |of: &dyn Fn(f64) -> f64| (of(z + 1e-5) - of(z - 1e-5)) / 2e-5;
                assert!((axis.free(axis.natural(z)) - z).abs() < 1e-9);
                assert!((slope(&|z| axis.natural(z)) - axis.stretch(z).0).abs() < 1e-8);
                assert!((slope(&|z| axis.stretch(z).0.abs().ln()) - axis.stretch(z).1).abs() < 1e-8);
            }
        }
    }
}
