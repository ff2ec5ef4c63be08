//! The chance p that a lineage in one regime leaves a sampled descendant, carried across one cell.
//!
//! With shift rate η, and p̄ the same chance for a regime newly drawn,
//!
//! ```text
//! p' = (λ − μ − η) p − λ p² + η p̄
//! ```
//!
//! Put p = a / b, and (a, b) obeys a linear system. It is crossed by two exponentials with frozen
//! coefficients, which is of fourth order, keeps p positive at any step, and is exact when only
//! constant terms remain. The log-likelihood of a branch is the change in G = η t − 2 ln b.

use super::Rates;

/// The background p̄ across one cell, as a cubic in the position there.
pub type Cubic = [f64; 4];

#[inline]
fn evaluate(cubic: &Cubic, u: f64) -> f64 {
    (cubic[0] + u * (cubic[1] + u * (cubic[2] + u * cubic[3]))).max(0.0)
}

const GAUSS_POINTS: [f64; 2] = [0.211_324_865_405_187_1, 0.788_675_134_594_812_9];

/// The frozen values for the two halves of a step, from the values at its Gauss points.
#[inline]
fn frozen([early, late]: [f64; 2]) -> [f64; 2] {
    let lean = 0.077_350_269_189_625_76 * (late - early);
    [(early - lean).max(0.0), (late + lean).max(0.0)]
}

/// The term η p̄ across one step.
#[derive(Debug, Clone, Copy, Default)]
pub struct Inflow {
    halves: [f64; 2],
    pub old: f64,
}

impl Inflow {
    /// Over the first `share` of a cell.
    #[inline]
    pub fn new(shift_rate: f64, background: &Cubic, share: f64) -> Self {
        let at = |u: f64| shift_rate * evaluate(background, u * share);
        Self { halves: frozen(GAUSS_POINTS.map(at)), old: at(1.0) }
    }
}

/// One regime's rates across one step.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    half_span: f64,
    births: [f64; 2],
    loss: f64,
}

impl Step {
    /// The step of length `span` whose young end lies `elapsed` after the start of the regime.
    #[inline]
    pub fn new(rates: &Rates, shift_rate: f64, elapsed: f64, span: f64) -> Self {
        let births = if rates.trend == 0.0 {
            [rates.birth; 2]
        } else {
            frozen(GAUSS_POINTS.map(|u| rates.birth_after(elapsed - u * span)))
        };
        Self { half_span: 0.5 * span, births, loss: rates.death + shift_rate }
    }

    /// Survival at the old end, and the growth of b, as a factor and the logarithm of another.
    #[inline]
    pub fn cross(&self, survival: f64, inflow: &Inflow) -> (f64, f64, f64) {
        let (mut a, mut b, mut log_scale) = (survival, 1.0, 0.0);
        for (birth, inflow) in self.births.into_iter().zip(inflow.halves) {
            let drift = 0.5 * (birth - self.loss) * self.half_span;
            let (birth, inflow) = (birth * self.half_span, inflow * self.half_span);
            let ([upper, lower], across, exponent) = exponential(drift, birth * inflow);
            (a, b) = (upper * a + across * inflow * b, across * birth * a + lower * b);
            log_scale += exponent;
        }
        (a / b, b, log_scale)
    }
}

/// The exponential of [[drift, x], [y, −drift]] with x y = `coupling`: its diagonal, the factor on x and
/// y, and the logarithm of a scale that was taken out.
#[inline]
fn exponential(drift: f64, coupling: f64) -> ([f64; 2], f64, f64) {
    let square = drift * drift + coupling;
    if square < 0.5 {
        let fourth = square * square;
        let series = |c: [f64; 6]| {
            (c[0] + c[1] * square) + fourth * ((c[2] + c[3] * square) + fourth * (c[4] + c[5] * square))
        };
        let cosh = series([1.0, 1.0 / 2.0, 1.0 / 24.0, 1.0 / 720.0, 1.0 / 40_320.0, 1.0 / 3_628_800.0]);
        let sinhc = series([1.0, 1.0 / 6.0, 1.0 / 120.0, 1.0 / 5040.0, 1.0 / 362_880.0, 1.0 / 39_916_800.0]);
        return ([cosh + sinhc * drift, cosh - sinhc * drift], sinhc, 0.0);
    }
    let root = square.sqrt();
    let (decay, half) = ((-2.0 * root).exp(), 0.5 / root);
    let wide = root + drift.abs();
    let narrow = coupling / wide;
    let (large, small) = (half * (wide + narrow * decay), half * (narrow + wide * decay));
    (if drift > 0.0 { [large, small] } else { [small, large] }, half * (1.0 - decay), root)
}
