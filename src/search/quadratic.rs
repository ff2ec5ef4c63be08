//! The quadratic model of the surface: making it convex, updating it, and finding its lowest point in a box.

use nalgebra::{DMatrix, DVector};

/// The same axes of curvature, each curving upward by at least `floor`.
pub fn positive(curvature: &DMatrix<f64>, floor: f64) -> DMatrix<f64> {
    let mut eigen = curvature.clone().symmetric_eigen();
    let floor = floor.max(1e-10 * eigen.eigenvalues.amax());
    eigen.eigenvalues.apply(|value| *value = value.abs().max(floor));
    eigen.recompose()
}

/// The BFGS update for a `step` that changed the slope by `change`, with Powell's damping to stay convex.
pub fn learn(curvature: &mut DMatrix<f64>, step: &DVector<f64>, mut change: DVector<f64>) {
    let expected = &*curvature * step;
    let (assumed, found) = (step.dot(&expected), step.dot(&change));
    if assumed <= 0.0 {
        return;
    }
    if found < 0.1 * assumed {
        let trust = 0.9 * assumed / (assumed - found);
        change = trust * change + (1.0 - trust) * &expected;
    }
    curvature.ger(-1.0 / assumed, &expected, &expected, 1.0);
    curvature.ger(1.0 / step.dot(&change), &change, &change, 1.0);
}

/// The step within `lower..=upper`, a box that holds 0, that minimises the model. An active-set method.
pub fn lowest(
    slope: &DVector<f64>,
    curvature: &DMatrix<f64>,
    lower: &DVector<f64>,
    upper: &DVector<f64>,
) -> DVector<f64> {
    let size = slope.len();
    let mut step = DVector::zeros(size);
    let pressed = |i: usize, step: f64, slope: f64| {
        (step <= lower[i] && slope >= 0.0) || (step >= upper[i] && slope <= 0.0)
    };
    let mut held: Vec<bool> = (0..size).map(|i| pressed(i, 0.0, slope[i])).collect();
    for _ in 0..4 * size + 4 {
        let free: Vec<usize> = (0..size).filter(|&i| !held[i]).collect();
        let Some(factor) = curvature.select_rows(&free).select_columns(&free).cholesky() else { break };
        let newton = -factor.solve(&(slope + curvature * &step).select_rows(&free));
        let wall = |k: usize| if newton[k] < 0.0 { lower[free[k]] } else { upper[free[k]] };
        let blocked = (0..free.len())
            .filter(|&k| newton[k] != 0.0)
            .map(|k| ((wall(k) - step[free[k]]) / newton[k], k))
            .filter(|&(share, _)| share < 1.0)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let share = blocked.map_or(1.0, |(share, _)| share);
        free.iter().zip(&newton).for_each(|(&i, length)| step[i] += share * length);
        if let Some((_, k)) = blocked {
            (step[free[k]], held[free[k]]) = (wall(k), true);
            continue;
        }
        let residual = slope + curvature * &step;
        let pulled = (0..size).filter(|&i| held[i] && !pressed(i, step[i], residual[i]));
        match pulled.max_by(|&a, &b| residual[a].abs().total_cmp(&residual[b].abs())) {
            Some(i) => held[i] = false,
            None => break,
        }
    }
    step
}
