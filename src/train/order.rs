//! The order in which an epoch meets the rows.
//!
//! A full shuffle would read memory at random. Instead, short runs of neighbouring rows are
//! shuffled and gathered into windows, and each window's rows are shuffled. A window draws on 512
//! places, which mixes a file sorted by class as well.

use std::ops::Range;

use super::dataset::Shard;
use super::{Dataset, Example, Random};
use crate::data::ranges;
use crate::error::Result;

const WINDOW_RUNS: usize = 512;
/// Runs of wide rows are shorter, since a window may have to be read from disk.
const MOST_RUN_ROWS: usize = 64;
const MOST_WINDOW_VALUES: usize = 1 << 24;

/// Passes every row once, a window at a time. Without `random`, in stored order.
pub fn for_each_window(
    data: &Dataset,
    mut random: Option<Random>,
    mut visit: impl FnMut(&[Example]) -> Result<()> + Send,
) -> Result<()> {
    let most_rows = (MOST_WINDOW_VALUES * data.rows / (data.values + 1)).max(16);
    let run_rows = 1 << (most_rows / WINDOW_RUNS).clamp(1, MOST_RUN_ROWS).ilog2();
    let mut runs = ranges(data.rows, run_rows);
    if let Some(random) = &mut random {
        random.shuffle(&mut runs);
    }
    // Windows are of even size, since a last one of a few runs would have the last word.
    let window_count = runs.len().div_ceil(WINDOW_RUNS.min(most_rows));
    let windows = runs.chunks(runs.len().div_ceil(window_count));
    let mut loader = WindowLoader { data, random, windows, permutation: Vec::new() };

    // Each window is loaded while the one before is visited, so two buffers take turns.
    let mut one = data.shards.buffer();
    let mut other = data.shards.buffer();
    let mut next = loader.load(&mut one)?;
    while let Some(window) = next {
        let Some(window) = loader.load_during(window, &mut visit, &mut other)? else { break };
        next = loader.load_during(window, &mut visit, &mut one)?;
    }
    Ok(())
}

struct WindowLoader<'a> {
    data: &'a Dataset,
    random: Option<Random>,
    windows: std::slice::Chunks<'a, Range<usize>>,
    permutation: Vec<u32>,
}

impl<'a> WindowLoader<'a> {
    fn load<'b>(&mut self, buffer: &'b mut Shard) -> Result<Option<Vec<Example<'b>>>>
    where
        'a: 'b,
    {
        let Some(runs) = self.windows.next() else { return Ok(None) };
        // Shuffling small numbers and then placing each row once is quicker than swapping rows.
        self.permutation.clear();
        self.permutation.extend(0..runs.iter().map(Range::len).sum::<usize>() as u32);
        if let Some(random) = &mut self.random {
            random.shuffle(&mut self.permutation);
        }
        let mut window = vec![Example::default(); self.permutation.len()];
        let mut places = self.permutation.iter();
        for examples in self.data.shards.fetch(runs, buffer)? {
            for (example, &place) in examples.zip(&mut places) {
                window[place as usize] = example;
            }
        }
        if self.data.is_weighted {
            window.retain(Example::counts);
        }
        Ok(Some(window))
    }

    fn load_during<'b>(
        &mut self,
        window: Vec<Example>,
        visit: &mut (impl FnMut(&[Example]) -> Result<()> + Send),
        buffer: &'b mut Shard,
    ) -> Result<Option<Vec<Example<'b>>>>
    where
        'a: 'b,
    {
        if self.windows.len() == 0 {
            visit(&window)?;
            return Ok(None);
        }
        let (visited, loaded) = rayon::join(|| visit(&window), || self.load(buffer));
        visited.and(loaded)
    }
}

/// Starts loading a row that will be needed soon after the one at `at`.
#[inline(always)]
pub fn prefetch_after(data: &Dataset, window: &[Example], at: usize) {
    if let Some(upcoming) = window.get(at + data.lookahead) {
        upcoming.row.prefetch();
    }
}
