//! What becomes of lineages that shift unseen: the survival p̄ of a regime newly drawn, by age.
//!
//! It depends on the shift rate, the sampling fraction and the prior, and never on the tree. So it is
//! tabulated over the shift rate, a row at a time as the sampler first needs it.

use std::sync::OnceLock;

use super::Rates;
use super::grid::{Grid, add_scaled};
use super::survival::{Cubic, Inflow, Step};

/// Rows are evenly spaced in ln(1 + shift rate × root age / `LINEAR_BELOW`).
const ROW_SPACING: f64 = 0.25;
const LINEAR_BELOW: f64 = 0.25;
const ROWS: usize = 48;

/// The background at one shift rate.
#[derive(Debug, Clone, Default)]
pub struct Background {
    pub shift_rate: f64,
    /// By sampling level, then cell.
    pub cubics: Vec<Cubic>,
    pub inflows: Vec<Inflow>,
    /// The log of the chance that both lineages at the root survive, averaged over the root's regime.
    pub log_crown_survival: f64,
}

pub struct BackgroundTable {
    /// Points and weights that integrate over the prior of a regime.
    quadrature: Vec<(Rates, f64)>,
    rows: Vec<OnceLock<(Vec<Cubic>, f64)>>,
}

impl BackgroundTable {
    pub fn new(quadrature: Vec<(Rates, f64)>) -> Self {
        Self { quadrature, rows: (0..ROWS).map(|_| OnceLock::new()).collect() }
    }

    /// Fills `background` for this shift rate. False if that lies beyond the table.
    pub fn fill(&self, grid: &Grid, levels: &[f64], shift_rate: f64, background: &mut Background) -> bool {
        let unit = LINEAR_BELOW / grid.knots[grid.cells()];
        let position = (shift_rate / unit).ln_1p() / ROW_SPACING;
        if !(0.0..(ROWS - 3) as f64).contains(&position) {
            return false;
        }
        let first = (position as usize).saturating_sub(1);
        background.shift_rate = shift_rate;
        background.log_crown_survival = 0.0;
        background.cubics.clear();
        background.cubics.resize(levels.len() * grid.cells(), Cubic::default());
        for row in first..first + 4 {
            let others = (first..first + 4).filter(|&other| other != row);
            let weight =
                others.map(|other| (position - other as f64) / (row as f64 - other as f64)).product();
            let (cubics, log_crown_survival) = self.rows[row].get_or_init(|| {
                let shift_rate = unit * (row as f64 * ROW_SPACING).exp_m1();
                let solved: Vec<_> =
                    levels.iter().map(|&level| self.march(grid, level, shift_rate)).collect();
                (solved.iter().flat_map(|(cubics, _)| cubics).copied().collect(), solved[0].1.ln())
            });
            add_scaled(background.cubics.as_flattened_mut(), weight, cubics.as_flattened());
            background.log_crown_survival += weight * log_crown_survival;
        }
        background.inflows.clear();
        background.inflows.extend(background.cubics.iter().map(|cubic| Inflow::new(shift_rate, cubic, 1.0)));
        true
    }

    /// p̄ on every cell, and the mean square of survival at the root. p̄ at a knot depends on itself
    /// through the last cell alone, so each knot takes a short secant search.
    fn march(&self, grid: &Grid, sampling: f64, shift_rate: f64) -> (Vec<Cubic>, f64) {
        let step = |rates: &Rates, start: f64, cell: usize| {
            Step::new(rates, shift_rate, start - grid.knots[cell], grid.width(cell))
        };
        let mut means = vec![sampling];
        let (mut cubics, mut inflows) = (Vec::new(), Vec::<Inflow>::new());
        let mut young = vec![sampling; self.quadrature.len()];
        let mut old = young.clone();
        for cell in 0..grid.cells() {
            let start = grid.knots[cell + 1];
            young.copy_from_slice(&old);
            // A regime with a trend has other rates for each age at which it starts, so it begins again.
            if self.quadrature[0].0.trend != 0.0 {
                young.fill(sampling);
                for (earlier, inflow) in inflows.iter().enumerate() {
                    for (survival, (rates, _)) in young.iter_mut().zip(&self.quadrature) {
                        *survival = step(rates, start, earlier).cross(*survival, inflow).0;
                    }
                }
            }
            let steps: Vec<Step> =
                self.quadrature.iter().map(|(rates, _)| step(rates, start, cell)).collect();
            means.push(means[cell]);
            let mut previous: Option<(f64, f64)> = None;
            for _ in 0..12 {
                let guess = means[cell + 1];
                let inflow = Inflow::new(shift_rate, &backward_cubic(grid, &means), 1.0);
                for ((old, young), step) in old.iter_mut().zip(&young).zip(&steps) {
                    *old = step.cross(*young, &inflow).0;
                }
                let gap = self.average(old.iter().copied()) - guess;
                if gap.abs() <= 1e-8 * guess {
                    break;
                }
                let slope = previous.map_or(-1.0, |(before, its_gap)| (gap - its_gap) / (guess - before));
                previous = Some((guess, gap));
                means[cell + 1] = (guess - gap / slope.min(-1e-3)).clamp(0.0, 1.0);
            }
            cubics.push(backward_cubic(grid, &means));
            inflows.push(Inflow::new(shift_rate, &cubics[cell], 1.0));
        }
        (cubics, self.average(old.iter().map(|survival| survival * survival)))
    }

    fn average(&self, values: impl Iterator<Item = f64>) -> f64 {
        values.zip(&self.quadrature).map(|(value, (_, weight))| value * weight).sum()
    }
}

/// The polynomial through the last four of `values`, which sit at the knots, on the cell of the last two.
fn backward_cubic(grid: &Grid, values: &[f64]) -> Cubic {
    let cell = values.len() - 2;
    let knots = cell.saturating_sub(2)..values.len();
    let position = |knot: usize| (grid.knots[knot] - grid.knots[cell]) / grid.width(cell);
    let mut cubic = Cubic::default();
    for knot in knots.clone() {
        let mut basis = [1.0, 0.0, 0.0, 0.0];
        for other in knots.clone().filter(|&other| other != knot) {
            let (root, gap) = (position(other), position(knot) - position(other));
            let raised = [0.0, basis[0], basis[1], basis[2]];
            basis = std::array::from_fn(|term| (raised[term] - root * basis[term]) / gap);
        }
        add_scaled(&mut cubic, values[knot], &basis);
    }
    cubic
}
