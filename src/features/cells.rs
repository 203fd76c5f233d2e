//! Where each row falls on the axes that an input would have in a pair, for judging which pairs to try.

use super::Input;
use super::blocks::Distribution;
use crate::data::Samples;
use crate::error::Result;

pub struct Cells {
    pub input: Input,
    pub distinct: usize,
    /// The coarse axis and the fine one.
    pub axes: [CellAxis; 2],
}

pub struct CellAxis {
    pub bins: usize,
    /// Each row's nearest bin.
    pub rows: Vec<u8>,
}

impl Cells {
    /// Inputs that never vary are left out.
    pub fn of(samples: &dyn Samples, inputs: Vec<Input>) -> Result<Vec<Self>> {
        let mut axes = Vec::new();
        let mut all = Vec::new();
        for distribution in Distribution::survey(samples, inputs)? {
            let distinct = distribution.distinct();
            if distinct + usize::from(distribution.has_missing) > 1 {
                let pair_axes = distribution.pair_axes();
                let cell_axes = pair_axes
                    .each_ref()
                    .map(|axis| CellAxis { bins: axis.len(), rows: Vec::new() });
                all.push(Self { input: distribution.input, distinct, axes: cell_axes });
                axes.extend(pair_axes);
            }
        }
        samples.scan(0..samples.rows(), &mut |batch| {
            for (axis, cells) in axes.iter().zip(all.iter_mut().flat_map(|cells| &mut cells.axes)) {
                let values = axis.input.values(batch);
                let nearest = |row| axis.locate(axis.input.value(values, row)).nearest_bin() as u8;
                cells.rows.extend((0..batch.rows()).map(nearest));
            }
            Ok(())
        })?;
        Ok(all)
    }
}
