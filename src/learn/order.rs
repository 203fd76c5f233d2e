//! The order in which an epoch meets the rows.
//!
//! A full shuffle would read memory at random. Instead, short runs of neighbouring rows are
//! shuffled and dealt into windows, and each window's rows are shuffled. A window draws on 512
//! places, which mixes a file sorted by class as well.

use std::ops::Range;

use super::dataset::{Dataset, Encoded, Example};
use super::random::Random;
use crate::data::ranges;
use crate::error::Result;

const WINDOW_RUNS: usize = 512;
/// Runs of wide rows are shorter, since a window may have to be read from disk.
const MOST_RUN_ROWS: usize = 64;
const MOST_WINDOW_NUMBERS: usize = 1 << 24;

/// Passes every row once, a window at a time. Without `random`, in stored order.
pub fn for_each_window(
    data: &Dataset,
    mut random: Option<Random>,
    mut visit: impl FnMut(&[Example]) -> Result<()> + Send,
) -> Result<()> {
    let most_rows = (MOST_WINDOW_NUMBERS * data.rows / (data.numbers + 1)).max(16);
    let mut runs =
        ranges(data.rows, 1 << (most_rows / WINDOW_RUNS).clamp(1, MOST_RUN_ROWS).ilog2());
    random.iter_mut().for_each(|random| random.shuffle(&mut runs));
    // Windows are of even size, since a last one of a few runs would have the last word.
    let windows = runs.chunks(runs.len().div_ceil(runs.len().div_ceil(WINDOW_RUNS.min(most_rows))));
    let mut dealer = Dealer { data, random, windows, places: Vec::new() };

    // Each window is dealt while the one before is visited, so two buffers take turns.
    let (mut one, mut other) = (data.blocks.buffer(), data.blocks.buffer());
    let mut next = dealer.deal(&mut one)?;
    while let Some(window) = next {
        let Some(window) = dealer.deal_during(window, &mut visit, &mut other)? else { break };
        next = dealer.deal_during(window, &mut visit, &mut one)?;
    }
    Ok(())
}

struct Dealer<'a> {
    data: &'a Dataset,
    random: Option<Random>,
    windows: std::slice::Chunks<'a, Range<usize>>,
    places: Vec<u32>,
}

impl<'a> Dealer<'a> {
    fn deal<'b>(&mut self, buffer: &'b mut Encoded) -> Result<Option<Vec<Example<'b>>>>
    where
        'a: 'b,
    {
        let Some(runs) = self.windows.next() else { return Ok(None) };
        // Shuffling small numbers and then placing each row once is quicker than swapping rows.
        self.places.clear();
        self.places.extend(0..runs.iter().map(Range::len).sum::<usize>() as u32);
        self.random.iter_mut().for_each(|random| random.shuffle(&mut self.places));
        let (mut window, mut places) =
            (vec![Example::default(); self.places.len()], self.places.iter());
        for stretch in self.data.blocks.fetch(runs, buffer)? {
            for example in stretch {
                window[places.next().map_or(0, |&place| place as usize)] = example;
            }
        }
        if self.data.is_weighted {
            window.retain(Example::counts);
        }
        Ok(Some(window))
    }

    fn deal_during<'b>(
        &mut self,
        window: Vec<Example>,
        visit: &mut (impl FnMut(&[Example]) -> Result<()> + Send),
        buffer: &'b mut Encoded,
    ) -> Result<Option<Vec<Example<'b>>>>
    where
        'a: 'b,
    {
        if self.windows.len() == 0 {
            return visit(&window).map(|()| None);
        }
        let (visited, dealt) = rayon::join(|| visit(&window), || self.deal(buffer));
        visited.and(dealt)
    }
}

/// Starts loading a row that will be needed soon after the one at `at`.
#[inline(always)]
pub fn prefetch_after(data: &Dataset, window: &[Example], at: usize) {
    if let Some(upcoming) = window.get(at + data.lookahead) {
        upcoming.row.prefetch();
    }
}
