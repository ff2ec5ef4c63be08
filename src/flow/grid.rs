//! What the flow needs to know of a tree: where its nodes crowd. This is worked out once per tree.

/// What an edge within one cell costs beyond one that crosses cells, over what a cell costs.
const DIRECT_EDGE_PER_CELL: f64 = 0.012;
/// A cell also has to be fetched once for every so many edges.
const EDGES_PER_FETCH: f64 = 100_000.0;
const BINS: usize = 32;

/// Ages fall into buckets, narrower near the present, from which their cell is a step away.
#[derive(Debug, Clone, Copy)]
pub struct Buckets {
    pub count: usize,
    per_age: f64,
}

impl Buckets {
    #[inline(always)]
    pub fn of(self, age: f64) -> usize {
        ((age * self.per_age).sqrt() * self.count as f64) as usize
    }
}

#[derive(Debug, Clone)]
pub struct Grid {
    /// Just above the oldest age, so that every node lies inside a cell.
    pub horizon: f64,
    pub edges: usize,
    pub total_length: f64,
    pub typical_length: f64,
    pub buckets: Buckets,
    /// False to take the direct action on every edge, whatever it costs.
    pub allows_matrices: bool,
    /// How many cells the edges would like below the top of each bin of ages.
    cells_below: [f64; BINS + 1],
}

impl Grid {
    /// `edges` gives the two ages of each edge that will be carried.
    pub fn new(edges: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let (count, oldest) =
            edges.clone().fold((0, 0.0), |(count, oldest), (_, top)| (count + 1, top.max(oldest)));
        let horizon = if oldest > 0.0 { oldest * (1.0 + 1e-9) } else { 1e-9 };
        let stride = count / 1024 + 1;
        let (mut counts, mut lengths, mut total_length) = ([0usize; BINS], Vec::new(), 0.0);
        for (index, (age, top)) in edges.filter(|(age, top)| top > age).enumerate() {
            counts[(((age / horizon).sqrt() * BINS as f64) as usize).min(BINS - 1)] += 1;
            total_length += top - age;
            if index % stride == 0 {
                lengths.push(top - age);
            }
        }
        lengths.sort_unstable_by(f64::total_cmp);
        let typical_length = lengths.get(lengths.len() / 2).map_or(horizon, |median| median / 2f64.ln());
        // In cells of width h, a share h / (2 * length) of the edges stays inside one. That cost and the
        // cost of the cells have their least sum at this number of cells.
        let edges: usize = counts.iter().sum();
        let cost = DIRECT_EDGE_PER_CELL / (1.0 + edges as f64 / EDGES_PER_FETCH);
        let mut cells_below = [0.0; BINS + 1];
        for (bin, &count) in counts.iter().enumerate() {
            let width = horizon * (2 * bin + 1) as f64 / (BINS * BINS) as f64;
            let cells = (cost * count as f64 * width / (2.0 * typical_length)).sqrt();
            cells_below[bin + 1] = cells_below[bin] + cells.min(cost * count as f64);
        }
        let buckets = Buckets { count: (edges / 4).clamp(64, 1024), per_age: 1.0 / horizon };
        Self { horizon, edges, total_length, typical_length, buckets, allows_matrices: true, cells_below }
    }

    /// How many cells the edges would like below an age.
    pub fn cells_below(&self, age: f64) -> f64 {
        let place = age / self.horizon * (BINS * BINS) as f64;
        let bin = (place.sqrt() as usize).min(BINS - 1);
        let share = (place - (bin * bin) as f64) / (2 * bin + 1) as f64;
        self.cells_below[bin] + share * (self.cells_below[bin + 1] - self.cells_below[bin])
    }

    /// The inverse of `cells_below`.
    pub fn age_above(&self, cells: f64) -> f64 {
        let bin = self.cells_below.partition_point(|&below| below < cells).clamp(1, BINS) - 1;
        let share = (cells - self.cells_below[bin]) / (self.cells_below[bin + 1] - self.cells_below[bin]);
        ((bin * bin) as f64 + share * (2 * bin + 1) as f64) * self.horizon / (BINS * BINS) as f64
    }
}
