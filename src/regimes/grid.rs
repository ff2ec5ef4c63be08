//! The cells of age on which functions are held as polynomials.

/// Coefficients in one cell's polynomial, whose variable runs from 0 to 1 across the cell.
pub const TERMS: usize = 6;

/// Cell `i` holds the ages above knot `i`, up to and including knot `i + 1`.
#[derive(Debug, Clone)]
pub struct Grid {
    pub knots: Vec<f64>,
}

impl Grid {
    pub fn cells(&self) -> usize {
        self.knots.len() - 1
    }

    pub fn width(&self, cell: usize) -> f64 {
        self.knots[cell + 1] - self.knots[cell]
    }

    pub fn cell_of(&self, age: f64) -> usize {
        self.knots[1..self.cells()].partition_point(|&knot| knot < age)
    }

    /// The cell of an age, and the powers of its position there.
    pub fn powers(&self, age: f64) -> (usize, [f64; TERMS]) {
        let cell = self.cell_of(age);
        let u = (age - self.knots[cell]) / self.width(cell);
        let square = u * u;
        (cell, [1.0, u, square, square * u, square * square, square * square * u])
    }
}

/// A value with its first two derivatives.
pub type Jet = [f64; 3];

/// The quintic with these jets at the two ends of the first `span` of a cell of this `width`.
#[inline]
pub fn quintic(young: Jet, old: Jet, span: f64, width: f64) -> [f64; TERMS] {
    let (slope, curve) = (young[1] * span, 0.5 * young[2] * span * span);
    let value_gap = old[0] - young[0] - slope - curve;
    let slope_gap = old[1] * span - slope - 2.0 * curve;
    let curve_gap = 0.5 * old[2] * span * span - curve;
    let mut terms = [
        young[0],
        slope,
        curve,
        10.0 * value_gap - 4.0 * slope_gap + curve_gap,
        -15.0 * value_gap + 7.0 * slope_gap - 2.0 * curve_gap,
        6.0 * value_gap - 3.0 * slope_gap + curve_gap,
    ];
    if span != width {
        let mut stretch = 1.0;
        for term in &mut terms {
            *term *= stretch;
            stretch *= width / span;
        }
    }
    terms
}

/// The dot product over the shorter of two slices, whose lengths are multiples of `TERMS`.
#[inline]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let mut sums = [0.0; TERMS];
    for (left, right) in left.as_chunks::<TERMS>().0.iter().zip(right.as_chunks::<TERMS>().0) {
        for lane in 0..TERMS {
            sums[lane] += left[lane] * right[lane];
        }
    }
    sums.iter().sum()
}

#[inline]
pub fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}
