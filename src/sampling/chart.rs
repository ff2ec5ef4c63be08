//! Coordinates in which the posterior is close to a standard normal.
//!
//! Each parameter is first freed of its bounds by a softplus, which is logarithmic within a `knee` of a bound
//! and linear beyond. Birth and death rise together on a straight ridge, which that bends where death nears 0.
//! So a birth rate may [`Lean`] on its death rate. A linear map then removes scales and correlations.

use nalgebra::{DMatrix, DVector};

use super::Prior;

/// Knees lie this many standard deviations from the bound.
const KNEE: f64 = 1.3;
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

/// The unbounded `z` of one parameter rises by `slope` times another parameter, which itself leans on none.
#[derive(Debug, Clone, Copy)]
pub struct Lean {
    pub parameter: usize,
    pub on: usize,
    pub slope: f64,
}

/// Before their leans are added, the unbounded coordinates are `centre + factor * position`.
#[derive(Debug, Clone)]
pub struct Chart {
    axes: Vec<Axis>,
    pub leans: Vec<Lean>,
    pub centre: DVector<f64>,
    /// Lower triangular.
    pub factor: DMatrix<f64>,
}

impl Chart {
    pub fn new(
        priors: &[Prior],
        knees: &[f64],
        leans: Vec<Lean>,
        centre: DVector<f64>,
        factor: DMatrix<f64>,
    ) -> Self {
        let axes = priors.iter().zip(knees).map(|(prior, &knee)| Axis::new(prior, knee)).collect();
        Self { axes, leans, centre, factor }
    }

    /// For a posterior around `middle`, in which the first of each pair leans on the second.
    ///
    /// Its `covariance` as a whole sets the knees and the leans. Near the middle, it is `root * root'`.
    pub fn around(
        priors: &[Prior],
        pairs: impl Iterator<Item = (usize, usize)>,
        middle: &[f64],
        covariance: &DMatrix<f64>,
        root: DMatrix<f64>,
    ) -> Option<Self> {
        let knees: Vec<f64> = covariance.diagonal().iter().map(|variance| KNEE * variance.sqrt()).collect();
        let mut chart = Self::new(priors, &knees, Vec::new(), DVector::zeros(middle.len()), root);
        for (parameter, on) in pairs {
            let slope = covariance[(parameter, on)] / covariance[(on, on)] / chart.stretch(parameter, middle);
            chart.leans.push(Lean { parameter, on, slope });
        }
        let root = chart.jacobian(middle).lu().solve(&chart.factor)?;
        (chart.centre, chart.factor) = (chart.unbounded(middle), (&root * root.transpose()).cholesky()?.l());
        Some(chart)
    }

    pub fn knees(&self) -> Vec<f64> {
        self.axes.iter().map(|axis| axis.knee.abs()).collect()
    }

    fn stretch(&self, index: usize, x: &[f64]) -> f64 {
        self.axes[index].stretch(self.axes[index].free(x[index])).0
    }

    /// The derivative of each parameter (row) by each unbounded coordinate (column).
    fn jacobian(&self, x: &[f64]) -> DMatrix<f64> {
        let stretches = DVector::from_fn(x.len(), |index, _| self.stretch(index, x));
        let mut jacobian = DMatrix::from_diagonal(&stretches);
        for &Lean { parameter, on, slope } in &self.leans {
            jacobian[(parameter, on)] += stretches[parameter] * slope * stretches[on];
        }
        jacobian
    }

    fn unbounded(&self, x: &[f64]) -> DVector<f64> {
        let mut free = DVector::from_fn(x.len(), |index, _| self.axes[index].free(x[index]));
        self.leans.iter().for_each(|lean| free[lean.parameter] -= lean.slope * x[lean.on]);
        free
    }

    pub fn natural(&self, position: &[f64], x: &mut [f64]) {
        let mut free = &self.centre + &self.factor * DVector::from_column_slice(position);
        for &Lean { parameter, on, slope } in &self.leans {
            free[parameter] += slope * self.axes[on].natural(free[on]);
        }
        self.axes.iter().zip(&free).zip(x).for_each(|((axis, &z), x)| *x = axis.natural(z));
    }

