//! The coordinates in which a search moves.
//!
//! A parameter is `origin + scale * sinh(z)`: linear near its origin, so that a rate can reach exactly 0, and
//! logarithmic beyond. Real trees put death just under birth, on a narrow ridge along which their difference is
//! constant. So a death rate may be measured `below` a birth rate, by `z = asinh(birth / scale) -
//! asinh((birth - death) / scale)`. That straightens the ridge, and a death rate of 0 is still the bound `z = 0`.

use nalgebra::{DMatrix, DVector};

use super::Fence;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Axis {
    pub origin: f64,
    /// Above 0.
    pub scale: f64,
    /// On the natural scale. Under `below`, `lower` must be 0, and the ground is level past `upper`.
    pub lower: f64,
    pub upper: f64,
    /// The parameter below which this one is measured. That one is not measured below another.
    pub below: Option<usize>,
}

impl Axis {
    fn position(&self, value: f64) -> f64 {
        ((value - self.origin) / self.scale).asinh()
    }

    /// The position of `value`, measured below `top`.
    fn depth(&self, value: f64, top: f64) -> f64 {
        (top / self.scale).asinh() - ((top - value) / self.scale).asinh()
    }
}

#[derive(Debug, Clone)]
pub struct Coordinates {
    axes: Vec<Axis>,
    pub lower: DVector<f64>,
    pub upper: DVector<f64>,
    pub fences: Vec<Fence>,
}

impl Coordinates {
    pub fn new(axes: Vec<Axis>) -> Self {
        let each = |bound: &dyn Fn(&Axis) -> f64| DVector::from_iterator(axes.len(), axes.iter().map(bound));
        let lower = each(&|axis| axis.position(axis.lower));
        let upper = each(&|axis| match axis.below {
            Some(_) => axis.depth(axis.upper, axis.upper / 2.0),
            None => axis.position(axis.upper),
        });
        Self { axes, lower, upper, fences: Vec::new() }
    }

    /// The nearest position within the bounds.
    pub fn position(&self, natural: &[f64]) -> DVector<f64> {
        let positions = self.axes.iter().zip(natural).map(|(axis, &value)| match axis.below {
            Some(top) => axis.depth(value, natural[top]),
            None => axis.position(value),
        });
        self.confine(DVector::from_iterator(self.axes.len(), positions))
    }

    pub fn confine(&self, position: DVector<f64>) -> DVector<f64> {
        position.zip_zip_map(&self.lower, &self.upper, |z, lower, upper| z.max(lower).min(upper))
    }

    pub fn natural(&self, position: &DVector<f64>) -> Vec<f64> {
        (0..self.axes.len()).map(|index| self.value(index, position)).collect()
    }

    fn value(&self, index: usize, position: &DVector<f64>) -> f64 {
        let (axis, z) = (&self.axes[index], position[index]);
        match axis.below {
            Some(top) => {
                // sinh(a) - sinh(a - z), without the cancellation.
                let a = (self.value(top, position) / axis.scale).asinh();
                (2.0 * axis.scale * (a - z / 2.0).cosh() * (z / 2.0).sinh()).min(axis.upper)
            }
            None if z <= self.lower[index] => axis.lower,
            None if z >= self.upper[index] => axis.upper,
            None => (axis.origin + axis.scale * z.sinh()).clamp(axis.lower, axis.upper),
        }
    }

    /// The derivative of each parameter (row) by each coordinate (column).
    pub fn jacobian(&self, natural: &[f64]) -> DMatrix<f64> {
        let stretch = |index: usize| self.axes[index].scale.hypot(natural[index] - self.axes[index].origin);
        let mut jacobian = DMatrix::zeros(natural.len(), natural.len());
        for (index, axis) in self.axes.iter().enumerate() {
            jacobian[(index, index)] = stretch(index);
            if axis.below.is_some() && natural[index] >= axis.upper {
                jacobian[(index, index)] = 0.0;
            } else if let Some(top) = axis.below {
                let gap = axis.scale.hypot(natural[top] - natural[index]);
                jacobian[(index, index)] = gap;
                jacobian[(index, top)] = (1.0 - gap / axis.scale.hypot(natural[top])) * stretch(top);
            }
        }
        jacobian
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_back_and_has_the_stated_derivative() {
        let birth = Axis { origin: 0.0, scale: 0.02, lower: 0.0, upper: 100.0, below: None };
        let coordinates = Coordinates::new(vec![Axis { below: Some(1), scale: 0.05, ..birth }, birth]);
        for natural in [[5.076, 5.1], [0.3, 0.01], [1e-3, 2.0]] {
            let position = coordinates.position(&natural);
            let back = DVector::from_vec(coordinates.natural(&position));
            assert!((&back - DVector::from_row_slice(&natural)).amax() < 1e-12);
            for column in 0..2 {
                let mut moved = position.clone();
                moved[column] += 1e-7;
                let difference = (DVector::from_vec(coordinates.natural(&moved)) - &back) / 1e-7;
                assert!((difference - coordinates.jacobian(&natural).column(column)).amax() < 1e-5);
            }
        }
    }
}
