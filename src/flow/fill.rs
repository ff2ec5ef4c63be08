//! Working out what each cell holds: its rise and fall, the flow over all of it, and the shared tips.

use super::cells::{TIP_SUMS, window};
use super::survival::check_size;
use super::{Flow, FlowGradient};
use crate::error::Result;
use crate::vector::algebra::{add, add_outer, add_transposed, identity, multiply};
use crate::vector::{Space, vectorized};
use crate::workers::Workers;

impl<S: Space> Flow<'_, S> {
    #[inline(always)]
    pub(super) fn fill(&mut self, tips: &[S::Lanes], workers: &Workers) -> Result<()> {
        let (space, series, lanes) = (self.space, self.survival.series(), self.space.lanes());
        let mut tips = tips.to_vec();
        if let Some(transfers) = self.transfers {
            self.tables.transfers = transfers.blank(space);
            self.expand_cells(transfers, workers)?;
        }
        for index in 0..self.cells.len() {
            let (source, first_tip) = (self.sources[index], self.tables.tips.len());
            if let Some(transfers) = self.transfers {
                let whole = space.matrix_mut(&mut self.tables.transfers, transfers.over(index));
                if let Some(pulse) = source.pulse {
                    for (younger, older) in
                        identity(space).chunks_exact(lanes).zip(whole.chunks_exact_mut(lanes))
                    {
                        self.survival.cross(pulse, younger, older);
                    }
                }
                self.tables.tips.extend_from_slice(&tips);
                for (kind, older) in tips.chunks_exact_mut(lanes).enumerate() {
                    multiply(space, whole, space.vector(&self.tables.tips[first_tip..], kind), older);
                }
            } else if let Some(pulse) = source.pulse {
                self.tables.tips.extend_from_slice(&tips);
                for (kind, older) in tips.chunks_exact_mut(lanes).enumerate() {
                    self.survival.cross(pulse, space.vector(&self.tables.tips[first_tip..], kind), older);
                }
            } else if self.kinds > 0 {
                let (generator, stop) = (
                    source.generator.parts(&self.tables.generators),
                    source.stop.for_any_vector(source.norm),
                );
                series.expand::<1>(generator, stop, (&mut tips, self.kinds), &mut self.tables.tips);
            }
            self.cells[index].tips = first_tip..self.tables.tips.len();
            if index % 64 == 63 || !S::SMALL {
                workers.check()?;
                check_size::<S>(self.tables.tips.len())?;
            }
        }
        if let Some(transfers) = self.transfers {
            transfers.fill(space, &mut self.tables.transfers);
        }
        Ok(())
    }

    /// Runs the making of the cells backwards, and returns the derivatives for the shared tips.
    pub fn fill_back(&self, bar: &mut FlowGradient<S>) -> Vec<S::Lanes> {
        let (space, series, lanes) = (self.space, self.survival.series(), self.space.lanes());
        let mut tips_bar = space.zeros(self.kinds);
        vectorized!(space, {
            for (index, sum) in bar.tip_sums.chunks_exact(lanes).enumerate() {
                add(space.vector_mut(&mut bar.cells.tips, index / TIP_SUMS), sum);
            }
            if let Some(transfers) = self.transfers {
                transfers.fill_back(space, &self.tables.transfers, &mut bar.cells.transfers);
            }
            for (index, (cell, source)) in self.cells.iter().zip(&self.sources).enumerate().rev() {
                let (tips, terms_bar) =
                    (&self.tables.tips[cell.tips.clone()], &mut bar.cells.tips[cell.tips.clone()]);
                if let Some(transfers) = self.transfers {
                    let whole = space.matrix(&self.tables.transfers, transfers.over(index));
                    let whole_bar = space.matrix_mut(&mut bar.cells.transfers, transfers.over(index));
                    for (kind, older_bar) in tips_bar.chunks_exact(lanes).enumerate() {
                        add_outer(space, whole_bar, older_bar, space.vector(tips, kind));
                        add_transposed(space, whole, older_bar, space.vector_mut(terms_bar, kind));
                    }
                    tips_bar.copy_from_slice(terms_bar);
                    if let Some(pulse) = source.pulse {
                        self.cross_all_back(pulse, &identity(space), whole_bar, &mut bar.survival.constants);
                    }
                } else if let Some(pulse) = source.pulse {
                    self.cross_all_back(pulse, tips, &mut tips_bar, &mut bar.survival.constants);
                } else if self.kinds > 0 {
                    series.expand_back(
                        source.generator.parts(&self.tables.generators),
                        source.generator.parts_mut(&mut bar.cells.generators),
                        (&mut tips_bar, self.kinds),
                        (tips, terms_bar),
                    );
                }
            }
            if let Some(transfers) = self.transfers {
                self.expand_cells_back(transfers, &mut bar.cells);
            }
            for (cell, source) in self.cells.iter().zip(&self.sources) {
                if source.pulse.is_none() {
                    let segment = &self.survival.segments[source.segment];
                    let whole_bar = segment.generator.parts_mut(&mut bar.survival.generators);
                    series.restrict_back(
                        whole_bar,
                        window(segment, cell),
                        source.generator.parts_mut(&mut bar.cells.generators),
                    );
                }
            }
        });
        tips_bar
    }

    fn cross_all_back(
        &self,
        pulse: usize,
        younger: &[S::Lanes],
        values_bar: &mut [S::Lanes],
        constants_bar: &mut [S::Real],
    ) {
        let lanes = self.space.lanes();
        for (younger, value_bar) in younger.chunks(lanes).zip(values_bar.chunks_mut(lanes)) {
            self.survival.cross_back(pulse, younger, value_bar, constants_bar);
        }
    }
}