    pub fn position(&self, x: &[f64]) -> DVector<f64> {
        self.factor.solve_lower_triangular_unchecked(&(self.unbounded(x) - &self.centre))
    }

    /// From the gradient of a log density at `x`: that of the density of the position, and the logarithm of the
    /// factor between the two densities, up to a constant.
    pub fn pull_back(&self, x: &[f64], gradient: &[f64]) -> (DVector<f64>, f64) {
        let mut log_volume = 0.0;
        let mut slopes = DVector::from_fn(x.len(), |index, _| {
            let axis = &self.axes[index];
            let (stretch, change) = axis.stretch(axis.free(x[index]));
            log_volume += (stretch / axis.knee).ln();
            gradient[index] * stretch + change
        });
        for &Lean { parameter, on, slope } in &self.leans {
            slopes[on] += slopes[parameter] * slope * self.stretch(on, x);
        }
        (self.factor.tr_mul(&slopes), log_volume)
    }

    /// The chart that suits these draws and their gradients, if they determine one.
    ///
    /// Its linear map minimises the Fisher divergence from a standard normal. That is exact for a normal
    /// posterior from a handful of draws, wherever they lie.
    pub fn refitted(&self, priors: &[Prior], draws: &[(&[f64], &[f64])]) -> Option<Self> {
        let naturals = draws.iter().map(|(x, _)| DVector::from_column_slice(x));
        let middle = naturals.clone().sum::<DVector<f64>>() / draws.len() as f64;
        let root = self.jacobian(middle.as_slice()) * &self.factor;
        let (_, covariance) = moments(naturals, &(&root * root.transpose()));
        let pairs = self.leans.iter().map(|lean| (lean.parameter, lean.on));
        let mut chart = Self::around(priors, pairs, middle.as_slice(), &covariance, root)?;

        let unit = DMatrix::identity(middle.len(), middle.len());
        let (mean, spread) = moments(draws.iter().map(|(x, _)| chart.position(x)), &unit);
        let (slope, steepness) =
            moments(draws.iter().map(|(x, gradient)| chart.pull_back(x, gradient).0), &unit);
        let (half, inverse_half) = (power(&steepness, 0.5)?, power(&steepness, -0.5)?);
        let covariance = &inverse_half * power(&(&half * spread * &half), 0.5)? * &inverse_half;
        chart.centre += &chart.factor * (mean + &covariance * slope);
        chart.factor *= covariance.cholesky()?.l();
        chart.centre.iter().chain(&chart.factor).all(|entry| entry.is_finite()).then_some(chart)
    }
}

/// The mean of some vectors, and their covariance drawn towards the one expected.
fn moments(
    vectors: impl Iterator<Item = DVector<f64>>,
    expected: &DMatrix<f64>,
) -> (DVector<f64>, DMatrix<f64>) {
    let mut columns = DMatrix::from_columns(&vectors.collect::<Vec<_>>());
    let mean = columns.column_mean();
    columns.column_iter_mut().for_each(|mut column| column -= &mean);
    (mean, (&columns * columns.transpose() + MEMORY * expected) / (columns.ncols() as f64 + MEMORY))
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

    #[test]
    fn a_gradient_is_pulled_back_through_a_lean() {
        let rate = Prior { upper: f64::INFINITY, ..Prior::default() };
        let root = DMatrix::from_row_slice(2, 2, &[0.5, 0.0, 0.4, 0.1]);
        let covariance = &root * root.transpose();
        let chart = Chart::around(&[rate; 2], [(0, 1)].into_iter(), &[1.0, 0.2], &covariance, root).unwrap();
        let at = |position: [f64; 2]| {
            let mut x = [0.0; 2];
            chart.natural(&position, &mut x);
            assert!((chart.position(&x) - DVector::from_row_slice(&position)).amax() < 1e-9);
            let (slopes, log_volume) = chart.pull_back(&x, &[x[1], x[0]]);
            (x[0] * x[1] + log_volume, slopes)
        };
        let differences =
            [at([0.30001, -0.7]).0 - at([0.29999, -0.7]).0, at([0.3, -0.69999]).0 - at([0.3, -0.70001]).0];
        assert!((DVector::from_row_slice(&differences) / 2e-5 - at([0.3, -0.7]).1).amax() < 1e-6);
    }
}
